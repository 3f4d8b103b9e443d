"""Inject each kind of fault once, or, with KUBETUNE_TEST_FAULTS=200, that many random faults."""

import math
import os
import random

import pytest

from tests.faults.scenario import FAULTS, TIMEOUT_SECONDS, Scenario, run_scenario

FAULTS_PER_RUN = 20
# Every run also restarts the runner before its refit, and change_data also kills a worker.
SHORT_SCENARIOS = [
    ("redis", 0, ["kill_worker", "pause_worker", "fill_storage", "restart_redis", "drop_replies"]),
    ("sqlite", 1, ["pause_worker", "fill_storage", "change_data"]),
]


def list_scenarios():
    fault_count = int(os.environ.get("KUBETUNE_TEST_FAULTS", 0))
    if fault_count == 0:
        return SHORT_SCENARIOS
    scenarios = []
    for seed in range(math.ceil(fault_count / FAULTS_PER_RUN)):
        backend = "redis" if seed % 3 else "sqlite"
        scenarios.append((backend, seed, random.Random(seed).choices(FAULTS[backend], k=FAULTS_PER_RUN)))
    return scenarios


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("backend", "seed", "faults"), list_scenarios())
def test_no_evaluation_is_lost_or_duplicated_and_the_run_saves_a_model(tmp_path, backend, seed, faults):
    run_scenario(tmp_path, backend, seed, faults)


def test_the_run_fails_if_redis_restarts_without_its_data(tmp_path):
    with Scenario(tmp_path, "redis", 0) as scenario:
        scenario.start_runner()
        scenario.wait_for_recovery()
        scenario.redis.kill()
        scenario.redis.command += ["--appendonly", "no"]
        scenario.redis.start()
        output, _ = scenario.runner.communicate(timeout=TIMEOUT_SECONDS)
        assert scenario.runner.returncode == 1
        assert "results are gone" in output
        with scenario.open_storage() as storage:
            assert storage.find_experiment() is None
            assert storage.read_log(0, 1) == []
