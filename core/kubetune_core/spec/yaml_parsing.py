"""Parse YAML within size limits, which are checked before aliases and merge keys are expanded."""

import reprlib
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from kubetune_core.errors import InputError

# Aliases let a small document expand to billions of values, or contain itself.
MAX_VALUES = 200_000
MAX_CHARACTERS = 2_000_000
MAX_DEPTH = 32
# Longer integers overflow a float, or exceed Python's limit on conversion to and from text.
MAX_INTEGER_DIGITS = 100

_TAG_PREFIX = "tag:yaml.org,2002:"


class _ScalarError(ValueError):
    def __init__(self, node: Node, reason: object) -> None:
        super().__init__(
            f"line {node.start_mark.line + 1}: {reprlib.repr(node.value)} is not a valid "
            f"{str(node.tag).removeprefix(_TAG_PREFIX)} ({str(reason)[:100]}); quote the value if it is a string"
        )


class _Constructor(SafeConstructor):
    """Reports the line and the value of a scalar that cannot be converted."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if not isinstance(node, ScalarNode):
            return super().construct_object(node, deep)
        if node.tag == f"{_TAG_PREFIX}int" and len(node.value) > MAX_INTEGER_DIGITS:
            raise _ScalarError(node, f"the limit is {MAX_INTEGER_DIGITS} digits")
        try:
            # An escape such as "\ud800" gives a string that cannot be stored.
            node.value.encode()
            return super().construct_object(node, deep)
        except (ValueError, LookupError, OverflowError, AttributeError) as error:
            raise _ScalarError(node, error) from None


def parse_yaml(content: str | bytes, origin: str) -> Any:
    """Parse one document. `origin` is the subject of error messages."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        root = yaml.compose(content)
        if root is None:
            return None
        _check_expanded_size(root, origin)
        return yaml.constructor.construct_document(root)
    except InputError, MemoryError:
        raise
    except RecursionError:
        raise InputError(f"{origin} is nested too deeply") from None
    except Exception as error:
        # Besides YAMLError, ruamel.yaml raises built-in exceptions for bad escapes, directives and keys.
        raise InputError(f"{origin} is not valid YAML: {error}") from None


def _check_expanded_size(root: Node, origin: str) -> None:
    queue: list[tuple[Node, int]] = [(root, 0)]
    character_count = 0
    for node, depth in queue:
        if isinstance(node, SequenceNode):
            queue.extend((item, depth + 1) for item in node.value)
        elif isinstance(node, MappingNode):
            for key, value in node.value:
                if isinstance(key, ScalarNode):
                    character_count += len(key.value)
                else:
                    queue.append((key, depth + 1))
                queue.append((value, depth if key.tag == f"{_TAG_PREFIX}merge" else depth + 1))
        else:
            character_count += len(node.value)
        if len(queue) > MAX_VALUES:
            raise InputError(f"{origin} may hold at most {MAX_VALUES:,} values, aliases expanded")
        if character_count > MAX_CHARACTERS:
            raise InputError(f"{origin} may hold at most {MAX_CHARACTERS:,} characters, aliases expanded")
        if depth > MAX_DEPTH:
            raise InputError(f"{origin} is nested too deeply: it may have at most {MAX_DEPTH} levels")
