"""A fit after every row: along a whole table, or between live events."""
