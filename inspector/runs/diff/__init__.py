"""What differs between two runs or tokenized datasets, or between how a model is trained and how it is asked."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from inspector.core.errors import InspectorError
from inspector.core.finding import SEVERITIES
from inspector.core.printable import listing, quote
from inspector.pipeline.lines import pointers
from inspector.rules.document import Document, documents_of
from inspector.rules.frames import OWN_FAULTS, asked_as_trained
from inspector.runs.diff.aligning import AlignedRow, AlignedToken, aligned, tokens_of
from inspector.runs.diff.matching import Change, Matched, matched
from inspector.runs.diff.sides import Side, WholeRow
from inspector.runs.keeping import MOST_KEPT_ROWS
from inspector.runs.marked_text import marked_text
from inspector.runs.saved import SavedFinding
from inspector.tokenizer.diff import SettingChange, TokenizerDiff, diff

DifferenceKind = Literal[Change, "only_a", "only_b"]
_SEEN_FIELDS = {"token_type_ids"}
"""The model gets them, and no print holds them."""


class RowDifference(NamedTuple):
    kind: DifferenceKind
    rows: int
    pair: tuple[AlignedRow, AlignedRow] | None = None
    """One of them, if both sides hold one whole."""
    alone: tuple[int, str] | None = None
    """For a row of one side: its number and its marked text."""


@dataclass(frozen=True)
class RunDiff:
    sides: tuple[Side, Side]
    tokenizers: TokenizerDiff | None
    settings: Sequence[SettingChange]
    rows: Mapping[str, int] | None = None
    """None for a training run beside one that only asks."""
    differences: Sequence[RowDifference] = ()
    other_causes: Sequence[str] = ()
    """What else the model sees otherwise, each as a phrase."""
    findings: Sequence[SavedFinding] = ()
    compared_prompts: int = 0
    not_checked: Mapping[str, str] = field(default_factory=dict)

    @property
    def differs(self) -> bool:
        """A row that one side lacks may be among those that it did not read."""
        a, b = self.sides
        unsure = {"only_a"} if b.partial else set[str]()
        unsure |= {"only_b"} if a.partial else set()
        return bool(self.other_causes) or any(difference.kind not in unsure for difference in self.differences)

    @property
    def verdict(self) -> Literal["error", "warning", "unsure", "clean"]:
        if self.findings:
            return "error" if self.findings[0].severity == "error" else "warning"
        is_partial = self.rows is not None and any(side.partial for side in self.sides)
        return "warning" if self.differs else "unsure" if is_partial or self.not_checked else "clean"


def diff_sides(a: Side, b: Side, ignored: Collection[str] = ()) -> RunDiff:
    has_tokenizers = a.has_own_tokenizer and b.has_own_tokenizer
    tokenizers = diff(a.tokenizer.lane, b.tokenizer.lane, a.tokenizer.access) if has_tokenizers else None
    if (a.purpose is None) != (b.purpose is None):
        shared = {name: None for name in a.settings if name in b.settings}
        result = RunDiff((a, b), tokenizers, [*_changed(a, b, shared)])
        return _with_frames(result, *((b, a) if a.purpose else (a, b)), ignored)
    found = matched(a.rows, b.rows, are_whole=not (a.partial or b.partial))
    counts = {"same": found.same, "different": sum(map(len, found.different.values()))}
    counts |= {"only_a": len(found.only_a), "only_b": len(found.only_b)}
    settings = [*_changed(a, b, {**a.settings, **b.settings}), *_changed_lists(a, b)]
    causes = [*_other_causes(a, b, tokenizers, ignored)]
    return RunDiff((a, b), tokenizers, settings, counts, [*_differences(a, b, found)], causes)


def _changed(a: Side, b: Side, names: Mapping[str, object]) -> Iterator[SettingChange]:
    for name in names if a.settings and b.settings else ():
        if a.settings.get(name) != b.settings.get(name):
            yield SettingChange(
                name, *(quote(side.settings[name]) if name in side.settings else "none" for side in (a, b))
            )


def _changed_lists(a: Side, b: Side) -> Iterator[SettingChange]:
    for name, ours, theirs in (("fields", {*a.fields}, {*b.fields}), ("faults", _rules(a), _rules(b))):
        if ours != theirs and bool(a.settings) == bool(b.settings):
            yield SettingChange(name, *(listing([*map(quote, sorted(side))]) or "none" for side in (ours, theirs)))


def _rules(side: Side) -> set[str]:
    return {fault.rule for fault in side.faults}


def _other_causes(a: Side, b: Side, tokenizers: TokenizerDiff | None, ignored: Collection[str]) -> Iterator[str]:
    if tokenizers and tokenizers.changes_ids:
        yield "the tokenizers give some texts other ids"
    if a.settings.get("stop ids") != b.settings.get("stop ids"):
        yield "generation stops at other tokens"
    for name in sorted(({*a.fields} ^ {*b.fields}) & _SEEN_FIELDS) if a.fields and b.fields else ():
        yield f"only one side has {quote(name)}"
    if a.settings and b.settings and not (a.partial or b.partial):
        for rule in sorted((_rules(a) ^ _rules(b)) - {*ignored}):
            yield f"only {(a if rule in _rules(a) else b).name} has the fault {rule}"


def _differences(a: Side, b: Side, found: Matched) -> Iterator[RowDifference]:
    shown = {
        kind: next((pair for pair in pairs if pair[0] in a.held and pair[1] in b.held), None)
        for kind, pairs in found.different.items()
    }
    alone = [[at for at in own if at in side.held][:1] for side, own in ((a, found.only_a), (b, found.only_b))]
    ours, theirs = (
        side.whole([*(pair[at] for pair in shown.values() if pair), *alone[at]]) for at, side in enumerate((a, b))
    )

    def tokens(side: Side, row: WholeRow) -> list[list[AlignedToken]]:
        return [tokens_of(it, side.tokenizer.engine if side.has_own_tokenizer else None) for it in row.documents]

    for kind, pair in shown.items():
        one, other = (ours.get(pair[0]), theirs.get(pair[1])) if pair else (None, None)
        example = aligned((one.number, other.number), tokens(a, one), tokens(b, other)) if one and other else None
        yield RowDifference(kind, len(found.different[kind]), example)
    lone: tuple[DifferenceKind, ...] = ("only_a", "only_b")
    for name, side, own, rows, first in zip(lone, (a, b), found[2:], (ours, theirs), alone, strict=True):
        if own:
            row = next((rows[at] for at in first if at in rows), None)
            text = marked_text(row.documents[0]) if row and side.has_own_tokenizer else ""
            yield RowDifference(name, len(own), alone=row and (row.number, text))


def _with_frames(result: RunDiff, trained: Side, asked: Side, ignored: Collection[str]) -> RunDiff:
    if not trained.has_own_tokenizer:
        raise InspectorError(f"Give the tokenizer that made the ids of {trained.name}, with -t.")
    prompts = _documents(asked)
    found, not_checked = asked_as_trained(_documents(trained), prompts)
    findings = [fault for fault in asked.faults if fault.rule in OWN_FAULTS]
    for finding in found:
        first = prompts[finding.documents[0]]
        where = pointers(first.batch, replace(finding, sequence=first.sequence.name))
        saved = SavedFinding(
            rule=finding.rule,
            severity=finding.severity,
            kind=finding.kind,
            cause=finding.headline,
            message=finding.message,
            rows=len(finding.documents),
            excerpt=marked_text(first.sequence),
            advice=finding.advice,
            where=where,
        )
        findings.append(saved)
    findings = sorted((it for it in findings if it.rule not in ignored), key=lambda it: SEVERITIES.index(it.severity))
    not_checked = {rule: reason for rule, reason in not_checked.items() if rule not in ignored}
    return replace(result, findings=findings, compared_prompts=len(prompts), not_checked=not_checked)


def _documents(side: Side) -> list[Document]:
    """Of the rows that it holds, each once. The first document of a row stands for it."""
    positions = {side.rows[at].print.digest: at for at in side.held}
    rows = side.whole([positions[digest] for digest in sorted(positions)[:MOST_KEPT_ROWS]]).values()
    return [next(it for it in documents_of(row.batch) if it.sequence is row.documents[0]) for row in rows]
