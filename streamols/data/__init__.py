"""The description of a model, and the screen that turns tables and events into its rows."""
