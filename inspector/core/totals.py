"""What a rule sees of a whole stream of batches."""

from collections.abc import Mapping
from dataclasses import dataclass

from inspector.core.finding import Drop
from inspector.core.provenance import DataStep

NOTHING_TO_RUN_ON = "Training would have nothing to run on."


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
