"""The `kosumi` command."""

from kosumi.cli.application import app, main

__all__ = ["app", "main"]
