"""Read-only, cached views of an experiment's trials, and the context that strategies are created from."""
