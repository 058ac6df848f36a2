"""From the sums to coefficients: least squares and its relatives."""
