"""Python objects that hold rows or give them: frames, queries, cursors and iterables.

Their tables reach the screen as they are, so they follow Python's rules for data and not those of
the text reader. A library is imported only once an object of its own has been passed.
"""
