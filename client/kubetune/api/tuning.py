"""`kubetune.tune`: run an experiment on this machine from Python."""

# pandas and the worker are imported only for type checking, and `inspect.signature` must still work.
from __future__ import annotations

import secrets
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeIs

from pydantic.alias_generators import to_camel

from kubetune.api.cleanup import create_private_directory, defer_sigterm
from kubetune.api.experiments import apply_overrides, derive_experiment_name, resolve_experiment
from kubetune.api.result import Result
from kubetune.api.samplers import require_sampler
from kubetune.api.shipping import ship_function, ship_sampler
from kubetune.api.space import Space, encode_params, encode_space
from kubetune.console.progress import ProgressDisplay
from kubetune.console.report import print_report
from kubetune.local.options import RunOptions
from kubetune.local.runner import raise_if_failed, run_locally
from kubetune_core.errors import InputError, KubetuneError
from kubetune_core.spec import Experiment
from kubetune_core.spec.experiment import Metadata
from kubetune_core.spec.learner import Direction
from kubetune_core.spec.search import Algorithm

if TYPE_CHECKING:
    import pandas as pd

    from kubetune_worker.learners.objective import Trial
    from kubetune_worker.samplers.base import Sampler

type Objective = Callable[[Trial], float | list[float]]
type Section = Mapping[str, Any]

_FRAME_FILE = "frame.parquet"


def tune(
    source: pd.DataFrame | Objective | Experiment | str | Path,
    *,
    target: str | int | None = None,
    space: Space | None = None,
    estimator: str | type | None = None,
    params: Section | None = None,
    metric: str | None = None,
    direction: Direction | None = None,
    algorithm: Algorithm | None = None,
    sampler: Sampler | type[Sampler] | str | None = None,
    budget: int | tuple[int, int] | None = None,
    time: float | str | timedelta | None = None,
    trials: int | None = None,
    workers: int | None = None,
    seed: int | None = None,
    data: Section | None = None,
    validation: Section | None = None,
    learner: Section | None = None,
    search: Section | None = None,
    stop: Section | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    force_resume: bool = False,
    store: str | None = None,
    progress: bool = True,
) -> Result:
    """Run a search on this machine. A KeyboardInterrupt stops it, and the best result so far is returned.

    Args:
        source: A DataFrame, a function that takes a `Trial`, an experiment or its file, or the path of a table.
        target: The column to predict.
        space: By name, a `Float`, `Int`, `Choice` or list. Required for a function.
        estimator: A scikit-learn class or its import path, in place of XGBoost.
        params: Parameters that are the same in every trial.
        metric: What to optimise, such as "auc".
        direction: For a function: whether lower or higher scores are better. Default: "minimize".
        algorithm: The search method.
        sampler: A `Sampler`, or its import path MODULE:NAME, which replaces the sampler of `algorithm`.
        budget: The maximum rounds or epochs for one trial, or the minimum and the maximum.
        time: The search's total time: seconds, or text such as "5m".
        trials: The total number of configurations.
        workers: The process count. Default: 1 for a function, and otherwise what cores and memory allow.
        seed: Fixes the splits and the proposals.
        data, validation, learner, search, stop: Any other fields of these sections of the experiment file.
        out: The run directory. One that holds this experiment is resumed or extended.
            Default: runs/NAME for an experiment, and otherwise a new directory under runs/.
        overwrite: Delete the results that `out` holds, and start again.
        force_resume: Resume the run in `out` although the code or a library has changed.
        store: A Redis URL, for workers on other hosts to join.
        progress: Whether to print the progress and the report.
    """
    min_budget, max_budget = budget if isinstance(budget, tuple) else (None, budget)
    sections = {"data": data, "validation": validation, "learner": learner, "search": search, "stop": stop}
    overrides = _flatten_sections(sections)
    shortcuts = {
        "data.target": None if target is None else str(target),
        "space": None if space is None else encode_space(space),
        "learner.type": None if estimator is None else "sklearn",
        "learner.estimator": _get_estimator_path(estimator),
        "learner.params": None if params is None else encode_params(params),
        "learner.direction": direction,
        "metric": metric,
        "search.algorithm": algorithm,
        "search.budget.min": min_budget,
        "search.budget.max": max_budget,
        "stop.time": time.total_seconds() if isinstance(time, timedelta) else time,
        "stop.trials": trials,
        "workers.count": workers,
        "seed": seed,
    }
    overrides |= {path: value for path, value in shortcuts.items() if value is not None}
    with ExitStack() as stack:
        stack.enter_context(defer_sigterm())
        private_directory = stack.enter_context(create_private_directory())
        try:
            if sampler is not None:
                overrides["search.sampler"] = _get_sampler_path(sampler, private_directory)
            experiment, base_dir = _build_experiment(source, overrides, private_directory)
        except OSError as error:
            raise KubetuneError(
                f"cannot write the workers' input to the temporary directory {private_directory.parent}: "
                f"{error}; free some space, or set TMPDIR"
            ) from None
        run_directory = Path(out) if out else _choose_run_directory(source, experiment.metadata.name)
        import_paths: tuple[str, ...] = ()
        if "search.sampler" in overrides:
            # The workers import the sampler as this process would.
            import_paths = (str(private_directory), *(str(Path(path).absolute()) for path in sys.path))
        options = RunOptions(
            server_url=store, overwrite=overwrite, force_resume=force_resume, import_paths=import_paths
        )
        on_progress = stack.enter_context(ProgressDisplay()).update if progress else None
        summary = run_locally(experiment, base_dir, run_directory, options, on_progress)
    raise_if_failed(summary)
    if progress:
        print_report(summary, run_directory, with_data=False)
    return Result(run_directory, summary, trust=True)


