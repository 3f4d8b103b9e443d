"""Read a federation's progress and results. Only `experiment.kinds` and displays use this package."""
