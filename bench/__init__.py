"""flatrank's benchmarks. Run `python -m bench` in a clone for the list."""
