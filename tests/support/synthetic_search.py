"""Synthetic experiments, written directly to a storage without a worker or a learner."""

import io
import math
import random
import uuid
import zipfile

from kubetune_core.records import Evaluation, WorkerReport
from kubetune_core.spec import parse_spec
from kubetune_core.spec.base import unwrap_value
from kubetune_core.state.experiment import (
    ConvergenceCheck,
    DataProfile,
    ExperimentRecord,
    FinalResult,
    Plan,
    StageInfo,
)
from kubetune_core.state.states import ExperimentState, StopReason
from kubetune_core.storage.base import Lease
from kubetune_core.storage.sqlite import SqliteStorage

SPACE = {
    "eta": {"type": "float", "low": 0.0001, "high": 1, "log": True},
    "max_depth": {"type": "int", "low": 1, "high": 20},
    "subsample": {"type": "float", "low": 0.1, "high": 1},
    "grow_policy": {"type": "choice", "values": ["depthwise", "lossguide"]},
    "max_leaves": {"type": "int", "low": 8, "high": 512, "log": True, "when": {"grow_policy": ["lossguide"]}},
}
DATA_PROFILE = DataProfile(
    rows=5000, holdout_rows=1000, columns={"number": 7, "category": 2}, task="binary", target="y"
)
STAGES = (StageInfo(budget=9), StageInfo(budget=27), StageInfo(budget=81))

# Contains the syntax of a spreadsheet formula, HTML, Markdown, a Vega expression and a Jinja2 template.
MARKUP_TEXT = "=1+1 <img src=x onerror=\"alert(1)\"></script> **b** [l](x) :smile: $a$ a.b[0] {{ 'c' }} \\"


def create_run_storage(run_directory):
    run_directory.mkdir(parents=True)
    return SqliteStorage(run_directory / "run.db", create=True)


def compute_auc(params, stage):
    """Return a score that depends strongly on eta, weakly on max_depth, and on no other parameter."""
    eta_penalty = 0.01 * (math.log10(params["eta"]) + 1) ** 2
    depth_penalty = 1e-4 * (params["max_depth"] - 8) ** 2
    return 0.9 + 0.01 * stage - eta_penalty - depth_penalty


