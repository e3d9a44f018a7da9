"""From failing results to findings: one per cause, each with a condition, a smallest case and a reproducer."""
