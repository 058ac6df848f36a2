"""How uncertain the coefficients are: covariances, intervals and tests."""
