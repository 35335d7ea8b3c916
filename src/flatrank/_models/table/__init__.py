"""The model of a table: a chain, in which each column is drawn given those before it."""
