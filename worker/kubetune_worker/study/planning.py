"""Derive what a `Study` needs from a loaded learner: the plan, and the facts that strategies use."""

import psutil

from kubetune_core.spec import Spec, parse_spec
from kubetune_core.state.experiment import Plan
from kubetune_worker.history.learner_info import LearnerInfo
from kubetune_worker.learners.base import Learner
from kubetune_worker.study.algorithms import find_algorithm


def create_plan(spec: Spec, learner: Learner) -> Plan:
    resolved_spec = _fill_defaults(spec, learner)
    scheduler_class = find_algorithm(resolved_spec, learner.is_boosting).scheduler_class
    return Plan(
        spec=resolved_spec,
        stages=scheduler_class.build_stages(resolved_spec, learner.get_stage),
        fingerprint=learner.fingerprint,
        identity=learner.identity,
        data=learner.profile,
        worker_bytes=psutil.Process().memory_info().rss + learner.subprocess_memory_bytes,
        normalize_units=True,
    )


def describe_learner(learner: Learner) -> LearnerInfo:
    return LearnerInfo(
        direction=learner.direction,
        default_params=learner.default_params,
        parameter_aliases=learner.parameter_aliases,
        range_factors=learner.range_factors,
        is_boosting=learner.is_boosting,
        supports_pruning=learner.supports_pruning,
        prior_fold_noise=learner.prior_fold_noise,
        profile=learner.profile,
        dataset=learner.dataset,
    )


def _fill_defaults(spec: Spec, learner: Learner) -> Spec:
    fields, search = spec.model_dump(), spec.search
    fields["metric"] = learner.metric_name
    fields["learner"]["direction"] = learner.direction
    fields["learner"]["budgetParameter"] = learner.budget_parameter
    fields["space"] = spec.space or learner.default_space
    if learner.default_budget:
        default_min, default_max = learner.default_budget
        max_budget = search.budget.max or max(default_max, search.budget.min or 0)
        min_budget = search.budget.min or min(default_min, max_budget)
        fields["search"]["budget"] |= {"min": min_budget, "max": max_budget}
    # A preset is stored as its levels, since an upgrade might change its meaning.
    fields["search"] |= {"levels": search.resolved_levels, "levelPreset": None}
    if search.prune is None:
        fields["search"]["prune"] = search.algorithm == "auto"
    if search.algorithm == "adbo" and search.adbo.start_points is None:
        fields["search"]["adbo"]["startPoints"] = max(10, 4 * len(fields["space"]))
    return parse_spec(fields)
