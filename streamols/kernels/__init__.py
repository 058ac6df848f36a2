"""Arrays in, arrays out. This layer knows no column names, and only it imports numba."""
