"""Groups failing results into findings: one for each cause, with a condition and a smallest case."""
