"""Validate the `sampler` argument of `tune` and `SearchCV`."""

from kubetune_core.errors import InputError


def require_sampler(sampler: object) -> None:
    """Raise InputError unless `sampler` is an object or a class with the method of `kubetune.Sampler`."""
    if not callable(getattr(sampler, "sample_params", None)):
        raise InputError(
            "sampler: expected an object with a method sample_params(history, search_space, rng), "
            f"or its import path MODULE:NAME, got {type(sampler).__name__}"
        )
