"""Adding rows to sums of products, and adding such sums together.

Start with `records.py` for how the sums are laid out, then `accumulate.py` for the path that rows
take, and `tiles.py` for the inner loop. The layers above add rows through `parallel.py`.
"""
