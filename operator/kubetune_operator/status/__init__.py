"""The status and the events of an experiment, derived from the observations of one reconciliation."""
