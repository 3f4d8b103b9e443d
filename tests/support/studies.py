"""Simulate workers on `Study` with a fake clock: no learner, no thread and no sleep."""

from functools import partial
from itertools import count
from pathlib import Path

from kubetune_core.experiment.summary import read_summary
from kubetune_core.storage.sqlite import SqliteStorage
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.study.planning import create_plan, describe_learner
from kubetune_worker.study.session import WorkerSession
from kubetune_worker.study.study import Study
from kubetune_worker.study.trial import StageResult
from tests.support.runs import create_experiment, make_fake_learner


class FakeClock:
    def __init__(self):
        self.now = 1000.0

    def __call__(self):
        return self.now


class Simulation:
    """One experiment in memory. Calling `run` again with another `stop` extends it."""

    def __init__(self, base_dir=Path(), learner=None, storage=None):
        """A `storage` of the caller's keeps the real clock."""
        self.clock = FakeClock()
        self.storage = storage or SqliteStorage.create_in_memory(clock=self.clock)
        self._sessions = []
        self._worker_numbers = count()
        self._base_dir = Path(base_dir)
        self._learner = learner or make_fake_learner(None)(None)

    def create_study(self, spec, sampler=None):
        experiment = create_experiment(self.storage, spec, self._base_dir)
        plan = experiment.plan or create_plan(experiment.spec, self._learner)
        self.storage.update_experiment(lambda record: record.replace(plan=plan))
        session = WorkerSession(
            self.storage, f"worker-{next(self._worker_numbers)}", ActivityTimer(self.clock)
        )
        self._sessions.append(session)
        return Study(session, plan, describe_learner(self._learner), base_dir=self._base_dir, sampler=sampler)

    def run(
        self, spec, objective, *, worker_count=1, compute_seconds=lambda params, stage: 0.001, sampler=None
    ):
        """`objective(params, stage)` returns a score, fold scores or a StageResult. Return the summary and the log."""
        studies = [self.create_study(spec, sampler) for _ in range(worker_count)]
        # By study, its trial and the time at which that trial's stage ends.
        running = {}
        while True:
            for study in studies:
                if study not in running and (trial := study.ask()):
                    running[study] = trial, self.clock.now + compute_seconds(trial.params, trial.stage_info)
            if not running or self.storage.get_experiment().state != "Running":
                break
            study = min(running, key=lambda study: running[study][1])
            trial, end_time = running.pop(study)
            self.advance_clock(end_time - self.clock.now)
            study.tell_result(trial, evaluate_objective(objective, trial))
            if not trial.is_finished:
                running[study] = trial, self.clock.now + compute_seconds(trial.params, trial.stage_info)
        while self._sessions:
            self._sessions.pop().close()
        return read_summary(self.storage), list(self.storage.iterate_evaluations())

    def advance_clock(self, seconds):
        """Advance by at most a second at a time, with the heartbeats that the workers' threads would send."""
        while seconds > 0:
            step = min(seconds, 1.0)
            seconds -= step
            self.clock.now += step
            for session in self._sessions:
                session.send_heartbeat()


def evaluate_objective(objective, trial):
    stage = trial.stage_info
    create_result = partial(StageResult, budget=stage.budget)
    try:
        scores = objective(trial.params, stage)
    except ArithmeticError as error:
        return create_result("failed", error=f"{type(error).__name__}: {error}")
    if isinstance(scores, StageResult):
        return scores
    return create_result(scores=[scores if isinstance(scores, list) else [scores]] * stage.seeds)


def create_study(spec, sampler=None, **options):
    return Simulation(**options).create_study(spec, sampler)


def simulate_search(spec, objective, *, base_dir=Path(), learner=None, storage=None, **options):
    return Simulation(base_dir, learner, storage).run(spec, objective, **options)
