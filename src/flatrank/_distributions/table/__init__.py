"""A table by the chain rule: each column is drawn given some of those before it."""
