"""What a repair did."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from inspector.core.fields import FieldPath, field_name
from inspector.dataset.repair.rows import Step
from inspector.dataset.results import Place

_MOST_KINDS = 30


class Edit(NamedTuple):
    """None stands for a value that is absent."""

    field: str
    before: Any
    after: Any


class Change(NamedTuple):
    place: Place
    edits: list[Edit]


class Unrepaired(NamedTuple):
    rule: str
    cause: str


@dataclass
class Repair:
    file: Path
    log: Path
    rejected_file: Path | None
    is_tidied: bool
    """The file's encoding, separator or header became what the trainer's loader reads."""
    read: int = 0
    changed: int = 0
    unrepaired: int = 0
    """Rows that still have a fault of their own, whether they were kept or rejected."""
    rejected: int = 0
    steps: Counter[Step] = field(default_factory=Counter)
    examples: dict[Step, Change] = field(default_factory=dict)
    left: Counter[Unrepaired] = field(default_factory=Counter)
    of_set_up: list[str] = field(default_factory=list)
    """Rules whose findings stay, since no change of a row is their cure."""
    _alone: set[Step] = field(default_factory=set)
    """Steps whose example shows no other change."""

    @property
    def written(self) -> int:
        return self.read - self.rejected

    def add(self, steps: tuple[Step, ...], change: Change) -> None:
        self.changed += 1
        # A summary may quote the row.
        for step in {s if s in self.steps or len(self.steps) < _MOST_KINDS else Step(s.rule, "others") for s in steps}:
            self.steps[step] += 1
            if len(steps) == 1 and step not in self._alone:
                self.examples[step] = change
                self._alone.add(step)
            self.examples.setdefault(step, change)

    def ranked_steps(self) -> list[tuple[Step, int]]:
        return sorted(self.steps.items(), key=lambda pair: (-pair[1], pair[0]))

    def to_dict(self) -> dict[str, Any]:
        return {
            "file": str(self.file),
            "log": str(self.log),
            "rejected_file": self.rejected_file and str(self.rejected_file),
            "rows": {name: getattr(self, name) for name in ("read", "written", "rejected", "changed", "unrepaired")},
            "fixes": [{**step._asdict(), "rows": rows} for step, rows in self.ranked_steps()],
            "unrepaired": [{**fault._asdict(), "rows": rows} for fault, rows in self.left.most_common()],
            "left_to_set_up": self.of_set_up,
        }


def edits(before: Any, after: Any, path: FieldPath = ()) -> Iterator[Edit]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from edits(before.get(key), after.get(key), (*path, key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for at, pair in enumerate(zip(before, after, strict=True)):
            yield from edits(*pair, (*path, at))
    elif before != after:
        yield Edit(field_name(path), before, after)
