"""The migration from format 1 to format 2, also while workers of version 0.1.0 are running."""

import json
import shutil
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from kubetune_core.records import TrialRecord, TrialState
from kubetune_core.storage import open_storage
from kubetune_core.storage import redis as redis_storage
from kubetune_core.storage.redis import READ_COMMANDS, WRITE_COMMANDS, connect_redis
from kubetune_core.storage.sqlite import SqliteStorage
from tests.support.storage import (
    RUNNING_EXPERIMENT,
    claim_trial,
    create_redis_user,
    make_evaluation,
    send_heartbeat,
)

FIXTURES = Path(__file__).parent
FORMAT_1_EXPERIMENT = RUNNING_EXPERIMENT.replace(format=1)
# The permissions that the operator of version 0.1.0 gave to its users.
RELEASED_READ_COMMANDS = (
    "hello ping select multi exec time hget hmget hgetall hvals hlen lindex lrange smembers zrange"
)
RELEASED_WRITE_COMMANDS = (
    "evalsha script|load exists unlink hset hdel hincrby lpop rpush sadd "
    "srem zadd zcard zrangebyscore zrank zrem zscore"
)


class ReleasedRedisWorker:
    """Calls the Lua script of version 0.1.0, as its workers do."""

    def __init__(self, client, experiment, name):
        self.name = name
        self.script = client.register_script((FIXTURES / "version-0.1.0/redis.lua").read_text())
        self.state_key = f"kubetune:_local:{{{experiment}}}:state"

    def call(self, *arguments):
        return self.script([self.state_key], arguments)

    def send_heartbeat(self):
        return int(self.call("beat", self.name, "{}", 60, 20)[0])

    def claim_trial(self):
        """Claim under version 1 of the record, the last one that this worker can read."""
        self.token = uuid.uuid4().hex
        reply = self.call("claim", self.name, self.token, 1, 10**6)
        return json.loads(reply)["trial"] if reply.startswith(b"{") else reply.decode()

    def append_evaluation(self, number, loss, stage=1):
        evaluation = make_evaluation(number, loss, stage)
        fields = (evaluation.state, stage, evaluation.rung_key, evaluation.loss_or_infinity, 0, 500_000)
        return self.call("record", self.name, self.token, *fields, evaluation.to_json())


@pytest.fixture
def released_redis(redis_url):
    """A search of version 0.1.0 with 3 finished trials and 1 running one, and the worker that holds it."""
    name = uuid.uuid4().hex
    with connect_redis(redis_url) as client:
        worker = ReleasedRedisWorker(client, name, "old")
        worker.call("swap_control", 0, 1, FORMAT_1_EXPERIMENT.to_json())
        worker.send_heartbeat()
        for loss in (0.5, None, 0.3, 0.2):
            number = worker.claim_trial()
            worker.append_evaluation(number, loss)
            if loss == 0.3:
                worker.append_evaluation(number, 0.25, stage=2)
        yield (create_redis_user(redis_url, READ_COMMANDS + WRITE_COMMANDS), name), worker


@pytest.fixture
def released_database(tmp_path):
    """A database of version 0.1.0 with 8 finished trials and 1 running one."""
    path = shutil.copy(FIXTURES / "format-1/run/run.db", tmp_path)
    trial = {"trial": 8, "params": {"x": 8}, "stage": None, "standing": None, "lostAttempts": 0}
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE state SET trials = 9, searching = 1")
        connection.execute("INSERT INTO workers VALUES ('old', '{}', 1e9)")
        connection.execute(
            "INSERT INTO jobs (worker, token, job) VALUES ('old', 't', ?)", (json.dumps(trial),)
        )
    return Path(path)


@pytest.fixture
def released_address(backend, request):
    if backend == "redis":
        return request.getfixturevalue("released_redis")[0]
    return request.getfixturevalue("released_database"), None


def read_everything(storage):
    with SqliteStorage.create_in_memory() as copy:
        copy.copy_from(storage)
        assert copy.get_experiment().format == 1
        assert copy.read_trials(0, 3) == storage.read_trials(0, 3)
    assert storage.read_intermediate_values(0, 99) == {}
    return storage.read_trials(0, 99)


def test_format_2_needs_no_command_that_released_users_lack():
    assert set(READ_COMMANDS) <= set(RELEASED_READ_COMMANDS.split())
    assert set(WRITE_COMMANDS) <= set(RELEASED_WRITE_COMMANDS.split())


def test_a_read_only_redis_user_can_read_format_1(released_redis, redis_url):
    (_, name), _ = released_redis
    with open_storage(create_redis_user(redis_url, READ_COMMANDS), name) as storage:
        trials = read_everything(storage)
    assert [trial.state for trial in trials] == ["complete", "failed", "complete", "running"]
    assert [trial.params for trial in trials] == [{"x": number} for number in range(4)]
    assert trials[2].last_evaluation.stage == 2


