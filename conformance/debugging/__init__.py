"""The commands that lead from one failure to its cause: `check`, `reduce`, `fuzz`, `debug` and `bisect`."""
