"""A change to a case that might fix a finding. Only the pipeline runs it, and shows it only if it works."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from inspector.core.fields import FieldPath


@dataclass(frozen=True)
class Fix:
    summary: str
    """An imperative without a full stop: "move the space to the answer"."""
    code: str
    """The same change in the user's own code or config."""
    lane: Mapping[str, Any] = field(default_factory=dict)
    """As `Lane.edited` takes it."""
    fields: Mapping[FieldPath, Any] = field(default_factory=dict)
    """New values in the row; the empty path replaces the row."""
