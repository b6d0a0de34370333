"""Counts a run's rows, and keeps a few whole. They are chosen by digests of their text, so two runs keep the same."""

import json
from base64 import b64encode
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Generic, NamedTuple, TypeVar

from inspector.core.batch import Batch, Facts
from inspector.core.case import Lane
from inspector.core.example import GivenIds
from inspector.core.finding import SEVERITIES, Finding
from inspector.core.sequence import TokenSequence
from inspector.inputs.measured import measured_row
from inspector.pipeline.figures import rows_within
from inspector.pipeline.fixes import advice_for
from inspector.pipeline.lines import pointers, suggested_code
from inspector.pipeline.results import LaneResult
from inspector.pipeline.tally import MOST_EXAMPLES, Cause, Tally
from inspector.rules import judge_totals
from inspector.rules.lengths import in_no_window
from inspector.runs.marked_text import marked_text
from inspector.runs.prints import print_of
from inspector.runs.saved import KeptRow, SavedAudit, SavedFinding

MOST_KEPT_ROWS = 200
_NO_BOUND = "~"
T = TypeVar("T")


class _Lowest(Generic[T]):
    """The values of the lowest keys. A value is made only if it is kept."""

    def __init__(self, most: int, bound: str = _NO_BOUND) -> None:
        self._most, self.bound = most, bound
        """No key from here on is kept."""
        self.values: dict[str, T] = {}

    def offer(self, key: str, make: Callable[[], T]) -> None:
        if key < self.bound and key not in self.values:
            self.values[key] = make()
            if len(self.values) > self._most:
                del self.values[max(self.values)]
                self.bound = max(self.values)

    def merge(self, later: "_Lowest[T]", moved: Callable[[T], T]) -> None:
        for key, value in later.values.items():
            self.offer(key, partial(moved, value))

    def in_order(self) -> list[T]:
        return [self.values[key] for key in sorted(self.values)]


class _Kept(NamedTuple):
    digest: str
    position: int
    example: str
    text: str


