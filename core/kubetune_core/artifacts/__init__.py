"""An experiment's files: artifact stores, archives, and the run directory."""
