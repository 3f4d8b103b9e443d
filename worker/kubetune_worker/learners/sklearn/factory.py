"""Import the spec's estimator, validate its parameters before the search, and create instances of it."""

import inspect
import warnings
from difflib import get_close_matches
from itertools import product
from typing import Any

from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils.validation import has_fit_parameter

from kubetune_core.errors import InputError, format_suggestion
from kubetune_core.records import Params
from kubetune_core.spec.space import Parameter
from kubetune_worker.data.dataset import Dataset
from kubetune_worker.learners.base import LearnerConfig
from kubetune_worker.learners.sklearn.aliases import (
    get_aliases,
    get_components,
    get_lightgbm_aliases,
    has_base_class,
    join_path,
    resolve_constructor_aliases,
)
from kubetune_worker.learners.sklearn.class_labels import encode_class_parameter, find_class_parameters
from kubetune_worker.learners.sklearn.dependencies import (
    find_unmet_dependency,
    find_unused_xgboost_params,
    get_implied_params,
)
from kubetune_worker.learners.sklearn.families import get_family
from kubetune_worker.learners.sklearn.losses import (
    check_loss,
    get_loss_params,
    list_loss_variants,
    select_loss_metric,
)
from kubetune_worker.learners.user_code import get_code_directory, import_object
from kubetune_worker.search_space.space import Dimension, generate_extreme_params


