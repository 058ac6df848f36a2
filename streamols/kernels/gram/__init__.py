"""Adding rows to sums of products, and adding such sums together."""
