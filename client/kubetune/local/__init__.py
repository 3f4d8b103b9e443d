"""Run an experiment on this machine, and manage its run directory."""
