"""The public functions that take a model and solve it in some further way."""
