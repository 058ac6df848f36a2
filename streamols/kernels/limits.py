"""The most columns, and the range in which sums keep their digits. It does not load numba."""

MOST_COLUMNS = 4096
MOST_ROBUST_COLUMNS = 32
LARGEST_VALUE = 1e100
LARGEST_SUM = 1e304  # leaves room for the anchors of `gram/tiles.py`, and for centring
SMALLEST_SUM = 1e-280  # below it, the low half of a double-double underflows
