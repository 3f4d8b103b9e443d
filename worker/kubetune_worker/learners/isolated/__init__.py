"""Run a learner in a subprocess, so that a hang or a crash costs one trial and not the worker."""
