"""The models that hold state, and the format that they save it in."""
