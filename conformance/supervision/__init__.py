"""Starting and supervising workers. What comes back is an `Outcome`: what happened, not yet judged."""
