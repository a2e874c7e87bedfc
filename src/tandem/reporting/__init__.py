"""Learning curves and comparisons of runs, as one HTML page."""
