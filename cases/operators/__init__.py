"""One definition per operator, one file per family."""
