"""A user's own model, as `check` and `reduce` read it and give it inputs."""
