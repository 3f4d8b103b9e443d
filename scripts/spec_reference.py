"""Print docs/spec.md from the spec models. Run it with `make docs`."""

import json
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from kubetune_core.artifacts.archive import MAX_ARCHIVE_BYTES
from kubetune_core.spec import Spec
from kubetune_core.spec.base import MAX_PARAMETERS, MAX_PARTIES, MAX_VALUE_CHARACTERS, Section
from kubetune_core.spec.experiment import MUTABLE_FIELDS
from kubetune_core.spec.loading import MAX_FILE_BYTES
from kubetune_core.spec.workers import MAX_WORKERS
from kubetune_core.spec.yaml_parsing import MAX_CHARACTERS, MAX_DEPTH, MAX_VALUES
from kubetune_worker.samplers.grid import MAX_GRID_SIZE

INTRODUCTION = f"""\
# The experiment file

<!-- Generated from the spec models by `make docs`. -->

```yaml
apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata: {{name: bank}}
spec:
  data: {{source: bank-full.csv, target: "y"}}
  space:
    eta: {{type: float, low: 0.01, high: 0.5, log: true}}
    grow_policy: {{type: choice, values: [depthwise, lossguide]}}
    max_leaves: {{type: int, low: 8, high: 512, log: true, when: {{grow_policy: [lossguide]}}}}
  stop: {{time: 5m}}
```

- Only `data.source` and `data.target` are required. `kubetune validate FILE` checks a file and its data.
- {", ".join(f"`{name}`" for name in MUTABLE_FIELDS)} may change during or after a run.
  The other fields define the scores, and are immutable.
- A duration is a number of seconds, or text such as `90s`, `30m` or `1h30m`.
- Quote `y`, `n`, `yes`, `no`, `on` and `off`: kubectl reads them as booleans.
  It also turns `1.0` into `1`, so kubetune does too; write `{{float: 1}}` where that matters.

| limit | at most |
|---|--:|
| the file | {MAX_FILE_BYTES:,} bytes, {MAX_VALUES:,} values and {MAX_CHARACTERS:,} characters with aliases expanded, \
{MAX_DEPTH} levels of nesting |
| a space | {MAX_PARAMETERS} parameters, and {MAX_VALUE_CHARACTERS:,} characters for one value |
| a grid | {MAX_GRID_SIZE:,} points |
| workers | {MAX_WORKERS:,} |
| parties | {MAX_PARTIES} |
| the saved model | {MAX_ARCHIVE_BYTES >> 20} MB, compressed |
"""


def walk_annotation(annotation: Any) -> Iterator[Any]:
    """Yield `annotation` and, recursively, its type arguments."""
    yield annotation
    for argument in get_args(annotation):
        yield from walk_annotation(argument)


def find_section_type(field: FieldInfo) -> type[Section] | None:
    for annotation in walk_annotation(field.annotation):
        if isinstance(annotation, type) and issubclass(annotation, Section):
            return annotation
    return None


def format_default(field: FieldInfo, default: Any) -> str:
    if field.is_required():
        return "required"
    if find_section_type(field) or default in (None, [], {}):
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def format_description(field: FieldInfo) -> str:
    assert field.description, f"spec field {field.alias} has no docstring"
    description = " ".join(field.description.split())
    literals = [
        annotation for annotation in walk_annotation(field.annotation) if get_origin(annotation) is Literal
    ]
    if choices := [f"`{value}`" for literal in literals for value in get_args(literal)]:
        description += f" One of {', '.join(choices)}."
    return description.replace("|", "or")


def format_path(parent_path: str, field: FieldInfo) -> str:
    origins = [get_origin(annotation) for annotation in walk_annotation(field.annotation)]
    if dict in origins:
        return f"{parent_path}.{field.alias}.NAME"
    if list in origins:
        return f"{parent_path}.{field.alias}[]"
    return f"{parent_path}.{field.alias}"


def print_section(section_type: type[Section], path: str) -> None:
    """Print the table of one section, followed by those of its nested sections."""
    assert section_type.__doc__
    print(f"\n## `{path}`\n\n{section_type.__doc__.splitlines()[0]}\n")
    print("| field | default | meaning |\n|---|---|---|")
    defaults = section_type.model_construct().model_dump(mode="json", warnings=False)
    for name, field in section_type.model_fields.items():
        key = field.alias or name
        print(f"| `{key}` | {format_default(field, defaults.get(key))} | {format_description(field)} |")
    for field in section_type.model_fields.values():
        if nested_type := find_section_type(field):
            print_section(nested_type, format_path(path, field))


if __name__ == "__main__":
    print(INTRODUCTION, end="")
    print_section(Spec, "spec")
