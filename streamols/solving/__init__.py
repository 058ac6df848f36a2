"""From the sums and their names to a `Fit`, and how a fit prints."""
