"""Helpers that call a storage directly, as a worker would."""

import uuid

from kubetune_core.records import Evaluation, WorkerReport
from kubetune_core.spec import parse_spec
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.storage import is_server_url, open_storage
from kubetune_core.storage.base import Lease
from kubetune_core.storage.redis import READ_COMMANDS, WRITE_COMMANDS, connect_redis

RUNNING_EXPERIMENT = ExperimentRecord(
    name="t", uid="u", spec=parse_spec({"data": {"source": "x"}}), base_dir=".", state="Running"
)


def create_redis_user(url, commands):
    """Create a user that may run only `commands`, and return its URL."""
    name = uuid.uuid4().hex
    with connect_redis(url) as client:
        permissions = [f"+{command}" for command in commands]
        client.execute_command("ACL SETUSER", name, "on", ">password", "~kubetune:_local:*", *permissions)
    return url.replace("//", f"//{name}:password@")


def open_running_storage(location, experiment):
    """Create a running experiment. On Redis, connect with no more than a worker's permissions."""
    if is_server_url(location):
        location = create_redis_user(location, READ_COMMANDS + WRITE_COMMANDS)
    storage = open_storage(location, experiment)
    assert storage.compare_and_swap_experiment(RUNNING_EXPERIMENT)
    return storage


def send_heartbeat(storage, worker, lease_seconds=60):
    return storage.record_heartbeat(worker, WorkerReport(), lease_seconds)


def claim_trial(storage, worker="a", trial_limit=10**6, lease_seconds=60, **options):
    """Send a heartbeat and claim a trial. Return the lease, and the trial or the refusal."""
    lease = Lease(worker, uuid.uuid4().hex)
    version = send_heartbeat(storage, worker, lease_seconds).version
    return lease, storage.claim_trial(lease, version, trial_limit, **options)


def make_evaluation(number, loss, stage=1, **fields):
    defaults = {
        "state": "failed" if loss is None else "complete",
        "params": {"x": number},
        "worker": "a",
        "rung_key": str(stage),
        "seconds": 0.5,
    }
    return Evaluation(trial=number, stage=stage, loss=loss, score=loss, **defaults | fields)


def run_trial(storage, loss, **fields):
    """Claim a trial, append one evaluation, and return its rank."""
    lease, trial = claim_trial(storage)
    return storage.append_evaluation(lease, make_evaluation(trial.number, loss, **fields))
