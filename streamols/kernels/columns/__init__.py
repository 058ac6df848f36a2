"""Reading a caller's columns in place, whatever their layout.

Start with `rows.py`, which describes the columns, and then `block_loader.py`, which reads them.
`codes.py` numbers the distinct values of a column.
"""
