"""Factoring the sums as L D L', and the algebra that follows."""
