"""`Result` and `Model`: read a run directory from Python."""

# pandas is imported on first use, and `inspect.signature` must still work.
from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kubetune.console.formatting import format_number
from kubetune_core.artifacts.model_directory import MODEL_DIRECTORY, is_model_outdated
from kubetune_core.artifacts.run_directory import EVALUATION_COLUMNS
from kubetune_core.errors import InputError, KubetuneError
from kubetune_core.experiment.kinds import BestTrialSummary, get_experiment_kind
from kubetune_core.experiment.summary import Summary, read_model_summary
from kubetune_core.storage import DATABASE_FILE, open_storage

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import NDArray

# Marks a run of 0.1.0 on a data frame whose labels were strings. Later models store `label_type`.
_TEXT_LABELS_FILE = ".text-labels"

type Rows = pd.DataFrame | str | Path


class Model:
    """The refitted best trial, with its preprocessing. It takes rows with the columns that it was trained on."""

    def __init__(self, folder: Path, trust: Collection[str] | bool = ()) -> None:
        from kubetune.api.labels import restore_labels
        from kubetune_worker.models.saved_model import SavedModel

        self._saved_model = SavedModel(folder / MODEL_DIRECTORY, trust)
        schema = self._saved_model.schema
        label_type = schema.label_type or ("string" if (folder / _TEXT_LABELS_FILE).exists() else None)
        self.classes: list[Any] = restore_labels(schema.classes, label_type)
        """The labels of a classifier. Of two, the second is the positive one."""
        self.native: Any = self._saved_model.native
        """The XGBoost booster or scikit-learn pipeline, which takes encoded features."""

    def predict(self, rows: Rows) -> NDArray[Any]:
        """Return a label or a number for each row."""
        import pandas as pd

        predictions = self._predict_table(rows)["prediction"]
        if not self.classes:
            return predictions.to_numpy()
        class_indices = pd.Index(self._saved_model.schema.classes).get_indexer(pd.Index(predictions))
        return pd.Series(self.classes).to_numpy()[class_indices]

    def predict_proba(self, rows: Rows) -> pd.DataFrame:
        """Return a column for each class, sorted by label: numerically if all labels are numbers."""
        from kubetune_worker.models.saved_model import argsort_labels

        if not self.classes:
            raise InputError("a regression model gives no probabilities; use predict")
        labels = self._saved_model.schema.classes
        order = argsort_labels(labels)
        probabilities = self._predict_table(rows)[[f"probability_{labels[index]}" for index in order]]
        probabilities = probabilities.set_axis([self.classes[index] for index in order], axis=1)
        return probabilities if isinstance(rows, str | Path) else probabilities.set_axis(rows.index)

    def _predict_table(self, rows: Rows) -> pd.DataFrame:
        import pandas as pd

        if not isinstance(rows, pd.DataFrame | str | Path):
            raise InputError(f"expected a DataFrame or the path of a table, got {type(rows).__name__}")
        return self._saved_model.predict_table(rows if isinstance(rows, pd.DataFrame) else str(rows))


class Result:
    """The outcome of a search, as it was when this object was created."""

    def __init__(self, folder: Path, summary: Summary, trust: Collection[str] | bool = ()) -> None:
        self.folder = folder.absolute()
        """The run directory. For a function or a command, its `model` holds the best trial's files."""
        self.summary = summary
        """The content of result.json."""
        self._trust = trust

    def __repr__(self) -> str:
        summary, best = self.summary, self.summary.best
        description = "no result"
        if best:
            holdout = "" if best.holdout is None else f", holdout {format_number(best.holdout)}"
            description = (
                f"{summary.metric or 'score'} {format_number(best.score)}{holdout} with {best.params}"
            )
        return f"<Result {summary.name}: {summary.state}, {summary.trials:,} trials, {description}>"

    @property
    def _best(self) -> BestTrialSummary:
        if self.summary.best is None:
            raise KubetuneError(
                f"{self.folder} holds no result: {self.summary.message or self.summary.state}"
            )
        return self.summary.best

    @property
    def best_params(self) -> dict[str, Any]:
        """The best trial's tuned parameters."""
        return dict(self._best.params)

    @property
    def best_budget(self) -> int | None:
        """The best trial's rounds, trees or epochs."""
        return self._best.budget

    @property
    def best_score(self) -> float:
        """The score by which the best trial was selected, which makes it optimistic."""
        assert self._best.score is not None
        return self._best.score

    @property
    def holdout_score(self) -> float | None:
        """The best trial's score on rows that the search did not use."""
        return self._best.holdout

    @cached_property
    def evaluations(self) -> pd.DataFrame:
        """A row for each evaluation, as in evaluations.csv, and `detail` with a failure's output."""
        import pandas as pd

        columns = [*EVALUATION_COLUMNS, "detail"]
        with open_storage(self.folder) as storage:
            record = storage.get_experiment()
            names = list(record.plan.spec.space or {}) if record.plan else []
            rows = [
                [*(getattr(evaluation, column) for column in columns), *map(evaluation.params.get, names)]
                for evaluation in get_experiment_kind(record.spec).iterate_evaluations(storage)
            ]
        param_columns = [f"param_{name}" if name in columns else name for name in names]
        return pd.DataFrame(rows, columns=columns + param_columns).astype({"score": float, "holdout": float})

    @cached_property
    def model(self) -> Model:
        """The model of `best_params`. It is loaded on first use, and kept from then on."""
        if not self.summary.display.can_predict:
            raise InputError(self._describe_missing_model())
        model = Model(self.folder, self._trust)
        # Check after loading, since another process may replace the files at any time.
        self._require_unchanged_run()
        return model

    def predict(self, rows: Rows) -> NDArray[Any]:
        """Return a label or a number for each row."""
        return self.model.predict(rows)

    def predict_proba(self, rows: Rows) -> pd.DataFrame:
        """Return the probability of each class for each row."""
        return self.model.predict_proba(rows)

    def _describe_missing_model(self) -> str:
        learner_type = self.summary.learner
        if self.summary.federation:
            return (
                f"learner {learner_type} is not trained jointly, so this federation's result is `best_params`"
            )
        return (
            f"kubetune cannot predict for a {learner_type}; "
            f"the files that the best trial wrote are in {self.folder / MODEL_DIRECTORY}"
        )

    def _require_unchanged_run(self) -> None:
        """Raise KubetuneError unless the saved model is that of this result's best trial."""
        if not (self.folder / DATABASE_FILE).exists():
            return
        with open_storage(self.folder) as storage:
            is_unchanged = (
                storage.find_experiment() is not None
                and _get_model_key(read_model_summary(storage)) == _get_model_key(self.summary)
                and not is_model_outdated(storage, self.folder)
            )
        if not is_unchanged:
            raise KubetuneError(
                f"{self.folder} was extended or overwritten, and its saved model is not that of this result's "
                f"best_params; call kubetune.load({str(self.folder)!r}) for the current result"
            )


def _get_model_key(summary: Summary) -> tuple[object, ...] | None:
    """Return what identifies the best trial's model. The holdout score does not: the refit changes it."""
    if (best := summary.best) is None:
        return None
    return best.trial, best.params, best.budget, best.score, summary.fixed_params, summary.data