def _flatten_sections(sections: Mapping[str, Section | None]) -> dict[str, Any]:
    """Return the sections' fields as overrides, keyed by their paths in the spec."""
    overrides = {
        f"{name}.{to_camel(key) if '_' in key else key}": value
        for name, section in sections.items()
        for key, value in (section or {}).items()
    }
    if isinstance(fixed_params := overrides.get("learner.params"), Mapping):
        overrides["learner.params"] = encode_params(fixed_params)
    if isinstance(budget := overrides.get("search.budget"), Mapping):
        # A copy, since the `budget` argument is written into it.
        overrides["search.budget"] = dict(budget)
    return overrides


def _get_estimator_path(estimator: object) -> str | None:
    if estimator is None or isinstance(estimator, str):
        return estimator
    if not isinstance(estimator, type) or estimator.__module__ == "__main__":
        raise InputError(
            "estimator: expected a class that workers can import, or its import path, with its settings in "
            "params. For an estimator object or a class of this script, use kubetune.SearchCV"
        )
    # The public path, such as sklearn.svm.SVC, is more stable than the private module that defines the class.
    return f"{estimator.__module__.partition('._')[0]}.{estimator.__qualname__}"


def _get_sampler_path(sampler: object, private_directory: Path) -> str:
    if isinstance(sampler, str):
        return sampler
    require_sampler(sampler)
    return ship_sampler(sampler, private_directory)


def _build_experiment(
    source: object, overrides: dict[str, Any], private_directory: Path
) -> tuple[Experiment, Path]:
    """Return the experiment and the directory that its relative paths refer to."""
    if isinstance(source, str | Path):
        return resolve_experiment(str(source), overrides)
    if isinstance(source, Experiment):
        spec = apply_overrides(source.spec.model_dump(), overrides)
        return Experiment(metadata=source.metadata, spec=spec), Path.cwd()
    if _is_data_frame(source):
        from kubetune.api.frames import write_frame

        write_frame(source, private_directory / _FRAME_FILE)
        name, source_fields = "frame", {"data.source": _FRAME_FILE}
    elif callable(source):
        name = derive_experiment_name(getattr(source, "__name__", "function"))
        function_path = ship_function(source, private_directory)
        source_fields = {"learner.type": "function", "learner.function": function_path}
    else:
        raise InputError(
            "expected a DataFrame, a function, an Experiment or the path of a file, "
            f"got {type(source).__name__}"
        )
    # Relative paths will refer to the private directory, so the caller's paths must be absolute.
    for path in overrides.keys() & {"data.source", "validation.holdoutSource"}:
        overrides[path] = _make_absolute(overrides[path])
    if earlier_runs := overrides.get("search.transferFrom"):
        overrides["search.transferFrom"] = [_make_absolute(location) for location in earlier_runs]
    spec = apply_overrides({}, overrides | source_fields)
    return Experiment(metadata=Metadata(name=name), spec=spec), private_directory


def _is_data_frame(value: object) -> TypeIs[pd.DataFrame]:
    """Test the type without importing pandas. A caller that has a DataFrame has imported it."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def _make_absolute(location: object) -> str:
    return str(location if "://" in str(location) else Path(str(location)).absolute())


def _choose_run_directory(source: object, name: str) -> Path:
    """Return runs/NAME for an experiment, which resumes by its name, and a new directory for any other source."""
    is_experiment_file = isinstance(source, str | Path) and Path(source).suffix.lower() in (".yaml", ".yml")
    if is_experiment_file or isinstance(source, Experiment):
        return Path("runs", name)
    return Path("runs", f"{name}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")
