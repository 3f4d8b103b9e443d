"""Parameter aliases of LightGBM and XGBoost.

Their scikit-learn wrappers pass unknown keyword arguments on to the library. If it receives one parameter under
two names, it uses one value and silently ignores the other.
"""

from functools import cache
from typing import Any

_XGBOOST_ALIASES = {
    "alpha": "reg_alpha",
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "min_split_loss": "gamma",
    "nthread": "n_jobs",
    "num_boost_round": "n_estimators",
    "seed": "random_state",
}


def has_base_class(estimator: Any, class_name: str) -> bool:
    """Test like `isinstance`, without importing an optional library."""
    return any(base.__name__ == class_name for base in type(estimator).__mro__)


@cache
def get_lightgbm_aliases() -> dict[str, str]:
    """Map every name that LightGBM accepts to the wrapper's name for that parameter, or else to the main name."""
    from lightgbm import LGBMModel
    from lightgbm.basic import _ConfigAliases

    wrapper_names = LGBMModel().get_params()
    aliases = {name: name for name in wrapper_names}
    for main_name, names in _ConfigAliases._get_all_param_aliases().items():
        canonical_name = next((name for name in names if name in wrapper_names), main_name)
        aliases |= dict.fromkeys(names, canonical_name)
    return aliases


def get_aliases(estimator: Any) -> dict[str, str]:
    if has_base_class(estimator, "LGBMModel"):
        return get_lightgbm_aliases()
    return _XGBOOST_ALIASES if has_base_class(estimator, "XGBModel") else {}


def resolve_constructor_aliases(estimator: Any) -> Any:
    """Rebuild each wrapper in `estimator` that was constructed with an alias, using the canonical name."""
    for path, component in get_components(estimator).items():
        aliases, params = get_aliases(component), component.get_params(deep=False)
        aliased_names = [name for name in params if aliases.get(name, name) != name]
        if not aliased_names:
            continue
        for name in aliased_names:
            params[aliases[name]] = params.pop(name)
        if not path:
            return type(component)(**params)
        estimator.set_params(**{path: type(component)(**params)})
    return estimator


def get_components(estimator: Any) -> dict[str, Any]:
    """Return the estimator under the path "", and its nested estimators under their `get_params` names."""
    nested = {
        path: value
        for path, value in estimator.get_params().items()
        if hasattr(value, "get_params") and not isinstance(value, type)
    }
    return {"": estimator} | nested


def join_path(component_path: str, name: str) -> str:
    return f"{component_path}__{name}" if component_path else name
