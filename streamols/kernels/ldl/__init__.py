"""Factoring the sums as L D L', and the algebra that follows.

Start with `decomposition.py`, which has the algorithm. `one_solve.py` runs it for one fit, and
`many_solves.py` for a fit in each lane of a vector. `keyed_rows.py` applies many fits to new rows.
"""
