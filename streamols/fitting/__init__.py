"""Passes over sources: fitting with checkpoints, predicting, and the fit after every row.

Nothing here knows a terminal, a signal or a flag. Notices and progress go to callbacks, and a
message names an option through `spell`.
"""
