"""A change to a case that might remove a finding. Only the pipeline runs it, and shows it only if it works."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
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
    repairs: bool = False
    """No sensible author could have meant the row as it is, and the edit loses nothing. Only then is data rewritten."""


class Goal(Enum):
    """What a finding asks for. A rule names the goal, and each recipe knows which of its settings lead there."""

    CLEAN_SEAM = auto()
    EXACT_MASK = auto()
    ONE_ENCODING = auto()
    NO_EXTRA_TOKEN = auto()
    START_TOKEN = auto()
    END_TOKEN = auto()
    TRAINED_END_TOKEN = auto()
    PADDING_BY_POSITION = auto()
    SERVED_FORMAT = auto()
    HISTORY_AS_GENERATED = auto()
    RENDERING = auto()
    ALL_TEXT = auto()
    HIGHER_LIMIT = auto()
    WHOLE_PROMPT = auto()
    WHOLE_DOCUMENTS = auto()
    SEPARATE_DOCUMENTS = auto()
    EMBEDDING_ROWS = auto()
    TRAINED_EMBEDDINGS = auto()
    KEPT_ROW = auto()
