"""Reading Python's dicts and numbers inside a kernel.

Start with `fields.py`, which reads an event. `cpython.py` has the calls into the interpreter.
"""
