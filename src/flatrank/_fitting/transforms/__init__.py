"""Choosing the transforms of y and the encodings of x."""
