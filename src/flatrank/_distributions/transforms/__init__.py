"""Maps between the user's numbers and those on which the networks work."""
