"""Save and load estimators as skops files. Unlike a pickle, such a file runs only code that its reader trusts."""

import re
from collections.abc import Collection
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from zipfile import ZipFile

import skops.io

from kubetune_core.errors import InputError

# Fitted estimators hold many helper classes of these libraries, which skops does not trust by default.
_TRUSTED_PREFIXES = ("sklearn.", "lightgbm.", "xgboost.")
_TRUSTED_NAMES = (
    "numpy.dtype",
    "collections.OrderedDict",
    "functools.partial",
    "sklearn.utils.validation.check_array",
)
# The first release of scikit-learn with the current layout of decision trees.
_CURRENT_TREE_VERSION = (1, 10)


def save_estimator(estimator: Any, path: Path) -> None:
    skops.io.dump(estimator, path)


def load_estimator(path: Path, trust: Collection[str] | bool, sklearn_version: str | None = None) -> Any:
    """Load a file that `save_estimator` wrote.

    Args:
        trust: The names of further types that the file may hold. True only for a file that the caller has just made.
        sklearn_version: The version that wrote the file, if it is known.
    """
    if _may_have_old_trees(path, sklearn_version):
        # Only here, since the migration depends on private names of scikit-learn.
        from kubetune_worker.models.tree_migration import read_with_migrated_trees

        content = read_with_migrated_trees(path)
    else:
        content = path.read_bytes()
    type_names = skops.io.get_untrusted_types(data=content)
    if trust is not True:
        trusted_names = {*_TRUSTED_NAMES, *(trust or ())}
        refused_names = [
            name for name in type_names if name not in trusted_names and not _is_library_class(name)
        ]
        if refused_names:
            raise InputError(
                f"loading {path} would run the code of {', '.join(refused_names)}. If you trust that, name each "
                "with --trust, or in Python in trust=[...]"
            )
    try:
        return skops.io.loads(content, trusted=type_names)
    except ImportError as error:
        raise InputError(
            f"cannot load {path}: {error}; install it, or add its directory to PYTHONPATH"
        ) from None


def _may_have_old_trees(path: Path, sklearn_version: str | None) -> bool:
    if sklearn_version and tuple(map(int, re.findall(r"\d+", sklearn_version))) >= _CURRENT_TREE_VERSION:
        return False
    with ZipFile(path) as archive:
        return b'"TreeNode"' in archive.read("schema.json")


def _is_library_class(name: str) -> bool:
    """Return False for the libraries' functions, some of which read pickles or write files."""
    try:
        return name.startswith(_TRUSTED_PREFIXES) and isinstance(resolve_name(name), type)
    except (ImportError, AttributeError) as error:
        raise InputError(f"the model holds a {name}, which cannot be imported here: {error}") from None
