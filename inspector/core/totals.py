"""What a rule sees of a whole stream of batches."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from inspector.core.finding import Drop
from inspector.core.provenance import DataStep

NOTHING_TO_RUN_ON = "Training would have nothing to run on."


class Respelt(NamedTuple):
    """Of ids that the tokenizer would not write for the text that they spell."""

    text: str
    changed: int
    compared: int
    is_within_word: bool


class IdCounts(NamedTuple):
    """Of ids that were given or measured."""

    documents: int = 0
    separators: int = 0
    """End tokens."""
    sample: str = ""
    compared: int = 0
    """Documents that were held against the tokenizer."""
    differing: int = 0
    foreign: int = 0
    """Those that differ within a word, where no seam can be the cause."""
    changed: int = 0
    """The ids that it would not write."""
    respelt: Respelt | None = None
    """Of the first foreign document."""
    other_server: str | None = None
    """The name of a server whose ids do not spell its own text under this tokenizer."""

    @property
    def has_many_changed(self) -> bool:
        """A seam, or a model that writes, may split one word otherwise than the tokenizer would."""
        return self.changed >= 4

    def plus(self, later: "IdCounts") -> "IdCounts":
        return IdCounts._make(a + b if isinstance(a, int) else a or b for a, b in zip(self, later, strict=True))  # type: ignore[operator]


@dataclass(frozen=True)
class Totals:
    rows: int
    drops: Mapping[Drop, int]
    """The rows that are not trained at all, with the leading cause first."""
    is_whole: bool = True
    """False if the stream had more rows than were judged."""
    is_dataset: bool = True
    """False for one example that is shown by itself."""
    release: str | None = None
    """Of the trainer, as `name@version`."""
    when_empty: str = NOTHING_TO_RUN_ON
    """What the trainer does when no row is left."""
    emptied_by: DataStep | None = None
    """The step that left a run with no row to read."""
    ids: IdCounts = field(default_factory=IdCounts)
    ids_past_type: int = 0
    """How many of the tokenizer's ids are too large for the numbers of a token file."""
