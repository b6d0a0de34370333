"""What a rule reports."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from inspector.core.fix import Fix, Goal
from inspector.core.provenance import CodeLine

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
FAILING: dict[str, tuple[Severity, ...]] = {"error": SEVERITIES[:1], "warning": SEVERITIES[:2], "never": ()}
"""The severities that fail a run, by the mildest one that the user wants to."""


class Drop(NamedTuple):
    """Why a row is not trained at all."""

    cause: str
    """A few words that hold for every such row, so that an audit can group by them."""
    stops_trainer: bool = False
    """The trainer raises an error on the row, and does not just leave it out."""


@dataclass(frozen=True, eq=False)
class Finding:
    severity: Severity
    headline: str
    """The verdict, to follow "In lane A": "the end token is never trained". It holds for every row of its `kind`."""
    message: str
    """The evidence in this example, and the consequence. Text is quoted with `printable.quote`."""
    tokens: range | None = None
    fixes: Callable[[], Iterable[Fix | Goal]] = field(default=tuple, repr=False)
    """Called only when a fix is wanted, best first. A goal stands for the recipe's own fixes towards it."""
    advice: str | None = None
    """What to change if no fix works, where this finding knows better than its recipe or its rule."""
    drop: Drop | None = None
    kind: str = ""
    """Tells the faults of one rule apart. Findings are grouped by it, so each headline has its own."""
    where: CodeLine | None = None
    """If the cause is another line than those that encoded its tokens."""
    voids_others: bool = False
    """Nothing that is found in a document can be trusted beside it."""
    is_fault_of_all: bool = False
    """Of a note: one row may be meant so. Where every row of a dataset has it, it is a warning."""
    rule: str = ""
    sequence: str | None = None
    documents: tuple[int, ...] = ()
    """Those that have the fault, counted through the batch. Empty where it is of the whole batch."""