@pytest.mark.parametrize("is_writable", [True, False])
def test_reading_format_1_does_not_modify_the_database(released_database, is_writable, monkeypatch):
    # File permissions do not restrict root, who runs the tests in a container.
    monkeypatch.setattr("os.access", lambda *_: is_writable)
    content = released_database.read_bytes()
    with open_storage(released_database) as storage:
        trials = read_everything(storage)
    assert [trial.state.is_finished for trial in trials] == [True] * 8 + [False]
    assert released_database.read_bytes() == content


def test_changing_the_record_does_not_migrate(released_address):
    with open_storage(*released_address) as storage:
        storage.update_experiment(lambda experiment: experiment.replace(name="renamed"))
        storage.write_blob("presence", b"x")
        assert storage.get_experiment().format == 1
        assert [trial.state for trial in storage.get_unfinished_trials()] == [TrialState.RUNNING]


def test_concurrent_workers_migrate_once_and_keep_every_trial(released_address, monkeypatch):
    monkeypatch.setattr(redis_storage, "MIGRATION_PAGE_SIZE", 2)

    def claim_one_trial(worker):
        with open_storage(*released_address) as connection:
            return claim_trial(connection, worker)[1]

    with open_storage(*released_address) as storage:
        experiment, log = storage.get_experiment(), storage.read_log(0, 99)
        *finished_trials, running_trial = storage.read_trials(0, 99)
        with ThreadPoolExecutor(4) as pool:
            claimed_trials = sorted(pool.map(claim_one_trial, "abcd"), key=lambda trial: trial.number)
        assert storage.get_experiment() == experiment.replace(format=2, version=experiment.version + 1)
        assert storage.read_log(0, 99) == log
        assert storage.read_trials(0, len(finished_trials)) == finished_trials
        assert [trial.number - running_trial.number for trial in claimed_trials] == [0, 1, 2, 3]
        retried_trial = claimed_trials[0]
        assert (retried_trial.rung_rank, retried_trial.lost_attempts) == (running_trial.rung_rank, 0)
        # Format 1 allowed only one lease for each worker.
        claim_trial(storage, "a", finish_previous=False)
        assert len(storage.get_unfinished_trials()) == 5


def test_a_released_worker_continues_during_the_migration_and_is_fenced_after_it(released_redis, monkeypatch):
    monkeypatch.setattr(redis_storage, "MIGRATION_PAGE_SIZE", 5)
    address, old_worker = released_redis
    with open_storage(*address) as storage:
        # A new worker that crashes after indexing the first page.
        storage._run_migration_step(storage.get_experiment())
        assert storage.get_experiment().format == 1
        assert old_worker.append_evaluation(3, 0.15, stage=2)
        assert old_worker.claim_trial() == 4
        assert old_worker.append_evaluation(4, 0.1)

        lease, trial = claim_trial(storage, "new")
        assert (trial.number, trial.rung_rank.stage) == (4, 1)
        assert old_worker.append_evaluation(4, 0.05, stage=2) is None
        assert old_worker.send_heartbeat() == 2
        assert old_worker.claim_trial() == "stale"
        old_worker.call("leave", "old", 0)
        assert storage.append_evaluation(lease, make_evaluation(4, 0.05, stage=2)).is_incumbent
        storage.finish_trial(lease)

        logged = [(evaluation.trial, evaluation.stage) for evaluation in storage.iterate_evaluations()]
        assert logged == [(0, 1), (1, 1), (2, 1), (2, 2), (3, 1), (3, 2), (4, 1), (4, 2)]
        assert [trial.last_evaluation.stage for trial in storage.read_trials(0, 99)] == [1, 1, 2, 2, 2]
        assert storage.get_unfinished_trials() == []


def test_a_released_workers_heartbeat_requeues_the_trial_of_an_expired_new_worker(released_redis):
    address, old_worker = released_redis
    with open_storage(*address) as storage:
        lease, _ = claim_trial(storage, "new")
        storage.set_trial_params(lease, {"x": 3}, family="linear")
        old_worker.send_heartbeat()
        send_heartbeat(storage, "new", lease_seconds=0.03)
        while storage.holds_lease(lease):
            old_worker.send_heartbeat()
        trial = claim_trial(storage, "successor")[1]
        assert (trial.number, trial.family, trial.lost_attempts) == (3, "linear", 1)


def test_a_format_1_database_can_be_overwritten_by_a_new_experiment(released_database):
    with open_storage(released_database) as storage:
        storage.delete()
        storage.compare_and_swap_experiment(RUNNING_EXPERIMENT)
        lease, trial = claim_trial(storage)
        storage.append_evaluation(lease, make_evaluation(0, 0.5))
        assert (trial, storage.get_trial(0).params) == (TrialRecord(number=0), {"x": 0})
