"""Select a configuration from the parties' (configuration, loss) pairs, by the surfaces of Zhou et al. (2023)."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from kubetune_core.records import Evaluation, Params
from kubetune_core.spec import Spec
from kubetune_core.spec.federation import Surface
from kubetune_core.spec.learner import get_loss_sign
from kubetune_core.state.federation import SurfaceMinimum
from kubetune_worker.learners.registry import get_plugin
from kubetune_worker.metrics.units import compute_magnitude
from kubetune_worker.search_space.learning_rate import get_learning_rate
from kubetune_worker.search_space.space import SearchSpace
from kubetune_worker.search_space.transform import Array, SearchSpaceTransform

_TREE_COUNT = 100
_RANDOM_CANDIDATE_COUNT = 10_000


def evaluate_surfaces(
    data_by_party: Sequence[tuple[Array, Array]], candidates: Array, seed: int
) -> dict[Surface, Array]:
    """Return each surface's loss at `candidates`. `data_by_party` holds each party's features and losses."""
    pooled_features = np.concatenate([features for features, _ in data_by_party])
    pooled_losses = np.concatenate([losses for _, losses in data_by_party])
    pooled_forest = _fit_forest(pooled_features, pooled_losses, seed)
    by_tree = np.array([tree.predict(candidates) for tree in pooled_forest.estimators_])
    by_party = np.array(
        [_fit_forest(features, losses, seed).predict(candidates) for features, losses in data_by_party]
    )
    return {
        "sgm": by_tree.mean(axis=0),
        "sgm+u": by_tree.mean(axis=0) + by_tree.std(axis=0),
        "mplm": by_party.max(axis=0),
        "aplm": by_party.mean(axis=0),
    }


def find_surface_minima(spec: Spec, pairs_by_party: Sequence[Sequence[Evaluation]]) -> list[SurfaceMinimum]:
    """Return the minimum of each surface.

    Args:
        spec: The spec of the plan, with its defaults filled in.
        pairs_by_party: Each party's pairs, best first.
    """
    space = SearchSpace(spec.space or {})
    transform = SearchSpaceTransform(space)
    losses_by_party = [np.array([pair.loss for pair in pairs]) for pairs in pairs_by_party]
    # A forest squares its targets, and does not split a node whose variance is below an absolute epsilon.
    magnitude = compute_magnitude(np.concatenate(losses_by_party))
    data_by_party = [
        (_compute_features(transform, [pair.params for pair in pairs]), losses / magnitude)
        for pairs, losses in zip(pairs_by_party, losses_by_party, strict=True)
    ]
    # The best quarter of each party's pairs.
    top_pairs = [pair for pairs in pairs_by_party for pair in pairs[: max(len(pairs) // 4, 1)]]
    # A forest is piecewise constant and `argmin` takes the first of a tie, so evaluated configurations come first.
    ranked_pairs = sorted(chain.from_iterable(pairs_by_party), key=lambda pair: pair.loss_or_infinity)
    candidates = [pair.params for pair in ranked_pairs]
    candidates += _sample_candidates(space, transform, top_pairs, spec.seed)

    losses_by_surface = evaluate_surfaces(data_by_party, _compute_features(transform, candidates), spec.seed)
    minimizers = [candidates[losses.argmin()] for losses in losses_by_surface.values()]
    budgets = _predict_budgets(spec, transform, top_pairs, minimizers)
    sign = get_loss_sign(spec.learner.direction)
    return [
        SurfaceMinimum(surface=surface, params=params, budget=budget, score=sign * losses.min() * magnitude)
        for (surface, losses), params, budget in zip(
            losses_by_surface.items(), minimizers, budgets, strict=True
        )
    ]


def _fit_forest(features: Array, targets: Array, seed: int) -> Any:
    return RandomForestRegressor(_TREE_COUNT, random_state=seed).fit(features, targets)


def _compute_features(transform: SearchSpaceTransform, configurations: Sequence[Params]) -> Array:
    return transform.compute_features(transform.encode_params(configurations))


def _sample_candidates(
    space: SearchSpace, transform: SearchSpaceTransform, top_pairs: Sequence[Evaluation], seed: int
) -> list[Params]:
    """Sample within the bounding box of `top_pairs`. Outside its data, a forest extrapolates a constant loss."""
    points = transform.encode_params(pair.params for pair in top_pairs)
    # NaN marks an inactive parameter.
    low = np.nan_to_num(np.fmin.reduce(points), nan=0)
    high = np.nan_to_num(np.fmax.reduce(points), nan=1)
    samples = np.random.default_rng(seed).uniform(low, high, (_RANDOM_CANDIDATE_COUNT, len(space)))
    return [space.decode(point) for point in samples.tolist()]


def _predict_budgets(
    spec: Spec, transform: SearchSpaceTransform, top_pairs: Sequence[Evaluation], configurations: list[Params]
) -> list[int | None]:
    """Return a budget for each configuration: predicted rounds for boosting, otherwise the largest budget."""
    if not get_plugin(spec).is_boosting:
        max_budget = max((pair.budget for pair in top_pairs if pair.budget), default=None)
        return [max_budget] * len(configurations)
    # The product of rounds and learning rate varies far less than the rounds do.
    log_products = np.log([(pair.budget or 1) * get_learning_rate(pair.params) for pair in top_pairs])
    forest = _fit_forest(
        _compute_features(transform, [pair.params for pair in top_pairs]), log_products, spec.seed
    )
    products = np.exp(forest.predict(_compute_features(transform, configurations)))
    round_counts = np.round(products / [get_learning_rate(params) for params in configurations])
    return [int(count) for count in np.clip(round_counts, spec.search.budget.min, spec.search.budget.max)]
