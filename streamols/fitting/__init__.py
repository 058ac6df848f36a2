"""Passes over sources: `so.fit`, checkpoints, predicting, and the fit after every row.

Nothing here knows a signal or a flag. Notices and progress go to callbacks, and a message names an
option through `spell`.
"""
