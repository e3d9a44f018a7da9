"""What every step shares: cases, results, graphs, errors and the cache."""
