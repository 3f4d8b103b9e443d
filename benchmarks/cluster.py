"""On a throwaway cluster that has the image: start-up, the status's age, utilization and the operator's cost.

KUBETUNE_TEST_KUBECONFIG=FILE python -m benchmarks.cluster search DATA_DIRECTORY
KUBETUNE_TEST_KUBECONFIG=FILE python -m benchmarks.cluster operator
"""

import argparse
import re
import statistics
import time
import urllib.request
from pathlib import Path

from benchmarks.reference import make_reference_spec
from kubetune.cluster.connection import connect_to_cluster
from kubetune_core.experiment.lifecycle import start_search
from kubetune_core.kube.names import EXPERIMENT, get_storage_key
from kubetune_core.kube.status import Status
from kubetune_core.records import Evaluation, WorkerReport
from kubetune_core.storage.base import Lease
from kubetune_core.storage.redis import RedisStorage
from tests.cluster.harness import (
    SYSTEM,
    VALUES,
    Namespace,
    Release,
    get_kubeconfig,
    make_experiment,
    make_quick_spec,
    wait_until,
)


def benchmark_search(release, team, api, options):
    team.create_volume("datasets", {"bank.csv.gz": Path(options.data, "bank-marketing.csv.gz").read_bytes()})
    spec = make_reference_spec(options.data) | {
        "workers": {"count": 2},
        "stop": {"time": f"{options.seconds}s"},
    }
    spec["data"] |= {"volume": "datasets", "source": "bank.csv.gz"}
    print("run  first result  in the status  oldest status  utilization  configurations/min")
    with release.connect_redis() as client:
        for run in range(options.runs):
            started, storage_seconds, status_seconds, oldest = time.monotonic(), None, None, 0.0
            team.apply(make_experiment(f"bank-{run}", spec))
            storage = RedisStorage(client, team.get_storage_key(f"bank-{run}"))
            while not (
                status := Status.from_manifest(api.get_object(EXPERIMENT, team.name, f"bank-{run}"))
            ).is_terminal:
                search_statistics, elapsed = storage.get_statistics(), time.monotonic() - started
                storage_seconds = storage_seconds or (search_statistics.incumbent and elapsed)
                status_seconds = status_seconds or (status.best and elapsed)
                # Both are the search's own clock: one as it is, and one as the status has it.
                oldest = max(oldest, search_statistics.seconds - status.seconds)
                time.sleep(0.2)
            assert status.state == "Succeeded", status.message
            figures = f"{status.utilization:11.1%}  {status.configs_per_minute:18.0f}"
            print(
                f"{run + 1:3}  {storage_seconds:10.1f} s  {status_seconds:11.1f} s  {oldest:11.1f} s  {figures}",
                flush=True,
            )
            wait_until(lambda run=run: not team.list_workers(f"bank-{run}"))


def make_sleeping_pod():
    """A hundred real workers would not fit, so `python` in these pods only sleeps."""
    worker = {
        "name": "worker",
        "env": [{"name": "PATH", "value": "/sleeper:/usr/bin:/bin"}],
        "volumeMounts": [{"name": "sleeper", "mountPath": "/sleeper"}],
        "resources": {"requests": {"cpu": "1m", "memory": "4Mi"}},
    }
    volume = {"name": "sleeper", "configMap": {"name": "sleeper", "defaultMode": 0o755}}
    return {"spec": {"containers": [worker], "volumes": [volume]}}


def record_trial(storage, version):
    """Write the records of one trial, as a worker would."""
    lease = Lease("worker", str(time.monotonic()))
    storage.record_heartbeat("worker", WorkerReport(seconds={"learner": 1}), 60)
    trial = storage.claim_trial(lease, version, 10**9).number
    fields = {
        "params": {"eta": 1 / (trial + 1)},
        "score": trial,
        "loss": -trial,
        "worker": "worker",
        "rung_key": "1",
    }
    storage.append_evaluation(lease, Evaluation(trial=trial, stage=1, state="complete", **fields))


def benchmark_operator(release, team, api, options):
    def read_statuses():
        return {
            get_storage_key(item): Status.from_manifest(item)
            for item in api.list_objects(EXPERIMENT, team.name)
        }

    def measure_case(case, each_second):
        with release.forward_port("deployment/kubetune-operator", 8080) as port:

            def read_metric(name):
                text = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
                return float(re.search(rf"^process_{name} (\S+)", text, re.MULTILINE)[1])

            started, cpu, ages = time.monotonic(), read_metric("cpu_seconds_total"), []
            while time.monotonic() - started < options.seconds:
                ages += each_second()
                time.sleep(1)
            cpu_fraction = (read_metric("cpu_seconds_total") - cpu) / (time.monotonic() - started)
            age = f"{statistics.median(ages):.1f} s, at most {max(ages):.1f} s" if ages else "-"
            print(
                f"{case:16}{cpu_fraction:7.1%}  {read_metric('resident_memory_bytes') / 1e6:5.0f} MB  {age}",
                flush=True,
            )

    team.kubectl("create", "configmap", "sleeper", "--from-literal=python=#!/bin/sh\nexec sleep 9999\n")
    spec = make_quick_spec(workers={"template": make_sleeping_pod()}, stop={"trials": 10**9})
    team.apply(*(make_experiment(f"e{n}", spec | {"suspend": True}) for n in range(options.experiments)))
    wait_until(lambda: all(status.state == "Suspended" for status in read_statuses().values()))
    print("experiments         CPU    memory  age of a status")
    measure_case(f"{options.experiments} at rest", list)

    team.apply(*(make_experiment(f"e{n}", spec) for n in range(options.experiments)))
    while not all(status.workers.ready for status in read_statuses().values()):
        time.sleep(3)
    with release.connect_redis() as client:
        storages = {key: RedisStorage(client, key) for key in read_statuses()}
        versions = {key: start_search(storage).version for key, storage in storages.items()}

        def advance_searches():
            for key, storage in storages.items():
                record_trial(storage, versions[key])
            clocks = {key: storage.get_statistics().seconds for key, storage in storages.items()}
            return [max(0, clocks[key] - status.seconds) for key, status in read_statuses().items()]

        measure_case(f"{options.experiments} searching", advance_searches)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("topic", choices=["search", "operator"])
    parser.add_argument("data", nargs="?", default=".", help="the directory of bank-marketing.csv.gz")
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--experiments", type=int, default=100)
    options = parser.parse_args()

    release = Release.create(SYSTEM)
    release.install({key: VALUES[key] for key in ("image", "workers")})
    team = Namespace.create()
    try:
        {"search": benchmark_search, "operator": benchmark_operator}[options.topic](
            release, team, connect_to_cluster(get_kubeconfig(), None)[0], options
        )
    finally:
        team.kubectl("delete", "namespace", team.name, "--wait=false")


if __name__ == "__main__":
    main()
