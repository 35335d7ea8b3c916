"""A distribution that is known by its draws, as weighted points."""
