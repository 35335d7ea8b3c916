"""Fitting a table: each column's marginal, the exact relations, and then the chain."""