class SyntheticSearch:
    """Creates a pending experiment. The methods that advance it return `self`, for chaining.

    With `data_profile=None`, it has a function learner: the score is minimized, with no metric or holdout.
    """

    def __init__(
        self,
        storage,
        name="bank",
        *,
        space=SPACE,
        stages=STAGES,
        data_profile=DATA_PROFILE,
        compute_score=compute_auc,
        worker_count=2,
        **spec_fields,
    ):
        self.storage = storage
        self.rng = random.Random(name)
        self._stages = stages
        self._data_profile = data_profile
        self._compute_score = compute_score
        self._trial_counts = {f"worker-{index}": 0 for index in range(worker_count)}
        fields = {"space": space, "search": {"algorithm": "asha"}, "stop": {"time": "1h"}}
        if data_profile:
            fields |= {"data": {"source": "x"}, "metric": "auc", "learner": {"direction": "maximize"}}
        else:
            fields["learner"] = {"type": "function", "function": "m:f"}
        self.spec = parse_spec(fields | spec_fields)
        storage.compare_and_swap_experiment(
            ExperimentRecord(name=name, uid=uuid.uuid4().hex, spec=self.spec, base_dir=".")
        )

    def update_record(self, **fields):
        self.storage.update_experiment(lambda record: record.replace(**fields))
        return self

    def start(self):
        plan = Plan(
            spec=self.spec,
            stages=list(self._stages),
            fingerprint=str(self.spec.seed),
            data=self._data_profile,
        )
        self.update_record(state=ExperimentState.RUNNING, plan=plan)
        for worker_id in self._trial_counts:
            self._record_heartbeat(worker_id)
        return self

    def sample_params(self):
        """Return a random configuration, without its inactive conditional parameters."""
        params = {}
        for name, parameter in self.spec.space.items():
            if parameter.values:
                params[name] = unwrap_value(self.rng.choice(parameter.values))
                continue
            low, high, fraction = parameter.low, parameter.high, self.rng.random()
            value = low * (high / low) ** fraction if parameter.log else low + (high - low) * fraction
            params[name] = round(value) if parameter.type == "int" else value
        return {
            name: value
            for name, value in params.items()
            if all(params[parent] in values for parent, values in self.spec.space[name].when.items())
        }

    def run_trials(self, trial_count, error=None, first_stage=1):
        """Record trials, which fail if `error` is given. A third of a stage's trials reach the next stage."""
        for _ in range(trial_count):
            worker_id = self.rng.choice(list(self._trial_counts))
            self._trial_counts[worker_id] += 1
            lease = Lease(worker_id, uuid.uuid4().hex)
            trial = self.storage.claim_trial(lease, self._record_heartbeat(worker_id).version, 10**9).number
            params = self.sample_params()
            for stage in range(first_stage, len(self._stages) + 1):
                self.storage.append_evaluation(lease, self._evaluate(trial, stage, params, worker_id, error))
                if error or trial % 3**stage:
                    break
            self.storage.finish_trial(lease)
        return self

    def finish(self):
        """Mark the experiment as succeeded. With a data profile, also save a model and convergence checks."""
        incumbent = self.storage.get_statistics().incumbent
        final_result, checks = FinalResult(best_evaluation=incumbent), []
        if self._data_profile:
            final_result = FinalResult(
                best_evaluation=incumbent,
                model_artifact=self._write_model(),
                holdout=0.9312,
                holdout_interval=(0.921, 0.941),
                baseline=0.9,
                gain_interval=(0.02, 0.04),
                warnings=["The best eta is near the edge of its range."],
            )
            checks = [
                ConvergenceCheck(seconds=incumbent.at * step / 4, stage=1, bound=0.02 / step, threshold=0.004)
                for step in range(1, 5)
            ]
        for worker_id in self._trial_counts:
            self.storage.deregister_worker(worker_id)
        return self.update_record(
            state=ExperimentState.SUCCEEDED,
            stop_reason=StopReason.TIME_LIMIT,
            final_result=final_result,
            convergence=checks,
        )

    def fail(self, message):
        return self.update_record(
            state=ExperimentState.FAILED, stop_reason=StopReason.LEARNER_FAILED, message=message
        )

    def _record_heartbeat(self, worker_id):
        trial_count = self._trial_counts[worker_id]
        seconds = {"learner": 0.9 * trial_count, "surrogate": 0.06 * trial_count, "store": 0.04 * trial_count}
        report = WorkerReport(trial_count=trial_count, seconds=seconds)
        return self.storage.record_heartbeat(worker_id, report, 3600)

    def _evaluate(self, trial, stage, params, worker_id, error):
        if error:
            result = {"state": "failed", "error": error, "detail": f"in trial {trial}: {error}"}
        else:
            score = self._compute_score(params, stage)
            result = {"state": "complete", "score": score, "folds": [score - 0.001, score, score + 0.001]}
            result |= {"loss": -score, "holdout": score - 0.004} if self._data_profile else {"loss": score}
        return Evaluation(
            trial=trial,
            stage=stage,
            params=params,
            worker=worker_id,
            rung_key=str(stage),
            budget=self._stages[stage - 1].budget,
            seconds=0.1 * 3**stage,
            **result,
        )

    def _write_model(self):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr("model.json", f"the model of {self.storage.get_experiment().name}")
        self.storage.write_blob("model", buffer.getvalue())
        return "model"


def create_edge_case_search(storage):
    """Create a finished search with levels, failures, `MARKUP_TEXT` and choices of every JSON type.

    It has no metric, holdout, budget or model.
    """
    space = {
        MARKUP_TEXT: {
            "type": "choice",
            "values": [MARKUP_TEXT, None, "null", [64, 32], 1, {"float": 1}, True],
        },
        "layers": {"type": "choice", "values": ["few", "many"]},
        "score": {"type": "float", "low": -5, "high": 5},
        "width": {"type": "int", "low": 1, "high": 4, "when": {"layers": ["many"]}},
    }
    stages = [StageInfo(budget=None, data_fraction=0.2, seeds=2), StageInfo(budget=None, seeds=5)]
    search = SyntheticSearch(
        storage,
        "edge-cases",
        space=space,
        stages=stages,
        data_profile=None,
        compute_score=lambda params, _: params["score"] ** 2,
    )
    search.start().run_trials(60).run_trials(3, error=MARKUP_TEXT).run_trials(1, error="out of memory")
    return search.finish()


def create_extended_search(storage):
    """Create a running search whose saved model is that of trial 0, and whose incumbent is trial 1."""
    scores = iter([0.7, 0.8])
    search = SyntheticSearch(storage, "extended", stages=STAGES[:1], compute_score=lambda *_: next(scores))
    return search.start().run_trials(1).finish().update_record(stop_reason=None).start().run_trials(1)
