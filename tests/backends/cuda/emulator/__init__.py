"""Runs the CUDA backend without a GPU: its own host code, and its own .cu text on the CPU."""
