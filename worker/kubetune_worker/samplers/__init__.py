"""Samplers propose the configuration of each new trial. They read the history and never write."""
