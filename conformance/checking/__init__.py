"""A user's own model: reading it, judging it, finding the node at fault and trying cures."""
