"""The section `learner`: the model or code that evaluates a configuration."""

from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from kubetune_core.spec.base import (
    MAX_VALUE_CHARACTERS,
    Duration,
    Name,
    Section,
    Values,
    is_dotted_name,
    is_object_path,
    unwrap_value,
)
from kubetune_core.spec.data import Task

Direction = Literal["minimize", "maximize"]

# The types whose code reads its own data.
LEARNER_TYPES_WITHOUT_DATA = ("function", "command")
# The key that each type requires, and that no other type accepts.
REQUIRED_KEY_BY_LEARNER_TYPE = {"sklearn": "estimator", "function": "function", "command": "command"}
_EXAMPLE_BY_KEY = {
    "estimator": "sklearn.svm.SVC",
    "function": "my_module:objective",
    "command": "[python, train.py]",
}


def get_loss_sign(direction: Direction | None) -> int:
    """Return the factor that converts a score to a loss, for which lower is better."""
    return -1 if direction == "maximize" else 1


def _validate_estimator(path: str) -> str:
    if "." not in path or not is_dotted_name(path):
        raise ValueError(f"expected an import path such as sklearn.svm.SVC, got {path!r}")
    return path


def _validate_function(path: str) -> str:
    if not is_object_path(path):
        raise ValueError(f"expected MODULE:FUNCTION, such as train:objective for train.py, got {path!r}")
    return path


def _validate_file(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(f"expected a file in or below the experiment file's directory, got {name!r}")
    return path.as_posix()


Argument = Annotated[str, Field(max_length=MAX_VALUE_CHARACTERS)]


class LearnerDisplay(Section):
    """The facts that displays need about a learner, so that they do not test its type. Stored in the plan."""

    model_config = ConfigDict(extra="ignore")

    budget_unit: str | None = None
    """The singular noun for one unit of budget, such as "round"."""
    estimator: str | None = None
    """The import path of the estimator that reproduces a configuration in a code snippet."""
    budget_parameter: str | None = None
    """The parameter of that estimator which receives the budget."""
    estimator_params: dict[str, Any] = {}
    """Arguments that the estimator needs besides the configuration."""
    baseline_owner: str | None = None
    """The possessive that describes the baseline's defaults, such as "XGBoost's"."""
    can_predict: bool = False
    """Whether kubetune can predict with the saved model."""


class Learner(Section):
    """The model or code to tune."""

    type: Literal["xgboost", "sklearn", "function", "command"] = "xgboost"
    """The type of learner."""
    estimator: Annotated[Name, AfterValidator(_validate_estimator)] | None = None
    """For `sklearn`: the import path of a class, or of a function that returns an estimator."""
    budget_parameter: Name | None = None
    """For `sklearn`: the parameter that `search.budget` sets. Default: the tree or iteration count, if known."""
    function: Annotated[Name, AfterValidator(_validate_function)] | None = None
    """For `function`: MODULE:FUNCTION. It takes a trial and returns a score, or one for each fold."""
    command: Annotated[list[Argument], Field(min_length=1, max_length=200)] | None = None
    """For `command`: the program and its arguments, in which `{name}` is replaced by a parameter's value.
    It must print a line such as `score=1.5`."""
    files: list[Annotated[Name, AfterValidator(_validate_file)]] = Field(default=[], max_length=100)
    """The learner's source files. `kubetune submit` uploads them, and a run does not resume if they have changed."""
    encoding: Literal["native", "impact"] = "native"
    """The encoding of categorical features: native categories, or the mean target, cross-fitted in each fold."""
    params: Values = {}
    """Fixed parameters, which are the same in every trial."""
    timeout: Duration | None = None
    """The time limit of one evaluation. An evaluation that exceeds it fails."""
    direction: Direction | None = None
    """Whether lower or higher scores are better. Default: the metric's direction, otherwise minimize."""

    @model_validator(mode="after")
    def _validate_keys_for_type(self) -> Self:
        for learner_type, key in REQUIRED_KEY_BY_LEARNER_TYPE.items():
            if self.type == learner_type and getattr(self, key) is None:
                raise ValueError(f"type {learner_type} needs {key}, such as {key}: {_EXAMPLE_BY_KEY[key]}")
            if self.type != learner_type and getattr(self, key) is not None:
                raise ValueError(f"{key} needs type: {learner_type}, got type {self.type}")
        if self.budget_parameter and self.type != "sklearn":
            raise ValueError(f"budgetParameter needs type: sklearn, got type {self.type}")
        if self.encoding != "native" and not self.needs_data:
            raise ValueError(f"encoding is for xgboost and sklearn; a {self.type} reads its own data")
        return self

    @property
    def needs_data(self) -> bool:
        return self.type not in LEARNER_TYPES_WITHOUT_DATA

    @property
    def supports_joint_training(self) -> bool:
        """Whether the parties of a federation can train one model together."""
        return self.type == "xgboost"

    @property
    def fixed_params(self) -> dict[str, Any]:
        return {name: unwrap_value(value) for name, value in self.params.items()}

    def get_display(self, task: Task | None) -> LearnerDisplay:
        """Return the display facts of this learner. `task` is None if no table has been read."""
        if self.type == "xgboost":
            return LearnerDisplay(
                budget_unit="round",
                estimator="xgboost.XGBRegressor" if task == "regression" else "xgboost.XGBClassifier",
                budget_parameter="n_estimators",
                estimator_params={"enable_categorical": True},
                baseline_owner="XGBoost's",
                can_predict=True,
            )
        if self.type == "sklearn":
            return LearnerDisplay(
                estimator=self.estimator,
                budget_parameter=self.budget_parameter,
                baseline_owner="the estimator's",
                can_predict=True,
            )
        return LearnerDisplay()
