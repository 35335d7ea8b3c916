"""Training a network that turns noise into draws."""
