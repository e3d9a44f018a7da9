"""Shrinking a failing model, and taking everything private out of it."""
