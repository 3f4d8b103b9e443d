"""Optuna and FLAML, running on kubetune's own matrices, training calls and NumPy metrics.

Each takes a `Problem` and a seed, and runs until it is interrupted.
"""

import itertools
import logging
import time
from statistics import fmean

import flaml.default
import optuna
import pandas as pd
from flaml import tune

from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.learners.base import EvaluationRequest
from kubetune_worker.learners.xgboost.params import DEFAULT_PARAMS
from kubetune_worker.search_space.space import SearchSpace

STAGES = (9, 27, 81, 243, 729, 2187)
_EARLY_STOPPING_ROUNDS = 50
_ALIASES = {"learning_rate": "eta", "reg_alpha": "alpha", "reg_lambda": "lambda"}

optuna.logging.set_verbosity(optuna.logging.ERROR)
logging.getLogger("flaml").setLevel(logging.ERROR)


class Problem:
    def __init__(self, learner, dataset, space):
        self.learner, self.dataset, self.space = learner, dataset, space
        self.start_time = time.process_time()
        # The CPU seconds, parameters and rounds of each new incumbent.
        self.incumbents = []
        self.first_stage_count = self.trial_count = 0
        self._best_loss = float("inf")

    def generate_losses(self, params, seed, rounds):
        """Yield each of the round counts in `rounds` with its cross-validation loss, training incrementally."""
        trainer, timer = self.learner.create_trainer(params, seed), ActivityTimer(time.monotonic)
        self.trial_count += 1
        for round_count in rounds:
            loss = self.learner.to_loss(
                fmean(trainer.evaluate(EvaluationRequest(round_count, 1.0, None, lambda: None, timer)).folds)
            )
            self.first_stage_count += round_count == STAGES[0]
            yield round_count, loss

    def record_result(self, loss, params, rounds):
        if loss < self._best_loss:
            self._best_loss = loss
            self.incumbents.append((time.process_time() - self.start_time, params, rounds))

    def project_params(self, params):
        return {
            dimension.name: dimension.find_nearest_value((DEFAULT_PARAMS | params)[dimension.name])
            for dimension in SearchSpace(self.space).dimensions
        }


def _suggest_params(trial, space):
    return {
        name: trial.suggest_int(name, int(parameter.low), int(parameter.high), log=parameter.log)
        if parameter.type == "int"
        else trial.suggest_float(name, parameter.low, parameter.high, log=parameter.log)
        for name, parameter in space.items()
    }


def _run_optuna(problem, seed, rounds, sample_randomly):
    def objective(trial):
        params, best, best_rounds = _suggest_params(trial, problem.space), float("inf"), 0
        for round_count, loss in problem.generate_losses(params, seed, rounds):
            if loss < best:
                best, best_rounds = loss, round_count
            if round_count in STAGES:
                problem.record_result(best, params, best_rounds)
            if rounds is not STAGES and round_count - best_rounds >= _EARLY_STOPPING_ROUNDS:
                break
            trial.report(loss, round_count)
            if trial.should_prune():
                raise optuna.TrialPruned
        problem.record_result(best, params, best_rounds)
        return best

    sampler = (
        optuna.samplers.RandomSampler(seed) if sample_randomly else optuna.samplers.TPESampler(seed=seed)
    )
    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=STAGES[0], reduction_factor=3)
    study = optuna.create_study(sampler=sampler, pruner=pruner)
    if not sample_randomly:
        study.enqueue_trial(problem.project_params({}))
    study.optimize(objective)


def run_optuna_by_stage(problem, seed, sample_randomly=False):
    _run_optuna(problem, seed, STAGES, sample_randomly)


def run_optuna_by_round(problem, seed, sample_randomly=False):
    _run_optuna(problem, seed, range(1, STAGES[-1] + 1), sample_randomly)


def run_flaml_blend_search(problem, seed):
    def objective(config):
        params = {name: config[name] for name in problem.space}
        [(rounds, loss)] = problem.generate_losses(params, seed, [config["n_estimators"]])
        problem.record_result(loss, params, rounds)
        return {"loss": loss}

    def make_domain(parameter):
        if parameter.type == "int":
            return (tune.lograndint if parameter.log else tune.randint)(
                int(parameter.low), int(parameter.high) + 1
            )
        return (tune.loguniform if parameter.log else tune.uniform)(parameter.low, parameter.high)

    dataset = problem.dataset
    table, target = pd.DataFrame(dataset.features[dataset.train]), pd.Series(dataset.target[dataset.train])
    initial_points = []
    for suggestion in flaml.default.suggest_config(dataset.schema.task, table, target, "xgb_limitdepth"):
        suggested_params = {
            _ALIASES.get(name, name): value for name, value in suggestion["hyperparameters"].items()
        }
        rounds = min(max(suggested_params.get("n_estimators", 100), STAGES[0]), STAGES[-1])
        initial_points.append(problem.project_params(suggested_params) | {"n_estimators": rounds})
    space = {name: make_domain(parameter) for name, parameter in problem.space.items()}
    for attempt in itertools.count():
        searcher = flaml.BlendSearch(
            metric="loss",
            mode="min",
            space=space | {"n_estimators": tune.lograndint(STAGES[0], STAGES[-1] + 1)},
            low_cost_partial_config={"n_estimators": STAGES[0]},
            points_to_evaluate=initial_points,
            seed=seed + 1000 * attempt,
        )
        tune.run(
            objective,
            search_alg=searcher,
            metric="loss",
            mode="min",
            num_samples=-1,
            verbose=0,
            use_ray=False,
        )