class RowKeeper:
    def __init__(self, bound: str = _NO_BOUND) -> None:
        """`bound` is that of the keeper that it will be merged into."""
        self.tally, self.tied, self.facts = Tally[None](), 0, Facts()
        self._prints: list[str] = []
        self._numbers: list[int | None] = []
        self._rows = _Lowest[_Kept](2 * MOST_KEPT_ROWS, bound)
        self._examples: dict[Cause, _Lowest[tuple[_Kept, SavedFinding]]] = {}

    @property
    def bound(self) -> str:
        return self._rows.bound

    def merge(self, later: "RowKeeper") -> None:
        def moved(row: _Kept) -> _Kept:
            return row._replace(position=len(self.tally) + row.position)

        self._rows.merge(later._rows, moved)
        for cause, examples in later._examples.items():
            self._examples.setdefault(cause, _Lowest(MOST_EXAMPLES)).merge(examples, lambda it: (moved(it[0]), it[1]))
        self.tally.merge(later.tally)
        self.tied += later.tied
        self.facts = max(later.facts, self.facts, key=lambda facts: facts.limit or 0)
        self._prints += later._prints
        self._numbers += later._numbers

    def add(self, result: LaneResult, index: int | None) -> None:
        """`index` is its place in the loader's dataset."""
        assert result.batch
        rows, self.facts = [*rows_within(result.batch)], result.batch.facts
        for at, (documents, figures) in enumerate(rows):
            findings = [it for it in result.findings if not it.documents or documents.keys() & it.documents]
            self._keep(result, result.batch, [*documents.values()], findings)
            self.tally.add(None, result, figures, findings, is_first=not at)
            self._numbers.append(index if len(rows) == 1 else None)

    def _keep(self, result: LaneResult, batch: Batch, documents: list[TokenSequence], findings: list[Finding]) -> None:
        own = print_of(documents, batch.engine)
        digest = own.digest
        self._prints.append("".join(own))
        self.tied += any(document.source for document in documents)

        @cache
        def row() -> _Kept:
            example = json.dumps(measured_row(_alone(batch, documents)), separators=(",", ":"))
            return _Kept(digest, len(self.tally), example, "\n".join(map(marked_text, documents)))

        # Each row has two chances, so that two runs keep it both whether its prompt or its answer has changed.
        for part in (own.ending, own.longest_line):
            self._rows.offer(f"{part}{own.text}{digest}", row)
        for finding in findings:
            lowest = self._examples.setdefault(Cause(finding.rule, finding.kind, finding.drop), _Lowest(MOST_EXAMPLES))
            key = f"{SEVERITIES.index(finding.severity)}{digest}"
            lowest.offer(key, lambda: (row(), saved_finding(result, finding)))  # noqa: B023 (it is called at once)

    def audit(self, unheld_answers: Sequence[str] = ()) -> SavedAudit:
        """`unheld_answers` are those that lie in none of their row's windows, which no single window shows."""
        tally, kept = self.tally, dict[str, _Kept]()
        whole, nothing = judge_totals(tally.totals()), LaneResult(Lane(), "", advice_for=partial(advice_for, None))
        counted = [(it, len(tally)) for it in whole.findings]
        counted += [(in_no_window(answer), len(unheld_answers)) for answer in unheld_answers[:1]]
        findings = [saved_finding(nothing, it).model_copy(update={"rows": rows}) for it, rows in counted]
        for cause, group in (entry for entry in tally.ranked() if not whole.explains(entry[0].rule)):
            examples = self._examples[cause].in_order()
            rows = [row for row, _ in examples][: MOST_KEPT_ROWS - len(kept)]
            kept |= {row.digest: row for row in rows}
            findings.append(
                examples[0][1].model_copy(update={"rows": group.rows, "examples": [it.digest for it in rows]})
            )
        for row in self._rows.in_order():
            if len(kept) < MOST_KEPT_ROWS:
                kept.setdefault(row.digest, row)
        is_numbered = len({*self._numbers} - {None}) == len(tally)
        numbers = [number or 0 for number in self._numbers] if is_numbered else range(len(tally))
        return SavedAudit(
            limit=self.facts.limit,
            limit_name=self.facts.limit_name,
            tied=self.tied,
            prints="".join(self._prints),
            figures=b64encode(tally.figures).decode(),
            rows={it.digest: KeptRow(number=numbers[it.position], example=it.example) for it in kept.values()},
            findings=findings,
            approximations=[note for note, _ in tally.approximations.most_common()],
            not_checked={rule: reason for (rule, reason), _ in reversed(tally.not_checked.most_common())},
            has_labels=tally.has_labels,
            trains=tally.trains,
            sample=next((row.text for row in self._rows.in_order()), ""),
        )


def saved_finding(result: LaneResult, finding: Finding) -> SavedFinding:
    excerpt, focus = "", finding.tokens.start if finding.tokens else 0
    for sequence in (it for it in result.sequences if it.name == finding.sequence):
        start, document = [part for part in sequence.packed or [(0, sequence)] if part[0] <= focus][-1]
        excerpt = marked_text(document, focus - start)
    return SavedFinding(
        rule=finding.rule,
        severity=finding.severity,
        kind=finding.kind,
        cause=finding.headline,
        message=finding.message,
        rows=0,
        excerpt=excerpt,
        advice=result.advice_for(finding),
        suggested_code=suggested_code(result.batch, finding),
        where=pointers(result.batch, finding),
    )


def _alone(batch: Batch, documents: Sequence[TokenSequence]) -> GivenIds:
    """A packed document, without the others of its sequence."""
    given = batch.example.given
    assert given and given.measured
    packed = [part for _, part in batch.sequences[0].packed]
    if len(given.rows) > 1 or documents[0] not in packed:
        return given
    start = sum(part.kept_length for part in packed[: packed.index(documents[0])])
    (row,), (own,), inside = given.rows, given.measured.rows, slice(start, start + documents[0].kept_length)
    tables: dict[str, Any] = {
        name: (getattr(row, name) or ())[inside] or None for name in ("ids", "labels", "attention_mask")
    }
    sources = [
        source.model_copy(update={"start": source.start - start, "stop": source.stop - start})
        for source in own.sources
        if start <= source.start < inside.stop
    ]
    measured = given.measured.model_copy(update={"rows": [type(own)(name=own.name, sources=sources)]})
    return given._replace(rows=(row._replace(position_ids=None, document_starts=None, **tables),), measured=measured)
