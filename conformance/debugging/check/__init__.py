"""`check` finds the node at which an importer fails on a model, and tries cures."""
