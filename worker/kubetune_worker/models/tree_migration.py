"""Migrate a skops file with decision trees from before scikit-learn 1.10, which later releases cannot read.

That release gave trees categorical splits. An older tree is a new one that has none.
"""

import io
import json
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF

type Node = dict[str, Any]

_SCHEMA = "schema.json"
_NEW_ATTRIBUTES = ("categorical_features", "is_categorical_", "_categorical_encoder", "_preprocessor")
# Values of a node's `split_kind`, and the count of categories that marks a numeric feature.
_LEAF, _NUMERIC, _NO_CATEGORIES = -1, 0, -1


def read_with_migrated_trees(path: Path) -> bytes:
    """Return the file's content with its trees in the current layout. The file is not modified."""
    new_members: dict[str, bytes] = {}
    with ZipFile(path) as stored_archive:

        def migrate_node(node: Node) -> Node:
            if node.get("__loader__") == "TreeNode":
                new_members.update(_migrate_tree(node, stored_archive))
            elif node.get("__loader__") == "ObjectNode" and _is_tree_module(node["__module__"]):
                _add_attributes(node["content"])
            return node

        schema = json.loads(stored_archive.read(_SCHEMA), object_hook=migrate_node)
        if not new_members:
            return path.read_bytes()
        members = {name: stored_archive.read(name) for name in stored_archive.namelist()} | new_members
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in (members | {_SCHEMA: json.dumps(schema).encode()}).items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _is_tree_module(module: str) -> bool:
    return module in ("sklearn.tree._classes", "sklearn.ensemble._forest")


def _migrate_tree(tree: Node, stored_archive: ZipFile) -> dict[str, bytes]:
    """Update the tree's entry in the schema, and return its new arrays by their names in the archive."""
    arguments = tree["__reduce__"]["args"]["content"]
    if len(arguments) > 3:
        return {}
    name = tree["content"]["content"]["nodes"]["file"]
    old_nodes = np.load(io.BytesIO(stored_archive.read(name)))
    nodes = np.zeros(len(old_nodes), NODE_DTYPE)
    for field in old_nodes.dtype.names:
        nodes[field] = old_nodes[field]
    nodes["split_kind"] = np.where(old_nodes["left_child"] == TREE_LEAF, _LEAF, _NUMERIC)
    feature_count, class_counts, _ = arguments
    category_counts = np.full(int(feature_count["content"]), _NO_CATEGORIES, np.intp)
    # With its `__id__`, skops would resolve the copy to the original.
    arguments.append(class_counts | {"file": f"categories-{name}", "__id__": None})
    return {name: _serialize_array(nodes), f"categories-{name}": _serialize_array(category_counts)}


def _add_attributes(state: Node) -> None:
    string_type = {"__class__": "str", "__module__": "builtins"}
    for name in _NEW_ATTRIBUTES:
        if name not in state["content"]:
            state["content"][name] = string_type | {
                "__loader__": "JsonNode",
                "content": "null",
                "is_json": True,
            }
            state["key_types"]["content"].append(string_type | {"__loader__": "TypeNode"})


def _serialize_array(array: Any) -> bytes:
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()
