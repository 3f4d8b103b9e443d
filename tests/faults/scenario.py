"""Inject a seeded sequence of faults into a real run, and check the invariants that must hold after it."""

import random
import signal
import time
from contextlib import ExitStack, closing, suppress

import pandas as pd
import psutil
import xgboost

from kubetune_core.state.states import ExperimentState
from kubetune_core.storage import open_storage
from kubetune_core.storage.redis import connect_redis
from tests.support.command import start_kubetune
from tests.support.project import Project, have_exited
from tests.support.redis_server import RedisServer
from tests.support.tcp_proxy import TcpProxy
from tests.support.waiting import wait_until

LEASE_SECONDS = 1.0
TIMEOUT_SECONDS = 90
WORKER_COUNT = 2
UNLIMITED_TRIALS = 10**8
COMMON_FAULTS = ["kill_worker", "pause_worker", "fill_storage", "restart_runner", "change_data"]
FAULTS = {"sqlite": COMMON_FAULTS, "redis": [*COMMON_FAULTS, "restart_redis", "drop_replies"]}


def send_signal(processes, signal_number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal_number)


class Scenario(ExitStack):
    def __init__(self, root, backend, seed):
        super().__init__()
        self.rng = random.Random(seed)
        self.redis, url = None, None
        if backend == "redis":
            self.redis = self.enter_context(RedisServer(root, "--appendonly", "yes"))
            self.proxy = self.enter_context(closing(TcpProxy(("127.0.0.1", self.redis.port))))
            url = f"redis://127.0.0.1:{self.proxy.port}"
        # A worker calls set_trial_params only if the space is finite.
        self.is_space_finite = seed % 2 == 0
        step = 1e-4 if self.is_space_finite else None
        space = {
            name: {"type": "float", "low": 0.3, "high": 1, "step": step} for name in ("eta", "subsample")
        }
        workers = {"count": WORKER_COUNT, "lease": LEASE_SECONDS}
        self.project = Project(root, url, workers=workers, seed=seed, space=space)
        # The checks bypass the proxy, so that none of their replies is dropped.
        self.project.location = self.redis.url if self.redis else self.project.output_directory
        self.acknowledged_evaluations = []
        self.runner = None

    def open_storage(self):
        return open_storage(self.project.location, self.project.name)

    def start_runner(self, trial_limit=UNLIMITED_TRIALS):
        self.runner = self.enter_context(start_kubetune(*self.project.run_arguments, "--trials", trial_limit))
        self.callback(self.runner.kill)

    def kill_runner(self):
        workers = self.list_workers()
        self.runner.kill()
        self.runner.wait()
        wait_until(lambda: have_exited(workers))

    def list_workers(self):
        return psutil.Process(self.runner.pid).children()

    def are_all_workers_live(self):
        assert self.runner.poll() is None, self.runner.stdout.read()
        if not self.project.read_summary():
            return False
        with self.open_storage() as storage:
            live_workers = storage.get_statistics().live_workers
        try:
            arguments = [argument for worker in self.list_workers() for argument in worker.cmdline()]
        except psutil.Error:
            return False
        process_names = {argument.removeprefix("--name=") for argument in arguments}
        return len(live_workers) == WORKER_COUNT and process_names.issuperset(live_workers)

    def wait_for_recovery(self):
        """Wait until all workers make progress, and remember the evaluations that the storage has accepted."""
        wait_until(self.are_all_workers_live, TIMEOUT_SECONDS)
        self.project.wait_for_progress()
        time.sleep(self.rng.uniform(0, 0.1))
        with self.open_storage() as storage:
            self.acknowledged_evaluations += storage.iterate_evaluations(len(self.acknowledged_evaluations))

    def kill_worker(self):
        worker = self.rng.choice(self.list_workers())
        worker.kill()
        wait_until(lambda: have_exited([worker]))

    def pause_worker(self):
        worker = self.rng.choice(self.list_workers())
        worker.suspend()
        time.sleep(self.rng.uniform(1.2, 1.6) * LEASE_SECONDS)
        worker.resume()

    def restart_runner(self):
        self.kill_runner()
        self.start_runner()

    def restart_redis(self):
        self.redis.kill()
        time.sleep(self.rng.uniform(0, 0.5))
        self.redis.start()
        wait_until(self.project.read_summary)

    def drop_replies(self):
        operations = [b"claim_trial", b"append_evaluation", b"record_heartbeat"]
        if self.is_space_finite:
            operations.append(b"set_trial_params")
        for operation in operations:
            self.proxy.trigger, self.proxy.replies_to_drop = operation, self.rng.randint(1, 3)
            wait_until(lambda: self.proxy.replies_to_drop <= 0)

    def set_storage_full(self, is_full):
        if self.redis:
            with connect_redis(self.redis.url) as client:
                client.config_set("maxmemory", 1 if is_full else 0)
            return
        # A file size limit of 0 makes each write fail, as a full disk does.
        limit = 0 if is_full else psutil.RLIM_INFINITY
        for worker in self.list_workers():
            worker.rlimit(psutil.RLIMIT_FSIZE, (limit, psutil.RLIM_INFINITY))

    def fill_storage(self):
        self.set_storage_full(True)
        time.sleep(0.3)
        evaluation_count = self.project.read_summary().evaluations
        time.sleep(self.rng.uniform(0.3, 1.2) * LEASE_SECONDS)
        assert self.project.read_summary().evaluations == evaluation_count
        self.set_storage_full(False)

    def change_data(self):
        """Kill a worker. Its replacement must refuse the changed file, and the other worker must continue."""
        data_file, log_file = self.project.data_file, self.project.output_directory / "workers.log"
        staged_file = data_file.with_suffix(".new")

        def count_refusals():
            return log_file.read_text().count("since this run started")

        original_content, initial_count = data_file.read_bytes(), count_refusals()
        pd.read_csv(data_file).sample(frac=1, random_state=0).to_csv(staged_file, index=False)
        staged_file.replace(data_file)
        self.kill_worker()
        wait_until(lambda: count_refusals() > initial_count, TIMEOUT_SECONDS)
        staged_file.write_bytes(original_content)
        staged_file.replace(data_file)

    def finish_search(self, signal_number):
        """Restart the runner with a trial limit, and send a signal to every worker during the refit."""
        self.kill_runner()
        self.start_runner(self.project.read_summary().trials + 20)
        with self.open_storage() as storage:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            # The refit is shorter than the polling interval of wait_until.
            while (state := storage.get_experiment().state) == ExperimentState.RUNNING:
                assert time.monotonic() < deadline
                time.sleep(0.005)
            workers = self.list_workers() if state == ExperimentState.FINISHING else []
        send_signal(workers, signal_number)
        if signal_number == signal.SIGSTOP:
            time.sleep(LEASE_SECONDS)
            send_signal(workers, signal.SIGCONT)
        output, _ = self.runner.communicate(timeout=TIMEOUT_SECONDS)
        assert self.runner.returncode == 0, output

    def check_invariants(self):
        result = self.project.read_result()
        with self.open_storage() as storage:
            evaluations = list(storage.iterate_evaluations())
            trial_limit = storage.get_experiment().spec.stop.trials
            trials = storage.read_trials(0, UNLIMITED_TRIALS)
            assert storage.get_unfinished_trials() == []
            assert storage.get_statistics().live_workers == []
        assert evaluations[: len(self.acknowledged_evaluations)] == self.acknowledged_evaluations
        trial_stages = {(evaluation.trial, evaluation.stage) for evaluation in evaluations}
        assert len(trial_stages) == len(evaluations) == result["evaluations"]
        assert len({(evaluation.trial, repr(evaluation.params)) for evaluation in evaluations}) == trial_limit
        assert sorted(number for number, stage in trial_stages if stage == 1) == list(range(trial_limit))
        last_evaluations = {evaluation.trial: evaluation for evaluation in evaluations}
        assert {trial.number: trial.last_evaluation for trial in trials} == last_evaluations
        assert (result["state"], result["stopReason"], result["trials"]) == (
            "Succeeded",
            "TrialLimit",
            trial_limit,
        )
        model = xgboost.Booster(model_file=self.project.output_directory / "model" / "model.ubj")
        assert model.num_boosted_rounds() == result["best"]["budget"]
        assert result["best"]["holdout"] > 0.9


def run_scenario(root, backend, seed, faults):
    with Scenario(root, backend, seed) as scenario:
        scenario.start_runner()
        scenario.wait_for_recovery()
        for fault in faults:
            print(fault)
            getattr(scenario, fault)()
            scenario.wait_for_recovery()
        scenario.finish_search(scenario.rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGSTOP]))
        scenario.check_invariants()
