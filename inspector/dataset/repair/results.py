"""What a repair did."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from inspector.dataset.repair.edits import Edit
from inspector.dataset.repair.rows import AppliedFix, Fault
from inspector.dataset.results import Place

_MOST_KINDS = 30


class ChangedRow(NamedTuple):
    place: Place
    edits: list[Edit]


class Unrepaired(NamedTuple):
    rule: str
    cause: str
    suggestion: str | None
    is_rejected: bool


@dataclass
class Repair:
    file: Path
    log: Path
    listing: Path
    """Of the rows that were rejected or, if none may be, that stay faulty."""
    drops_unrepaired: bool
    is_tidied: bool
    """The file's encoding, separator or header became what the trainer's loader reads."""
    has_base64: bool = False
    read: int = 0
    changed: int = 0
    unrepaired: int = 0
    """Rows that still have a fault, whether they were kept or rejected."""
    repaired: int = 0
    """Rows that were changed, and have no fault left."""
    rejected: int = 0
    fixes: Counter[AppliedFix] = field(default_factory=Counter)
    examples: dict[AppliedFix, ChangedRow] = field(default_factory=dict)
    left: Counter[Unrepaired] = field(default_factory=Counter)
    of_set_up: list[str] = field(default_factory=list)
    """Rules whose findings stay, since no change of a row is their cure."""
    _alone: set[AppliedFix] = field(default_factory=set)
    """Fixes whose example shows no other change."""

    @property
    def written(self) -> int:
        return self.read - self.rejected

    def add_change(self, fixes: tuple[AppliedFix, ...], change: ChangedRow) -> None:
        self.changed += 1
        is_full = len(self.fixes) >= _MOST_KINDS  # A summary may quote the row.
        for fix in {AppliedFix(fix.rule, "others") if is_full and fix not in self.fixes else fix for fix in fixes}:
            self.fixes[fix] += 1
            if len(fixes) == 1 and fix not in self._alone:
                self.examples[fix] = change
                self._alone.add(fix)
            self.examples.setdefault(fix, change)

    def add_fault(self, fault: Fault, *, is_rejected: bool) -> None:
        self.unrepaired += 1
        self.rejected += is_rejected
        self.left[Unrepaired(fault.rule, fault.cause, fault.suggestion and fault.suggestion.summary, is_rejected)] += 1

    def ranked_fixes(self) -> list[tuple[AppliedFix, int]]:
        return sorted(self.fixes.items(), key=lambda pair: (-pair[1], pair[0]))

    def to_dict(self) -> dict[str, Any]:
        return {
            "file": str(self.file),
            "log": str(self.log),
            "rejected_file": str(self.listing) if self.drops_unrepaired else None,
            "unrepaired_file": None if self.drops_unrepaired else str(self.listing),
            "rows": {name: getattr(self, name) for name in ("read", "written", "rejected", "changed", "unrepaired")},
            "fixes": [{**fix._asdict(), "rows": rows} for fix, rows in self.ranked_fixes()],
            "unrepaired": [{**fault._asdict(), "rows": rows} for fault, rows in self.left.most_common()],
            "left_to_set_up": self.of_set_up,
        }
