"""Vectors and double-double numbers, as types that kernels can use.

Start with `arithmetic.py`, which has the formulas. `vectors.py` makes them operators of numba
types, and `memory.py` loads and stores those.
"""
