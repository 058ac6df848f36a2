"""A fit after every row: along a whole table, or between live events.

For a table, start with `slide.py`, whose arrays `history.py` lays out. For live events, start with
`rotations.py`, which `follow.py` drives.
"""
