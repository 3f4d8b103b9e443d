"""The `kubetune` command."""

from kubetune.cli.application import main

__all__ = ["main"]
