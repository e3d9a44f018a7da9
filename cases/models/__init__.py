"""Whole graphs: what fails only where operators meet."""
