"""A selection of cases goes through the importers of one target into a run. Nothing here knows pytest."""
