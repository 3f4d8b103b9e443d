"""Terminators decide from the results when a search ends.

The time limit is enforced with each heartbeat, and the trial limit by the storage.
"""
