"""The worker process: its heartbeat, its search loop and the finalization of a run."""
