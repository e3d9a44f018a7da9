"""Shows one failure to people who do not have this suite: as a script, a pytest test and a bug report."""
