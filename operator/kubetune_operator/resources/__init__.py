"""Pure functions that build the Kubernetes objects of an experiment."""
