"""Random graphs, and the search for new failures with them."""
