"""Errors meant for a user."""

import difflib
from collections.abc import Iterable


class InspectorError(Exception):
    """Root of every error meant for a user. Its message names the cause and the way out."""


class LoadError(InspectorError):
    """A tokenizer could not be loaded. It fails its own lane only."""


def unknown_name(what: str, name: str, known: Iterable[str]) -> str:
    """A message for a misspelt name, with the near ones, or all of them when none is near."""
    names = list(known)
    if near := difflib.get_close_matches(name.lower(), names):
        return f"Unknown {what} {name!r}. Did you mean {' or '.join(near)}?"
    return f"Unknown {what} {name!r}. Known: {', '.join(names) or 'none'}."
