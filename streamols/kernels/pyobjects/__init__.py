"""Reading Python's dicts and numbers inside a kernel."""
