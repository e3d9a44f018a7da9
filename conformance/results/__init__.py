"""Runs, baselines and diffs. `docs/formats.md` describes the files."""
