"""Files and pipes, which may grow, move or be replaced while they are read."""
