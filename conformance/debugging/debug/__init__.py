"""From a finding to its cause: `run --finding`, `debug` and `bisect`."""
