"""The storage on Redis 7+ or Valkey. Each write is one call of redis.lua; reads need no scripting permission."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from importlib.resources import files
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from kubetune_core.errors import InputError, StorageUnavailableError
from kubetune_core.records import (
    Evaluation,
    Params,
    RungRank,
    StageStatistics,
    Statistics,
    TrialRecord,
    TrialState,
    WorkerReport,
)
from kubetune_core.state.experiment import STORAGE_FORMAT, ExperimentRecord
from kubetune_core.state.states import ExperimentState
from kubetune_core.storage.base import (
    CHILD_SEPARATOR,
    CHUNK_BYTES,
    CLOCK_TIMEOUT_FRACTION,
    ClaimRefusal,
    HeartbeatResponse,
    Lease,
    LeaseLostError,
    Storage,
    hash_params,
)

# This is not a valid name for a Kubernetes namespace.
LOCAL_NAMESPACE = "_local"
# The operator lists the namespaces here for the dashboard's administrator, who may not list keys.
NAMESPACES_KEY = "kubetune:namespaces"

# The commands that a Redis user needs on the keys `kubetune:NAMESPACE:*`. None of them can list keys.
# Users that an earlier operator or an administrator has created have exactly these, so do not add any.
READ_COMMANDS = (
    *("hello", "ping", "select", "multi", "exec", "time", "hget", "hmget", "hgetall", "hvals", "hlen"),
    *("lindex", "lrange", "smembers", "zrange"),
)
WRITE_COMMANDS = (
    *("evalsha", "script|load", "exists", "unlink", "hset", "hdel", "hincrby", "lpop", "rpush", "sadd"),
    *("srem", "zadd", "zcard", "zrangebyscore", "zrank", "zrem", "zscore"),
)

MIGRATION_PAGE_SIZE = 1000

_SCRIPT = files(__package__).joinpath("redis.lua").read_text()
# redis.lua describes them. The set `keys` lists the keys of rungs and blobs.
_FIXED_KEYS = (
    *("held", "tokens", "queue", "trials", "log_indexes", "intermediate_values", "log", "incumbents"),
    *("stages", "microseconds", "seen", "alive", "workers", "tasks", "keys"),
)


def connect_redis(url: str) -> redis.Redis:
    try:
        return redis.Redis.from_url(
            url,
            socket_timeout=10,
            socket_connect_timeout=3,
            # One retry, for a connection that was closed while idle. The caller handles longer outages.
            retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
            protocol=2,
        )
    except ValueError:
        # The library's message can quote part of the password.
        raise InputError("the store's URL is not of the form redis://[USER:PASSWORD@]HOST[:PORT]") from None


def format_address(client: redis.Redis) -> str:
    """Return the server's address, without the password."""
    settings = client.connection_pool.connection_kwargs
    return str(settings.get("path") or f"{settings.get('host')}:{settings.get('port', 6379)}")


def call_redis[T](client: redis.Redis, operation: Callable[[], T]) -> T:
    """Run `operation`, and translate the errors of an unavailable server into StorageUnavailableError."""
    try:
        return operation()
    except (
        redis.ConnectionError,
        redis.TimeoutError,
        redis.OutOfMemoryError,
        redis.ReadOnlyError,
        redis.exceptions.NoPermissionError,
    ) as error:
        raise StorageUnavailableError(f"cannot use Redis at {format_address(client)}: {error}") from None
    except redis.ResponseError as error:
        # The server's disk is full, or a script is blocking it. The library has no classes for these errors.
        if "MISCONF" in str(error) or str(error).startswith("BUSY"):
            raise StorageUnavailableError(f"cannot use Redis at {format_address(client)}: {error}") from None
        raise


def list_experiments(client: redis.Redis, namespace: str) -> list[str]:
    """Return the experiments of `namespace`, each as NAMESPACE/UID."""
    members: Any = call_redis(client, lambda: client.smembers(_get_registry_key(namespace)))
    return sorted(f"{namespace}/{member.decode()}" for member in members)


def _get_registry_key(namespace: str) -> str:
    return f"kubetune:{namespace}:experiments"


def _parse_trial(text: bytes) -> TrialRecord:
    """Decode a trial, and the JSON texts that redis.lua nests in it."""
    fields = json.loads(text)
    for name in ("params", "distributions"):
        if name in fields:
            fields[name] = json.loads(fields[name])
    if "attributes" in fields:
        fields["attributes"] = {name: json.loads(value) for name, value in fields["attributes"].items()}
    return TrialRecord.model_validate(fields)


