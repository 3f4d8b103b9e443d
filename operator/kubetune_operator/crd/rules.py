"""The CEL rules that reject common mistakes at `kubectl apply`. The condition Accepted reports all others."""

from pydantic import BaseModel

from kubetune_core.kube.names import Manifest
from kubetune_core.spec.experiment import MUTABLE_FIELDS, Spec
from kubetune_core.spec.learner import LEARNER_TYPES_WITHOUT_DATA, REQUIRED_KEY_BY_LEARNER_TYPE, Learner
from kubetune_core.spec.search import Budget
from kubetune_core.spec.space import Parameter

_VALIDATIONS = "x-kubernetes-validations"
_RECREATE_HINT = "Apply the file under a new metadata.name, or delete this experiment first."


def build_spec_extensions() -> dict[type[BaseModel], Manifest]:
    """Return the validation keywords of each model of the spec."""
    budget_rule = _build_rule(
        "!has(self.min) || !has(self.max) || self.min <= self.max", "min must be at most max"
    )
    return {
        Spec: {_VALIDATIONS: _build_immutability_rules() + _build_spec_rules()},
        Learner: {_VALIDATIONS: _build_learner_rules()},
        Budget: {_VALIDATIONS: [budget_rule]},
        Parameter: {
            _VALIDATIONS: _build_parameter_rules(),
            # Type choice requires `values`. This is not a CEL rule, because CEL cannot access an untyped list.
            "anyOf": [{"required": ["values"]}, {"not": {"properties": {"type": {"enum": ["choice"]}}}}],
        },
    }


def _build_rule(expression: str, message: str, field: str | None = None) -> Manifest:
    rule = {"rule": expression, "message": message}
    if field:
        rule["fieldPath"] = f".{field}"
    return rule


def _format_unchanged(path: str) -> str:
    """Return an expression that is true if the optional field at `path` is unchanged.

    Comparing CEL optionals would be shorter, but the API server cannot bound the cost of that.
    """
    return f"has(self.{path}) ? has(oldSelf.{path}) && self.{path} == oldSelf.{path} : !has(oldSelf.{path})"


def _format_runs_user_code() -> str:
    return f"self.?learner.?type.orValue('') in {list(LEARNER_TYPES_WITHOUT_DATA)}"


def _build_immutability_rules() -> list[Manifest]:
    message = (
        f"is immutable, because old and new scores would not be comparable. {_RECREATE_HINT} "
        f"The mutable fields are: {', '.join(MUTABLE_FIELDS)}."
    )
    keys = [field.alias or name for name, field in Spec.model_fields.items() if name not in MUTABLE_FIELDS]
    image_rule = _build_rule(
        f"!({_format_runs_user_code()}) || ({_format_unchanged('workers.image')})",
        f"is immutable for learner.type {' or '.join(LEARNER_TYPES_WITHOUT_DATA)}, because the image determines "
        f"the scores. {_RECREATE_HINT}",
        "workers.image",
    )
    return [*(_build_rule(_format_unchanged(key), message, key) for key in keys), image_rule]


def _build_spec_rules() -> list[Manifest]:
    runs_user_code = _format_runs_user_code()
    user_code_types = " or ".join(LEARNER_TYPES_WITHOUT_DATA)
    return [
        _build_rule(
            f"has(self.federation) || (has(self.data) ? has(self.data.source) : {runs_user_code})",
            f"data.source and data.target are required; only learner.type {user_code_types} can omit data",
            "data",
        ),
        _build_rule(
            f"!({runs_user_code}) || has(self.space)",
            f"is required for learner.type {user_code_types}",
            "space",
        ),
        _build_rule(
            "!has(self.space) || !('true' in self.space || 'false' in self.space)",
            "kubectl parses an unquoted y, n, yes, no, on or off as a boolean; put the parameter's name in quotes",
            "space",
        ),
    ]


def _build_learner_rules() -> list[Manifest]:
    return [
        _build_rule(
            f"(self.?type.orValue('') == '{learner_type}') == has(self.{key})",
            f"learner.{key} is required for type {learner_type}, and not allowed for other types",
            key,
        )
        for learner_type, key in REQUIRED_KEY_BY_LEARNER_TYPE.items()
    ]


def _build_parameter_rules() -> list[Manifest]:
    return [
        _build_rule(
            "self.type == 'choice' || (has(self.low) && has(self.high))",
            "type float or int needs both low and high",
        ),
        _build_rule("!has(self.low) || !has(self.high) || self.low < self.high", "low must be below high"),
        _build_rule(
            "!self.?log.orValue(false) || !has(self.low) || self.low > 0.0",
            "log: true requires low > 0; raise low, or remove log",
        ),
        _build_rule(
            "!self.?log.orValue(false) || !has(self.step)",
            "log and step are mutually exclusive; use type choice to list the values",
        ),
        _build_rule(
            "!has(self.step) || !has(self.low) || !has(self.high) || self.step <= self.high - self.low",
            "step must be at most high - low",
        ),
        _build_rule(
            "self.type != 'choice' || "
            "!(has(self.low) || has(self.high) || has(self.step) || self.?log.orValue(false))",
            "type choice accepts only values; low, high, log and step are for types float and int",
        ),
        _build_rule(
            "self.type != 'int' || [self.?low, self.?high, self.?step]"
            ".all(n, !n.hasValue() || double(int(n.value())) == n.value())",
            "type int requires integers for low, high and step; use type float",
        ),
    ]
