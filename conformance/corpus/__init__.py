"""Where cases come from, which of them are selected, and how they are written out."""
