"""Surrogate models of the objective, and acquisition functions."""
