"""Expected values, comparison and verdicts. `docs/verdicts.md` states the rules."""
