"""Running a selection under pytest: batches, the workers that they share, and the record of the run."""
