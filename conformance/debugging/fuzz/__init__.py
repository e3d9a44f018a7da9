"""`fuzz` searches random graphs for new failures."""
