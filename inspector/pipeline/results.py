"""What one lane made of one example."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from inspector.core.batch import Batch, Dropped
from inspector.core.case import Case, Lane
from inspector.core.finding import Finding
from inspector.core.sequence import TokenSequence
from inspector.engines import Engine

Fate = Literal["kept", "truncated", "dropped"]


class CheckedFix(NamedTuple):
    summary: str
    code: str
    case: Case
    """The example and the one lane, as they were run to prove the fix."""
    pinned_lane: Lane | None = None
    """That lane with its recipe's version and its Hub commit resolved, for a report that is saved."""
    repairs: bool = False
    """As on `Fix`."""

    @property
    def pinned_case(self) -> Case:
        return Case(self.case.example, (self.pinned_lane,)) if self.pinned_lane else self.case


class Served(NamedTuple):
    """Of a lane that shows what a server sends."""

    trained_lane: int
    first_differences: Mapping[str, int | None]
    """By sequence name: the position of the first token that training does not have there."""


@dataclass(frozen=True)
class LaneResult:
    lane: Lane
    """With its recipe's version and its Hub commit resolved."""
    name: str
    batch: Batch | None = None
    """None until the tokenizer has loaded."""
    error: str | None = None
    """Why there is no judgement. With a batch, its tokens can still be shown."""
    findings: tuple[Finding, ...] = ()
    not_checked: Mapping[str, str] = field(default_factory=dict)
    ignored: tuple[Finding, ...] = ()
    """Those of the rules that the user turned off."""
    fix_for: Callable[[Finding], CheckedFix | None] = field(default=lambda finding: None, repr=False)
    """Runs the finding's fixes on first use, which costs a pass of the pipeline each."""
    advice_for: Callable[[Finding], str | None] = field(default=lambda finding: None, repr=False)
    """To show where there is no checked fix."""
    served: Served | None = None
    set_aside: str | None = None
    """Why this lane has no say on the example."""

    @property
    def engine(self) -> Engine | None:
        return self.batch.engine if self.batch else None

    @property
    def approximations(self) -> tuple[str, ...]:
        return self.batch.approximations if self.batch else ()

    @property
    def limit(self) -> int | None:
        return self.batch.facts.limit if self.batch else None

    @property
    def sequences(self) -> tuple[TokenSequence, ...]:
        return self.batch.sequences if self.batch else ()

    @property
    def refused(self) -> tuple[TokenSequence, ...]:
        """What the recipe had built of a row when it dropped it."""
        return self.batch.failure.sequences if self.batch and isinstance(self.batch.failure, Dropped) else ()

    @property
    def fate(self) -> Fate:
        if not self.sequences:
            return "dropped"
        return "truncated" if any(sequence.is_cut for sequence in self.sequences) else "kept"

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity != "note"]
