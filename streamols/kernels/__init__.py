"""Arrays in, arrays out. This layer knows no column names, and only it imports numba.

Start with `gram/`, which turns rows into sums, and then `ldl/`, which turns sums into fits. Each
folder imports only those before it in this list:

- `simd/`: vectors and double-double numbers.
- `pyobjects/` and `columns/`: reading a caller's events and tables in place.
- `gram/`: adding rows to sums of products.
- `ldl/`: factoring the sums.
- `window/`: a fit after every row.

`compiler.py` has the decorators that make a kernel, and `gate.py` checks a kernel's arguments.
"""
