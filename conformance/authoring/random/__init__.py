"""Random graphs that are valid and numerically tame, for the cases `models/random/*` and for `fuzz`."""
