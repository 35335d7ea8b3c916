"""Models of y given x."""
