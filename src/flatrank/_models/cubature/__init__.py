"""A generator's law from weighted points of its noise, which reach far into the tails."""
