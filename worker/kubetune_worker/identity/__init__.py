"""Compute the identity of a run's code and libraries, and refuse to mix the scores of different identities."""
