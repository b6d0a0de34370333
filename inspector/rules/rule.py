"""What a rule is: a check, and the one text that explains it everywhere."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, Literal

from inspector.core.batch import Batch
from inspector.core.finding import Finding
from inspector.core.fix import Goal
from inspector.rules.document import Document


class NotChecked(Exception):
    """The rule lacks an input. The text says which."""


Result = tuple[Batch, Finding | NotChecked]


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
    sample_file: str | None = None
    """Such a dataset among the samples, where the rule needs one of its own."""


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    check: Callable[[Sequence[Batch], Sequence[Document]], Iterable[Result]]
    """It takes many batches, with all their documents, since most rules do less for one than a call costs."""
    explanation: Explanation
    goal: Goal | None = None
    """The recipe's own fixes and advice towards it are offered after the finding's."""


def listing_rule(
    name: str, explanation: Explanation, goal: Goal | None = None
) -> Callable[[Callable[[Batch], Iterable[Finding]]], Rule]:
    """The check sees the whole batch, and yields each fault."""

    def make(check: Callable[[Batch], Iterable[Finding]]) -> Rule:
        def check_each(batches: Sequence[Batch], _: Sequence[Document]) -> Iterator[Result]:
            for batch in batches:
                try:
                    yield from [(batch, replace(found, rule=name)) for found in check(batch)]
                except NotChecked as reason:
                    yield batch, reason.with_traceback(None)

        return Rule(name, check_each, explanation, goal)

    return make


def batch_rule(
    name: str, explanation: Explanation, goal: Goal | None = None
) -> Callable[[Callable[[Batch], Finding | None]], Rule]:
    return lambda check: listing_rule(name, explanation, goal)(lambda batch: filter(None, [check(batch)]))


def document_rule(
    name: str,
    explanation: Explanation,
    goal: Goal | None = None,
    *,
    needs: Literal["ids", "training", "labels"] = "ids",
) -> Callable[[Callable[[Document], Finding | None]], Rule]:
    """The check sees each document that has what it `needs`. A reward model's rows train, but have no labels."""

    def make(check: Callable[[Document], Finding | None]) -> Rule:
        needed = attrgetter({"ids": "ids", "training": "masking", "labels": "labels"}[needs])

        def check_each(_: Sequence[Batch], documents: Sequence[Document]) -> Iterator[Result]:
            for document in documents:
                try:
                    if needed(document.sequence) is not None and (found := check(document)):
                        sequence, tokens = document.sequence.name, document.placed(found)
                        yield document.batch, replace(found, rule=name, sequence=sequence, tokens=tokens)
                except NotChecked as reason:
                    yield document.batch, reason.with_traceback(None)

        return Rule(name, check_each, explanation, goal)

    return make
