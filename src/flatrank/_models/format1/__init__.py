"""Conditional models whose networks take noise: those of format 1, and users' own generators."""
