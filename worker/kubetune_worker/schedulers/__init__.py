"""Schedulers decide at which stage a trial starts, and whether it continues after a result."""
