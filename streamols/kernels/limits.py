"""The range within which sums keep their digits. Importing this does not load numba."""

LARGEST_VALUE = 1e100
LARGEST_SUM = 1e304  # leaves room for the anchors of `tiles`, and for centring
SMALLEST_SUM = 1e-280  # below it, the low half of a double-double underflows
