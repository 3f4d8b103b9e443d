"""Print plans, progress and results."""
