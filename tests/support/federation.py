"""Run a federation's aggregator and parties in threads of the test's process."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from kubetune_core.experiment.summary import read_summary
from kubetune_core.storage import open_storage
from kubetune_worker.federation import joint_training, party_worker
from kubetune_worker.federation.aggregator import Aggregator
from kubetune_worker.federation.party_worker import PartyWorker
from kubetune_worker.learners.registry import make_learner
from tests.support.runs import create_experiment
from tests.support.tables import make_table

TIMEOUT_SECONDS = 120


def write_party_tables(directory, tables):
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)


def make_party_tables(task="binary"):
    return {name: make_table(task, 300, seed) for seed, name in enumerate("abc")}


def make_federated_spec(names="abc", federation=None, **fields):
    return {
        "data": {"target": "y"},
        "federation": {
            "parties": [{"name": name, "source": f"{name}.csv"} for name in names],
            **(federation or {}),
        },
        "search": {"budget": {"min": 3, "max": 27}},
        "stop": {"trials": 8},
    } | fields


class ThreadClient:
    """A `SubprocessClient` that uses a thread, to save the imports. XGBoost's communicator is thread-local."""

    def __init__(self, description):
        pass

    def call(self, request, raise_if_cancelled=None):
        reply = Future()

        def execute_request():
            try:
                reply.set_result(request.execute(context=None))
            except Exception as error:
                reply.set_exception(error)

        threading.Thread(target=execute_request, daemon=True).start()
        while wait([reply], timeout=0.05).not_done:
            if raise_if_cancelled:
                raise_if_cancelled()
        return reply.result()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass


@contextmanager
def start_federation(address, directory, parties, *, create_learner=make_learner, use_subprocesses=False):
    """Start an aggregator and a worker for each of `parties`. On exit, wait until the experiment has ended."""
    with ExitStack() as stack:
        if not use_subprocesses:
            for module in (joint_training, party_worker):
                stack.enter_context(patch.object(module, "SubprocessClient", ThreadClient))
        aggregator = Aggregator(stack.enter_context(open_storage(*address)), "aggregator")
        party_workers = [
            PartyWorker(
                stack.enter_context(open_storage(*address)),
                f"worker-{party}",
                party,
                private_directory=directory / "private",
                create_learner=create_learner,
            )
            for party in parties
        ]
        pool = stack.enter_context(ThreadPoolExecutor(len(parties) + 1))
        aggregator_future = pool.submit(aggregator.run)
        for worker in party_workers:
            pool.submit(worker.run)
        try:
            yield
            aggregator_future.result(TIMEOUT_SECONDS)
        finally:
            for service in (aggregator, *party_workers):
                service.request_stop()


def run_federation(address, directory, spec, parties="abc", *, create_learner=make_learner):
    """Create or resume the experiment, run it with the workers of `parties`, and return its summary."""
    with open_storage(*address) as storage:
        create_experiment(storage, spec, directory)
        with start_federation(address, directory, parties, create_learner=create_learner):
            pass
        return read_summary(storage)