class EstimatorFactory:
    def __init__(self, config: LearnerConfig, dataset: Dataset) -> None:
        self._spec = spec = config.spec
        module_name, _, self.name = str(spec.learner.estimator).rpartition(".")
        constructor, module_files = import_object(
            module_name, self.name, get_code_directory(config), "estimator"
        )
        # An installed library is not the user's code, and may be upgraded during a run.
        self.source_files = [path for path in module_files if "site-packages" not in path.parts]
        # A plan of version 0.1.0 passed parameters on as written, and its scores must stay comparable.
        self._resolves_params = config.normalize_units
        try:
            self.template = constructor()
            if self._resolves_params:
                self.template = resolve_constructor_aliases(self.template)
            self._defaults: Params = self.template.get_params()
        except (TypeError, AttributeError) as error:
            raise InputError(
                f"spec.learner.estimator: {self.name}() gives no estimator: {error}. "
                "For one that needs arguments, name a function of yours that creates it"
            ) from None
        self.family = get_family(self.template)
        self._thread_count = config.thread_count
        self._components = get_components(self.template)
        self._aliases = {
            join_path(path, alias): join_path(path, name)
            for path, component in self._components.items()
            for alias, name in get_aliases(component).items()
            if self._resolves_params
        }
        self._classes = dataset.schema.classes
        self._class_parameters = (
            find_class_parameters(self._components) if self._classes and self._resolves_params else []
        )
        self._fixed_params = self._resolve_aliases(spec.learner.fixed_params)
        self._check_task(dataset)
        self._check_duplicates()
        # These take a fraction but not a count, so the 1 that kubectl makes of 1.0 must be a fraction.
        self._fraction_names: set[str] = set()
        for path, params in generate_extreme_params(spec):
            for name, value in params.items():
                if path == "spec.learner.params":
                    self._check_value(f"{path}.{name}", name, value)
                elif name not in spec.learner.params:
                    self._check_value(path, name, value)
        for name in self._class_parameters:
            if name not in self._fixed_params and name not in (spec.space or {}):
                self._encode_classes(f"spec.learner.estimator: {name}", name, self._defaults[name])
        self.default_space = self._build_default_space()
        if not spec.space and not self.default_space:
            raise InputError(
                f"spec.space: is required, since there is no default left to tune for {self.name}; "
                f"{format_suggestion('', self._defaults)}"
            )
        self.budget_parameter = self._find_budget_parameter()
        if self._resolves_params:
            self._check_effects()
        self.default_metric = self._select_default_metric()

    def _select_default_metric(self) -> str | None:
        if self._classes:
            lacks_probabilities = len(self._classes) > 2 and not hasattr(self.template, "predict_proba")
            return "accuracy" if lacks_probabilities else None
        if not self._resolves_params:
            return None
        variants = list_loss_variants(self.template, self._get_candidate_values(self._spec.space or {}))
        for variant in variants:
            check_loss(variant)
        return None if self._spec.metric else select_loss_metric(variants)

    def _resolve_name(self, name: str) -> str:
        return self._aliases.get(name, name)

    def _resolve_aliases(self, params: Params) -> Params:
        return {self._resolve_name(name): value for name, value in params.items()}

    def _check_duplicates(self) -> None:
        paths: dict[str, str] = {}
        for section, names in (
            ("learner.params", self._spec.learner.params),
            ("space", self._spec.space or {}),
        ):
            for name in names:
                path = f"spec.{section}.{name}"
                if (other_path := paths.setdefault(self._resolve_name(name), path)) != path:
                    raise InputError(f"{path}: is the same parameter as {other_path}; keep one")

    def _build_default_space(self) -> dict[str, Parameter]:
        reserved_names = {*self._fixed_params, self._resolve_name(self._spec.learner.budget_parameter or "")}
        space = {
            name: parameter
            for name, parameter in self.family.space.items()
            if name in self._defaults and name not in reserved_names
        }
        candidates = self._get_candidate_values(space)
        return {
            name: parameter
            for name, parameter in space.items()
            if not find_unmet_dependency(self.template, name, candidates)
        }

    def _get_candidate_values(self, space: dict[str, Parameter]) -> dict[str, list[Any]]:
        """Return for each parameter its choices, the ends of its range, or its single value."""
        constants = self._resolve_aliases(self.family.settings) | self._fixed_params
        candidates = {name: [value] for name, value in (self._defaults | constants).items()}
        tuned: dict[str, list[Any]] = {}
        for name, parameter in space.items():
            dimension = Dimension(name, parameter)
            tuned[self._resolve_name(name)] = dimension.choices or [dimension.decode(0), dimension.decode(1)]
        for name, values in tuned.items():
            for value in values:
                for implied_name, implied_value in get_implied_params(
                    self._components, constants | {name: value}
                ).items():
                    if implied_name not in constants:
                        candidates[implied_name] = [implied_value]
        return candidates | tuned

    def _check_effects(self) -> None:
        """Refuse a tuned parameter that the estimator ignores in every configuration."""
        space = self._spec.space or {}
        candidates = self._get_candidate_values(space)
        for name in space:
            canonical_name = self._resolve_name(name)
            component_path, _, short_name = canonical_name.rpartition("__")
            component = self._components[component_path]
            if condition := find_unmet_dependency(component, canonical_name, candidates):
                raise InputError(
                    f"spec.space.{name}: has no effect unless {condition}; "
                    "change learner.params, or remove it from the space"
                )
            if has_base_class(component, "XGBModel") and not self._is_used_by_xgboost(
                component_path, short_name, candidates
            ):
                raise InputError(
                    f"spec.space.{name}: XGBoost does not use it with this booster and objective; "
                    "change learner.params, or remove it from the space"
                )

    def _is_used_by_xgboost(self, component_path: str, name: str, candidates: dict[str, list[Any]]) -> bool:
        prefix = join_path(component_path, "")
        component_candidates = {
            path.removeprefix(prefix): values
            for path, values in candidates.items()
            if path.startswith(prefix)
        }
        params = {short_name: values[-1] for short_name, values in component_candidates.items()}
        for booster, objective in product(component_candidates["booster"], component_candidates["objective"]):
            component = clone(self._components[component_path])
            component.set_params(**params | {"booster": booster, "objective": objective})
            if name not in find_unused_xgboost_params(component, len(self._classes)):
                return True
        return False

    def _encode_classes(self, path: str, name: str, value: Any) -> Any:
        try:
            return encode_class_parameter(name, value, self._classes)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def _check_task(self, dataset: Dataset) -> None:
        task = dataset.schema.task
        if not (is_regressor if task == "regression" else is_classifier)(self.template):
            expected_type = "regressor" if task == "regression" else "classifier"
            raise InputError(
                f"spec.learner.estimator: the task is {task}, and {self.name} is no {expected_type}; "
                "name another estimator, or set data.task"
            )
        if dataset.weights is not None and not has_fit_parameter(self.template, "sample_weight"):
            raise InputError(f"spec.data.weight: {self.name} takes no sample weights")

    def _find_budget_parameter(self) -> str | None:
        budget_name = self._spec.learner.budget_parameter and self._resolve_name(
            self._spec.learner.budget_parameter
        )
        used_names = {*self._fixed_params, *map(self._resolve_name, self._spec.space or ())}
        if budget_name is None:
            return None if self.family.budget_parameter in used_names else self.family.budget_parameter
        path = "spec.learner.budgetParameter"
        self._check_name(path, budget_name)
        if budget_name in used_names:
            raise InputError(
                f"{path}: the budget sets {budget_name}, so leave it out of the space and the params"
            )
        if budget_name != self.family.budget_parameter and not self._spec.search.budget.max:
            raise InputError(f"{path}: give the range of {budget_name} in search.budget")
        return budget_name

    def _check_name(self, path: str, name: str) -> None:
        if name in self._defaults or name in self._aliases:
            return
        component = self._components.get(name.rpartition("__")[0])
        if self._resolves_params and has_base_class(component, "LGBMModel"):
            hint = format_suggestion(name.rpartition("__")[2], get_lightgbm_aliases())
            raise InputError(f"{path}: LightGBM has no such parameter; {hint}")
        # Wrappers such as XGBoost's forward unknown arguments, so only a near match is certainly a typo.
        accepts_any_name = component is not None and inspect.getfullargspec(type(component)).varkw
        if not accepts_any_name or get_close_matches(name, self._defaults, cutoff=0.85):
            raise InputError(
                f"{path}: {self.name} has no such parameter; {format_suggestion(name, self._defaults)}"
            )

    def _get_validation_error(self, name: str, value: object) -> str | None:
        """Return the message of scikit-learn's own validation, if it refuses `value` for this parameter."""
        component_path, _, short_name = name.rpartition("__")
        estimator = clone(self._defaults[component_path] if component_path else self.template).set_params(
            **{short_name: value}
        )
        try:
            if hasattr(estimator, "_parameter_constraints"):
                with warnings.catch_warnings(action="ignore"):
                    estimator._validate_params()
        except ValueError as error:
            return str(error) if repr(short_name) in str(error) else None
        return None

    def _check_value(self, path: str, name: str, value: object) -> None:
        self._check_name(path, name)
        if name in self._class_parameters:
            if validation_error := self._get_validation_error(name, self._encode_classes(path, name, value)):
                raise InputError(f"{path}: {validation_error}")
            return
        validation_error = self._get_validation_error(name, value)
        if type(value) is int and value in (0, 1) and not self._get_validation_error(name, float(value)):
            if validation_error:
                self._fraction_names.add(name)
                return
            if (
                self._has_untyped_zero_or_one(name)
                and not self._get_validation_error(name, 2)
                and self._get_validation_error(name, 2.0)
            ):
                raise InputError(
                    f"{path}: {value} is a count here and {value}.0 a fraction, and kubectl turns {value}.0 into "
                    f"{value}; write {{float: {value}}} or {{int: {value}}}"
                )
        if validation_error:
            raise InputError(f"{path}: {validation_error}")

    def _has_untyped_zero_or_one(self, name: str) -> bool:
        tuned = (self._spec.space or {}).get(name)
        spec_values = (tuned.values or []) if tuned else [self._spec.learner.params[name]]
        return any(type(value) is int and value in (0, 1) for value in spec_values)

    def get_default_params(self, feature_count: int) -> Params:
        """Return the estimator's defaults, with rules such as "sqrt" as numbers where the space has a range."""
        default_params = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in self._defaults.items()
            if isinstance(value, int | float | str | tuple | None)
        }
        space = self._spec.space or self.default_space
        for name, rule, number in (
            ("gamma", "scale", 1 / feature_count),
            ("max_features", "sqrt", feature_count**-0.5),
        ):
            if default_params.get(name) == rule and name in space and space[name].type == "float":
                default_params[name] = number
        default_params |= {
            name: default_params[self._resolve_name(name)]
            for name in space
            if self._resolve_name(name) in default_params
        }
        return default_params | self.family.default_params

    def make_estimator(self, params: Params | None, seed: int, budget: int | None = None) -> Any:
        """Create an unfitted estimator. If `params` is None, it has its library's defaults."""
        estimator_params: Params = {
            name: seed
            for name, value in self._defaults.items()
            if name.rpartition("__")[2] == "random_state" and value is None
        }
        if self.family.uses_threads and "n_jobs" in self._defaults:
            estimator_params["n_jobs"] = self._thread_count
        if params is not None:
            estimator_params |= (
                self._resolve_aliases(self.family.settings)
                | self._fixed_params
                | self._resolve_aliases(params)
            )
            if self._resolves_params:
                estimator_params = get_implied_params(self._components, estimator_params) | estimator_params
            estimator_params |= {
                name: float(estimator_params[name])
                for name in self._fraction_names
                if type(estimator_params.get(name)) is int
            }
        for name in self._class_parameters:
            estimator_params[name] = encode_class_parameter(
                name, estimator_params.get(name, self._defaults[name]), self._classes
            )
        if self.budget_parameter and budget:
            estimator_params[self.budget_parameter] = budget
        return clone(self.template).set_params(**estimator_params)

    def make_baseline(self, best_params: Params, seed: int) -> Any:
        """Create an estimator with its library's defaults, but with the loss of the best configuration."""
        loss_params = {} if self._classes else get_loss_params(self.make_estimator(best_params, seed))
        return self.make_estimator(None, seed).set_params(**loss_params)

    def enable_warm_start(self, estimator: Any, completed_budget: int, budget: int) -> bool:
        """Configure a fitted estimator to continue to `budget`. Returns False if it cannot."""
        name = self.budget_parameter
        if "warm_start" not in self._defaults or name not in ("n_estimators", "max_iter"):
            return False
        # Ensembles count their total members. Solvers count the iterations of one call.
        is_cumulative = name == "n_estimators" or hasattr(estimator, "staged_predict")
        estimator.set_params(
            warm_start=True, **{name: budget if is_cumulative else budget - completed_budget}
        )
        return True
