"""XGBoost's tracker, through which the parties of a joint training find each other."""

import threading


def start_tracker(party_count: int, bind_address: str) -> int:
    """Start the tracker in a thread, and return its port. It cannot be stopped, so call this in a subprocess."""
    # Only the subprocess needs XGBoost.
    from xgboost.tracker import RabitTracker

    tracker = RabitTracker(party_count, bind_address, sortby="task")
    tracker.start()
    threading.Thread(target=tracker.wait_for).start()
    return int(tracker.worker_args()["dmlc_tracker_port"])
