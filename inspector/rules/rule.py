"""What a rule is: a check, and the one text that explains it everywhere."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, Literal

from inspector.core.fix import Fix
from inspector.rules.subject import Row, Subject

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True, eq=False)
class Finding:
    severity: Severity
    headline: str
    """The verdict, to follow "In lane A": "the end token is never trained". Audits group by it: no quotes."""
    message: str
    """The evidence in this example, and the consequence. Text is quoted with `printable.quote`."""
    tokens: range | None = None
    fixes: Callable[[], Iterable[Fix]] = field(default=tuple, repr=False)
    """Called only when a fix is wanted."""
    rule: str = ""
    sequence: str | None = None


DROPPED_AS = "the row is dropped: "
"""Opens a headline. An audit takes the rest for the cause."""


class NotChecked(Exception):
    """The rule lacks an input. The text says which."""


@dataclass(frozen=True)
class Explanation:
    what: str
    why: str
    fine: str
    fix: str
    example: Mapping[str, Any]
    lane: Mapping[str, Any] = field(default_factory=dict)
    """With `example`, a case in which the rule fires. Its tokenizer is `builtin` unless it names another."""
    needs_dataset: bool = False
    """The rule fires only in an audit, of a dataset whose rows are like `example`."""


@dataclass(frozen=True)
class Rule:
    name: str
    check: Callable[[Row, Sequence[Subject]], Iterable[Finding]]
    explanation: Explanation


def row_rule(name: str, explanation: Explanation) -> Callable[[Callable[[Row], Finding | None]], Rule]:
    def make(check: Callable[[Row], Finding | None]) -> Rule:
        return Rule(name, lambda row, _: [replace(found, rule=name)] if (found := check(row)) else [], explanation)

    return make


def sequence_rule(
    name: str, explanation: Explanation, *, needs: Literal["ids", "training", "labels"] = "ids"
) -> Callable[[Callable[[Subject], Finding | None]], Rule]:
    """The check sees each sequence that has what it `needs`. A reward model's rows train, but have no labels."""

    def make(check: Callable[[Subject], Finding | None]) -> Rule:
        needed = attrgetter({"ids": "ids", "training": "masking", "labels": "labels"}[needs])

        def check_row(_: Row, subjects: Sequence[Subject]) -> Iterable[Finding]:
            for subject in subjects:
                if needed(subject.sequence) is not None and (found := check(subject)):
                    yield replace(found, rule=name, sequence=subject.sequence.name)

        return Rule(name, check_row, explanation)

    return make
