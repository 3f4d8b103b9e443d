"""The search space: its parameters, its grid, and its encoding for surrogate models."""
