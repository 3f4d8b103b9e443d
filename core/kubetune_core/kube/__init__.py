"""Kubernetes definitions that the operator and the client share."""
