from pathlib import Path
from typing import Literal

import pytest
import yaml
from pydantic import BaseModel, Field

from kubetune_operator.crd.definition import build_definition
from kubetune_operator.crd.schema import build_structural_schema


def test_the_chart_has_the_definition_of_the_current_models():
    file = Path(__file__).parents[4] / "charts" / "kubetune" / "files" / "crd.yaml"
    # PyYAML reads YAML 1.1, as Helm does.
    assert yaml.safe_load(file.read_text()) == build_definition(), "run `make crd`"


def test_every_field_is_described():
    def find_undescribed_fields(schema, path):
        for name, field in schema.get("properties", {}).items():
            if not field.get("description"):
                yield f"{path}.{name}"
            yield from find_undescribed_fields(field, f"{path}.{name}")
        for inner in schema.keys() & {"items", "additionalProperties"}:
            yield from find_undescribed_fields(schema[inner], path)

    assert (
        list(
            find_undescribed_fields(
                build_definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"], ""
            )
        )
        == []
    )


def test_json_schema_is_converted_to_a_structural_schema():
    class Model(BaseModel):
        positive: float | None = Field(default=None, gt=0)
        word: Literal["a"] | Literal["b", "c"]
        either: int | list[int] = 1
        free: dict

    assert build_structural_schema(Model, {})["properties"] == {
        "positive": {"type": "number", "minimum": 0, "exclusiveMinimum": True},
        "word": {"type": "string", "enum": ["a", "b", "c"]},
        "either": {"x-kubernetes-preserve-unknown-fields": True, "nullable": True},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
    }


def test_extension_for_an_absent_model_is_an_error():
    class Model(BaseModel):
        value: int

    class Unrelated(BaseModel):
        value: int

    with pytest.raises(ValueError, match="Unrelated"):
        build_structural_schema(Model, {Unrelated: {"x-kubernetes-validations": []}})
