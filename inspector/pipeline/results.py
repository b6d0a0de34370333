"""What one lane made of one example."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from inspector.core.case import Case, Lane
from inspector.core.sequence import TokenSequence
from inspector.engines import Engine
from inspector.rules import Finding

Fate = Literal["kept", "truncated", "dropped"]


@dataclass(frozen=True)
class CheckedFix:
    summary: str
    code: str
    case: Case
    """The example and the one lane, as they were run to prove the fix."""
    pinned_lane: Lane | None = None
    """That lane with its recipe's version and its Hub commit resolved, for a report that is saved."""

    @property
    def pinned_case(self) -> Case:
        return Case(self.case.example, (self.pinned_lane,)) if self.pinned_lane else self.case


@dataclass(frozen=True)
class LaneResult:
    lane: Lane
    """With its recipe's version and its Hub commit resolved."""
    name: str
    engine: Engine | None = None
    error: str | None = None
    approximations: tuple[str, ...] = ()
    limit: int | None = None
    sequences: tuple[TokenSequence, ...] = ()
    refused: tuple[TokenSequence, ...] = ()
    """What the recipe had built of a row when it dropped it."""
    findings: tuple[Finding, ...] = ()
    not_checked: Mapping[str, str] = field(default_factory=dict)
    fix_for: Callable[[Finding], CheckedFix | None] = field(default=lambda finding: None, repr=False)
    """Runs the finding's fixes on first use, which costs a pass of the pipeline each."""

    @property
    def fate(self) -> Fate:
        if not self.sequences:
            return "dropped"
        return "truncated" if any(sequence.cut for sequence in self.sequences) else "kept"

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity != "note"]