def _split_blob(content: bytes) -> Iterator[tuple[int | str, bytes | int]]:
    """Yield the fields of a blob's hash with their values."""
    offsets = range(0, len(content), CHUNK_BYTES)
    for index, offset in enumerate(offsets):
        yield index, content[offset : offset + CHUNK_BYTES]
    # The count comes last, so that a reader never mistakes a partial blob for a complete one.
    yield "chunks", len(offsets)


class RedisStorage(Storage):
    def __init__(self, client: redis.Redis, experiment: str) -> None:
        """`experiment` is NAMESPACE/UID in a cluster, and a plain name elsewhere. Storages may share `client`."""
        namespace, _, self._id = experiment.rpartition("/")
        self._namespace = namespace or LOCAL_NAMESPACE
        self._registry_key = _get_registry_key(self._namespace)
        self._prefix = f"kubetune:{self._namespace}:{{{self._id}}}:"
        # The library's annotations also cover its asyncio client, which makes every reply a union.
        self._redis: Any = client
        self._script = client.register_script(_SCRIPT)

    def __str__(self) -> str:
        return f"{self._id!r} on Redis at {format_address(self._redis)}"

    def _run_command(self, command: Callable[..., Any], *arguments: Any) -> Any:
        return self._run_with_retry(partial(call_redis, self._redis, partial(command, *arguments)))

    def _run_script(self, *arguments: str | bytes | float) -> Any:
        return self._run_command(self._script, [self._prefix + "state"], arguments)

    def _run_fenced_script(self, *arguments: str | bytes | float) -> Any:
        reply = self._run_script(*arguments)
        if reply is None:
            raise LeaseLostError
        return reply

    def _run_transaction(self, commands: Iterable[tuple[Any, ...]]) -> Any:
        """Run `commands` atomically, in one round trip."""
        commands = list(commands)

        def execute_pipeline(transaction: bool = True) -> Any:
            pipeline = self._redis.pipeline(transaction=transaction)
            for command in commands:
                pipeline.execute_command(*command)
            try:
                return pipeline.execute()
            except redis.OutOfMemoryError:
                if not transaction:
                    raise
                # A full server refuses even a read-only transaction. It refuses writes too, so the reads are
                # consistent without one.
                return execute_pipeline(transaction=False)

        return self._run_command(execute_pipeline)

    def _read_by_number(self, key: str, numbers: range) -> dict[int, bytes]:
        """Return the existing fields of a hash whose fields are trial numbers."""
        if not numbers:
            return {}
        values = self._run_command(self._redis.hmget, self._prefix + key, list(numbers))
        return {number: value for number, value in zip(numbers, values, strict=True) if value is not None}

    def find_experiment(self) -> ExperimentRecord | None:
        text, version = self._run_command(self._redis.hmget, self._prefix + "state", ["control", "version"])
        return ExperimentRecord.from_json(text, int(version)) if text else None

    def compare_and_swap_experiment(self, experiment: ExperimentRecord) -> bool:
        if experiment.version == 0:
            self._run_command(self._redis.sadd, self._registry_key, self._id)
        is_searching = int(experiment.state == ExperimentState.RUNNING)
        return bool(
            self._run_script(
                "compare_and_swap_experiment", experiment.version, is_searching, experiment.to_json()
            )
        )

    def record_heartbeat(self, worker: str, report: WorkerReport, lease_seconds: float) -> HeartbeatResponse:
        self._ensure_current_format()
        clock_timeout = lease_seconds * CLOCK_TIMEOUT_FRACTION
        reply = self._run_script(
            "record_heartbeat", worker, report.model_dump_json(), lease_seconds, clock_timeout
        )
        if not reply:
            return HeartbeatResponse(0, 0.0)
        return HeartbeatResponse(int(reply[0]), float(reply[1]))

    def deregister_worker(self, worker: str, *, lost: bool = False) -> None:
        self._ensure_current_format()
        self._run_script("deregister_worker", worker, int(lost))

    def acquire_lock(self, worker: str, name: str) -> int | None:
        crash_count: int | None = self._run_script("acquire_lock", worker, name)
        return crash_count

    def release_lock(self, worker: str, name: str) -> None:
        self._run_script("release_lock", worker, name)

    def claim_trial(
        self, lease: Lease, version: int, trial_limit: int, *, finish_previous: bool = True
    ) -> TrialRecord | ClaimRefusal:
        self._ensure_current_format()
        reply = self._run_script("claim_trial", *lease, version, trial_limit, int(finish_previous))
        return _parse_trial(reply) if reply.startswith(b"{") else ClaimRefusal(reply.decode())

    def holds_lease(self, lease: Lease) -> bool:
        return bool(self._run_script("holds_lease", *lease))

    def set_trial_params(
        self,
        lease: Lease,
        params: Params,
        *,
        distributions: dict[str, Any] | None = None,
        family: str | None = None,
    ) -> bool:
        distributions_text = json.dumps(distributions) if distributions else ""
        return bool(
            self._run_fenced_script(
                "set_trial_params",
                *lease,
                hash_params(params),
                json.dumps(params),
                distributions_text,
                family or "",
            )
        )

    def set_trial_attributes(self, lease: Lease, attributes: Mapping[str, Any]) -> None:
        texts = {name: json.dumps(value) for name, value in attributes.items()}
        self._run_fenced_script("set_trial_attributes", *lease, json.dumps(texts))

    def append_intermediate_values(self, lease: Lease, values: Mapping[int, float]) -> None:
        batch = [(int(step), float(value)) for step, value in values.items()]
        self._run_fenced_script("append_intermediate_values", *lease, json.dumps(batch))

    def append_evaluation(self, lease: Lease, evaluation: Evaluation) -> RungRank:
        reply = self._run_fenced_script(
            "append_evaluation",
            *lease,
            evaluation.trial,
            evaluation.state,
            evaluation.stage,
            evaluation.rung_key,
            evaluation.loss_or_infinity,
            evaluation.fidelity_index,
            round(evaluation.seconds * 1e6),
            evaluation.to_json(),
        )
        return RungRank.model_validate_json(reply)

    def finish_trial(self, lease: Lease, state: TrialState | None = None) -> None:
        self._run_script("finish_trial", *lease, state or "")

    def enqueue_trial(self, number: int, params: Params, stage: int) -> None:
        self._ensure_current_format()
        self._run_script("enqueue_trial", number, stage, json.dumps(params))

    def get_statistics(self) -> Statistics:
        now, state, counts, microseconds, reports, registered_workers = self._run_transaction(
            [
                ("TIME",),
                ("HMGET", self._prefix + "state", "seconds", "trials", "failures", "best", "reach"),
                *(("HGETALL", self._prefix + key) for key in ("stages", "microseconds", "workers")),
                ("ZRANGE", self._prefix + "alive", 0, -1),
            ]
        )
        seconds, trial_count, failure_count, incumbent, clock_deadline = state
        is_clock_running = now[0] + now[1] / 1e6 < float(clock_deadline or 0)
        return Statistics(
            seconds=seconds or 0,
            trial_count=trial_count or 0,
            failure_count=failure_count or 0,
            stages={
                stage: StageStatistics(evaluation_count=count, seconds=int(microseconds[stage]) / 1e6)
                for stage, count in counts.items()
            },
            incumbent=Evaluation.model_validate_json(incumbent) if incumbent else None,
            workers={name: WorkerReport.model_validate_json(report) for name, report in reports.items()},
            live_workers=sorted(registered_workers) if is_clock_running else [],
        )

    def read_log(self, start: int, count: int) -> list[bytes]:
        if count == 0:
            return []
        return list(self._run_command(self._redis.lrange, self._prefix + "log", start, start + count - 1))

    def _read_evaluations(self, log_indexes: Iterable[bytes]) -> list[Evaluation]:
        texts = self._run_transaction(("LINDEX", self._prefix + "log", int(index)) for index in log_indexes)
        return [Evaluation.model_validate_json(text) for text in texts if text]

    def get_ranked_evaluations(self, rung_key: str, count: int, start: int = 0) -> list[Evaluation]:
        if count == 0:
            return []
        key = f"{self._prefix}ranking:{rung_key}"
        return self._read_evaluations(self._run_command(self._redis.zrange, key, start, start + count - 1))

    def get_incumbents(self, start: int = 0) -> list[Evaluation]:
        return self._read_evaluations(
            self._run_command(self._redis.lrange, self._prefix + "incumbents", start, -1)
        )

    def get_unfinished_trials(self) -> list[TrialRecord]:
        running, queued = self._run_transaction(
            [("HVALS", self._prefix + "held"), ("LRANGE", self._prefix + "queue", 0, -1)]
        )
        trials = [_parse_trial(text) for text in running]
        return trials + [_parse_trial(text).replace(state=TrialState.QUEUED) for text in queued]

    def read_saved_trials(self, numbers: range) -> dict[int, TrialRecord]:
        return {
            number: _parse_trial(text) for number, text in self._read_by_number("trials", numbers).items()
        }

    def _read_last_evaluations(self, numbers: range) -> dict[int, Evaluation]:
        log_indexes = self._read_by_number("log_indexes", numbers).values()
        return {evaluation.trial: evaluation for evaluation in self._read_evaluations(log_indexes)}

    def read_intermediate_values(self, start: int, count: int) -> dict[int, dict[int, float]]:
        batch_counts = self._read_by_number("intermediate_values", range(start, start + count))
        key = self._prefix + "intermediate_values"
        replies = self._run_transaction(
            ("HMGET", key, *(f"{number}:{index}" for index in range(int(batch_count))))
            for number, batch_count in batch_counts.items()
        )
        values_by_trial = {}
        for number, batches in zip(batch_counts, replies, strict=True):
            values = {step: value for batch in batches if batch for step, value in json.loads(batch)}
            if values:
                values_by_trial[number] = dict(sorted(values.items()))
        return values_by_trial

    def write_blob(self, name: str, content: bytes) -> None:
        for field, value in _split_blob(content):
            self._run_script("write_blob_field", name, field, value)

    def create_blob(self, name: str, content: bytes, lease: Lease | None = None) -> bool:
        content_hash = hashlib.sha256(content).hexdigest()
        for field, value in _split_blob(content):
            arguments = ("create_blob_field", name, content_hash, field, value)
            is_written = (
                self._run_fenced_script(*arguments, *lease) if lease else self._run_script(*arguments)
            )
            if not is_written:
                return False
        return True

    def read_blob(self, name: str) -> bytes | None:
        read_field = partial(self._run_command, self._redis.hget, f"{self._prefix}blob:{name}")
        chunk_count = read_field("chunks")
        if chunk_count is None:
            return None
        chunks = [read_field(index) for index in range(int(chunk_count))]
        # A chunk is missing if the blob was deleted during the read.
        return None if None in chunks else b"".join(chunks)

    def list_blobs(self) -> list[str]:
        blob_prefix = self._prefix + "blob:"
        members = self._run_command(self._redis.smembers, self._prefix + "keys")
        keys = sorted(key for member in members if (key := member.decode()).startswith(blob_prefix))
        chunk_counts = self._run_transaction(("HGET", key, "chunks") for key in keys)
        return [
            key.removeprefix(blob_prefix)
            for key, chunk_count in zip(keys, chunk_counts, strict=True)
            if chunk_count is not None
        ]

    def delete_blob(self, name: str) -> None:
        key = f"{self._prefix}blob:{name}"
        self._run_transaction([("UNLINK", key), ("SREM", self._prefix + "keys", key)])

    def open_child(self, name: str) -> Storage:
        # A separate client on the same pool, so that closing the child leaves this storage's connections open.
        client = redis.Redis(connection_pool=self._redis.connection_pool)
        return RedisStorage(client, f"{self._namespace}/{self._id}{CHILD_SEPARATOR}{name}")

    def list_children(self) -> list[str]:
        child_prefix = self._id + CHILD_SEPARATOR
        names = [member.decode() for member in self._run_command(self._redis.smembers, self._registry_key)]
        return sorted(name.removeprefix(child_prefix) for name in names if name.startswith(child_prefix))

    def list_siblings(self) -> list[Storage]:
        siblings: list[Storage] = []
        for name in self._run_with_retry(partial(list_experiments, self._redis, self._namespace)):
            if name != f"{self._namespace}/{self._id}":
                sibling = RedisStorage(self._redis, name)
                sibling.retry_forever = self.retry_forever
                siblings.append(sibling)
        return siblings

    def _run_migration_step(self, experiment: ExperimentRecord) -> None:
        migrated_text = experiment.replace(format=STORAGE_FORMAT).to_json()
        self._run_script("run_migration_step", experiment.version, MIGRATION_PAGE_SIZE, migrated_text)

    def delete(self) -> None:
        self._is_format_verified = False
        # The state is deleted first: without it, no worker can create a key.
        self._run_command(self._redis.unlink, self._prefix + "state")
        listed_keys = self._run_command(self._redis.smembers, self._prefix + "keys")
        # Workers write that set, and the operator may delete any key, so keys of other experiments are ignored.
        dynamic_keys = [key for key in listed_keys if key.startswith(self._prefix.encode())]
        self._run_command(self._redis.unlink, *dynamic_keys, *(self._prefix + key for key in _FIXED_KEYS))
        for name in self.list_children():
            with self.open_child(name) as child:
                child.delete()
        self._run_command(self._redis.srem, self._registry_key, self._id)

    def close(self) -> None:
        self._redis.close()
