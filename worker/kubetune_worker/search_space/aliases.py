"""Alternative names of parameters."""

from collections.abc import Mapping


def resolve_aliases[T](values: Mapping[str, T], aliases: Mapping[str, str]) -> dict[str, T]:
    """Return `values` keyed by canonical parameter names. `aliases` maps an alias to its canonical name."""
    return {aliases.get(name, name): value for name, value in values.items()}
