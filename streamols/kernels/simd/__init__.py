"""Vectors and double-double numbers, as types that kernels can use."""
