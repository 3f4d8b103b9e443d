"""Validate that the parties' problems are compatible, and merge their columns, classes and categories."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kubetune_core.errors import InputError, format_suggestion
from kubetune_core.records import Record
from kubetune_core.spec import Spec
from kubetune_core.state.experiment import Plan
from kubetune_worker.data.dataset import Column, Dataset, Schema
from kubetune_worker.data.encoding.features import MAX_LEVELS
from kubetune_worker.data.encoding.scaling import merge_scalings
from kubetune_worker.data.parsing.names import deduplicate_names, normalize_name
from kubetune_worker.learners.base import Learner
from kubetune_worker.study.planning import create_plan

# The binary metrics whose value does not depend on which class is positive.
_SYMMETRIC_METRICS = ("auc", "roc_auc", "logloss", "neg_log_loss", "accuracy", "balanced_accuracy")


class PartyMetadata(Record):
    """What a party publishes on joining, so that a mismatch is found before the search. It has no table value."""

    plan: Plan
    # The kind of each column, or None if the party does not use it as a feature.
    columns: dict[str, str | None] = {}
    sparse: bool = False


def build_party_metadata(spec: Spec, learner: Learner, dataset: Dataset | None) -> PartyMetadata:
    plan = create_plan(spec, learner)
    if dataset is None or dataset.schema.sparse:
        return PartyMetadata(plan=plan, sparse=dataset is not None)
    kinds = {column.source: _describe_kind(column) for column in dataset.schema.columns}
    return PartyMetadata(plan=plan, columns={name: kinds.get(name) for name in dataset.candidate_columns})


def _describe_kind(column: Column) -> str:
    if column.part:
        return "date"
    if column.time_format:
        return "time in minutes:seconds" if column.time_format == "minutes:seconds" else "time"
    return "number with a unit" if column.quantity else column.kind


def validate_compatibility(metadata_by_party: Mapping[str, PartyMetadata]) -> None:
    """Raise InputError, with the party and the remedy, if the parties' problems differ."""
    (first_party, first_metadata), *other_parties = metadata_by_party.items()
    _validate_positive_class(first_metadata.plan)
    expected_properties = _list_shared_properties(first_metadata)
    for party, metadata in other_parties:
        for expected, actual in zip(expected_properties, _list_shared_properties(metadata), strict=True):
            if actual.value != expected.value:
                raise InputError(
                    f"{expected.description} is {expected.value} for party {first_party!r} "
                    f"but {actual.value} for party {party!r}; {expected.remedy}"
                )
    _validate_columns({party: metadata.columns for party, metadata in metadata_by_party.items()})


def _validate_positive_class(plan: Plan) -> None:
    spec = plan.spec
    is_binary = plan.data is not None and plan.data.task == "binary"
    if is_binary and spec.metric not in _SYMMETRIC_METRICS and spec.data and not spec.data.positive:
        raise InputError(f"with metric {spec.metric}, set data.positive: the rarer class may differ by party")


class _SharedProperty(NamedTuple):
    description: str
    value: object
    remedy: str


def _list_shared_properties(metadata: PartyMetadata) -> list[_SharedProperty]:
    """Return the properties that must be equal for all parties."""
    spec, profile = metadata.plan.spec, metadata.plan.data
    return [
        _SharedProperty("the task", profile.task if profile else None, "set data.task"),
        _SharedProperty("the metric", spec.metric, "set metric"),
        _SharedProperty("the space", spec.model_dump()["space"], "use one version of kubetune, or set space"),
        _SharedProperty("the table", "sparse" if metadata.sparse else "dense", "use one file format"),
    ]


def _validate_columns(columns_by_party: Mapping[str, Mapping[str, str | None]]) -> None:
    """Require that each party has every column which any party uses as a feature, and with the same kind."""
    features = {
        normalize_name(name): (owner, name, kind)
        for owner, columns in columns_by_party.items()
        for name, kind in columns.items()
        if kind
    }
    for party, columns in columns_by_party.items():
        kinds = {normalize_name(name): kind for name, kind in columns.items()}
        for normalized_name, (owner, name, expected_kind) in features.items():
            if normalized_name not in kinds:
                remedy = _suggest_column(name, columns, columns_by_party[owner])
                raise InputError(
                    f"party {party!r} has no column {name!r}, which party {owner!r} has; {remedy}"
                )
            if kinds[normalized_name] not in (None, expected_kind):
                raise InputError(
                    f"column {name!r} is a {kinds[normalized_name]} for party {party!r} but a {expected_kind} "
                    f"for party {owner!r}; correct it, or set its type in data.types"
                )


def _suggest_column(missing_name: str, party_columns: Iterable[str], owner_columns: Iterable[str]) -> str:
    owner_names = {normalize_name(name) for name in owner_columns}
    if unmatched_names := [name for name in party_columns if normalize_name(name) not in owner_names]:
        return format_suggestion(missing_name, unmatched_names)
    return "add it there, or remove it from the others"


def merge_schemas(schemas: Mapping[str, Schema]) -> Schema:
    """Return a schema with every feature, category and class of the `schemas`, which are keyed by party."""
    first_schema = next(iter(schemas.values()))
    # Each party parses its table again with this schema, which must not impose another party's decimal mark.
    decimals = {name: mark for schema in schemas.values() for name, mark in schema.decimals.items()}
    decimal_marks = {mark for schema in schemas.values() for mark in schema.decimals.values()}
    return first_schema.replace(
        columns=_merge_columns(schemas.values(), first_schema.read.case_sensitive),
        classes=_merge_classes(schemas),
        decimals=decimals if len(decimal_marks) == 1 else {},
        semicolons=any(schema.semicolons for schema in schemas.values()),
    )


def _merge_columns(schemas: Iterable[Schema], case_sensitive: bool | None) -> list[Column]:
    # A feature's name includes its unit only if the party has several units, so the name does not identify it.
    groups: dict[tuple[str, str | None], list[Column]] = {}
    for schema in schemas:
        for column in schema.columns:
            key = normalize_name(column.quantity or column.name), column.unit
            groups.setdefault(key, []).append(column)
    names = deduplicate_names(group[0].name for group in groups.values())
    return [
        group[0].replace(
            name=name,
            levels=_merge_labels((column.levels for column in group), case_sensitive),
            scaling=merge_scalings([column.scaling for column in group if column.scaling]),
        )
        for name, group in zip(names, groups.values(), strict=True)
    ]


def _merge_classes(schemas: Mapping[str, Schema]) -> list[str]:
    first_party, first_schema = next(iter(schemas.items()))
    case_sensitive = first_schema.read.case_sensitive
    if first_schema.task != "binary":
        return _merge_labels((schema.classes for schema in schemas.values()), case_sensitive)
    for party, schema in schemas.items():
        if len(_merge_labels([first_schema.classes, schema.classes], case_sensitive)) > 2:
            raise InputError(
                f"column {schema.target!r} has the classes {schema.classes} for party {party!r}, "
                f"but {first_schema.classes} for party {first_party!r}"
            )
    # The first party's order is kept, since it ends with the positive class.
    return first_schema.classes


def _merge_labels(label_lists: Iterable[list[str]], case_sensitive: bool | None) -> list[str]:
    """Return each label once, in its first spelling. Beyond `MAX_LEVELS`, keep those that most parties have."""
    labels = [label for label_list in label_lists for label in label_list]
    spellings = {normalize_name(label, case_sensitive): label for label in reversed(labels)}
    most_common = Counter(normalize_name(label, case_sensitive) for label in labels).most_common(MAX_LEVELS)
    return [spellings[normalized_label] for normalized_label, _ in sorted(most_common)]
