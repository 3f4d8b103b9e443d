"""The Redis users, the registry of experiments and the storage quota of each namespace."""
