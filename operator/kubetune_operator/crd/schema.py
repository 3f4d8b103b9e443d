"""Convert a pydantic model to the structural OpenAPI schema that Kubernetes requires."""

from collections.abc import Mapping

from pydantic import BaseModel

from kubetune_core.kube.names import Manifest

_PRESERVE_UNKNOWN_FIELDS = "x-kubernetes-preserve-unknown-fields"
_INT_OR_STRING = "x-kubernetes-int-or-string"
# `default` is not copied: the models apply the defaults, so they are defined once and can change in an upgrade.
_COPIED_KEYWORDS = (
    "description",
    "type",
    "enum",
    "pattern",
    "required",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
    _INT_OR_STRING,
    _PRESERVE_UNKNOWN_FIELDS,
)
_BOUND_BY_EXCLUSIVE_KEYWORD = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}


def build_structural_schema(
    model: type[BaseModel], extensions: Mapping[type[BaseModel], Manifest]
) -> Manifest:
    """Build the schema of `model`, with all references inlined.

    Args:
        extensions: Additional keywords, such as validation rules, for `model` or for a model nested in it.

    Raises:
        ValueError: A key of `extensions` does not occur in the schema, so its keywords would be dropped.
    """
    root = model.model_json_schema()
    definitions = root.get("$defs", {})
    extensions_by_name = {extended.__name__: keywords for extended, keywords in extensions.items()}
    if unused_names := extensions_by_name.keys() - {model.__name__, *definitions}:
        raise ValueError(f"extensions: {sorted(unused_names)} do not occur in the schema of {model.__name__}")

    def convert_node(node: Manifest) -> Manifest:
        siblings = {key: value for key, value in node.items() if key not in ("$ref", "anyOf")}
        if "$ref" in node:
            name = node["$ref"].rpartition("/")[2]
            return convert_node(definitions[name] | siblings) | extensions_by_name.get(name, {})
        if "anyOf" in node:
            return convert_node(_collapse_union(node["anyOf"]) | siblings)

        schema = _convert_constraints(node)
        if "items" in node:
            schema["items"] = convert_node(node["items"])
        if "properties" in node:
            schema["properties"] = {key: convert_node(field) for key, field in node["properties"].items()}
        elif isinstance(node.get("additionalProperties"), dict):
            schema["additionalProperties"] = convert_node(node["additionalProperties"])
        elif schema.get("type") == "object":
            schema[_PRESERVE_UNKNOWN_FIELDS] = True
        if not schema.keys() & {"type", _INT_OR_STRING}:
            # Without `nullable`, the API server would prune the null in `values: [null, 8]`.
            schema |= {_PRESERVE_UNKNOWN_FIELDS: True, "nullable": True}
        return schema

    return convert_node(root) | extensions_by_name.get(model.__name__, {})


def _convert_constraints(node: Manifest) -> Manifest:
    """Convert the keywords that contain no nested schema from JSON Schema to OpenAPI 3.0."""
    schema = {key: node[key] for key in _COPIED_KEYWORDS if key in node}
    if "const" in node:
        schema["enum"] = [node["const"]]
    for exclusive_keyword, bound_keyword in _BOUND_BY_EXCLUSIVE_KEYWORD.items():
        if exclusive_keyword in node:
            schema |= {bound_keyword: node[exclusive_keyword], exclusive_keyword: True}
    return schema


def _collapse_union(options: list[Manifest]) -> Manifest:
    """Reduce a union to one type. If that is impossible, accept any value and leave validation to the operator."""
    options = [option for option in options if option.get("type") != "null"]
    if len(options) == 1:
        return options[0]
    if all(option.get("type") == "string" and option.keys() & {"enum", "const"} for option in options):
        values = [value for option in options for value in option.get("enum") or [option["const"]]]
        return {"type": "string", "enum": values}
    return {}
