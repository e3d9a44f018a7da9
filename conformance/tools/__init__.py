"""The commands that work on one model at a time: `check`, `reduce` and `fuzz`."""
