"""Formulas and filters: from their text to the columns of the sums.

`parser` reads the text into the nodes of `syntax`. `expansion` turns those into the terms of
`factors`, and `terms` holds the result. `translator` turns expressions into a program for
`kernels.formula`, and `evaluator` runs that over tables and events. The text is data throughout:
none of it is ever run as Python.
"""
