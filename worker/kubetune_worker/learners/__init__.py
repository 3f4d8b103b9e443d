"""Learners train and score configurations. Each model family has a plugin, which `registry` finds for a spec."""
