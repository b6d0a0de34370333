"""Batch → findings."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse, product
from typing import NamedTuple

from inspector.core.batch import Batch
from inspector.core.errors import InspectorError, unknown_name
from inspector.core.finding import SEVERITIES, Finding
from inspector.core.printable import count
from inspector.core.totals import Totals
from inspector.rules import (
    consistency,
    content,
    control_tokens,
    datasets,
    embeddings,
    end_tokens,
    lengths,
    loaders,
    masks,
    measured,
    packing,
    prompts,
    python_values,
    reasoning,
    rendering,
    round_trips,
    seams,
    serving,
    start_tokens,
    stops,
    targets,
    unused_input,
)
from inspector.rules.document import Document, documents_of
from inspector.rules.rule import NotChecked, Rule

__all__ = ["RULES", "Judgement", "Rule", "doubt", "judge", "judge_totals", "rule_names", "rule_rank"]

# Among findings of one severity, those of an earlier family come first: it is nearer to the cause.
_FAMILIES = [unused_input, rendering, python_values, content, reasoning]
_FAMILIES += [
    control_tokens,
    prompts,
    seams,
    targets,
    measured,
    masks,
    start_tokens,
    end_tokens,
    stops,
    serving,
    consistency,
]
_FAMILIES += [packing, lengths, round_trips, loaders, embeddings, datasets]
RULES = {rule.name: rule for family in _FAMILIES for rule in vars(family).values() if isinstance(rule, Rule)}


def rule_rank(name: str) -> int:
    """A saved run may name a rule of another release, which comes last."""
    return [*RULES, name].index(name)


def rule_names(typed: str | Iterable[str]) -> set[str]:
    """Each text may hold several, with commas between."""
    texts = [typed] if isinstance(typed, str) else typed
    names = {name.strip().lower() for text in texts for name in str(text).split(",")}
    for name in names - RULES.keys():
        raise InspectorError(unknown_name("rule", name, RULES))
    return names


def doubt(not_checked: Iterable[tuple[str, str]]) -> str | None:
    """Takes rules with their reasons. Says what stands in the way of calling the rows clean, if anything does."""
    vital = ((RULES[name].vouches_for, reason) for name, reason in not_checked if name in RULES)
    return next((f"{subject} could not be checked: {reason}" for subject, reason in vital if subject), None)


class Judgement(NamedTuple):
    findings: list[Finding]
    """Gravest first."""
    not_checked: dict[str, str]
    """Why each rule that lacked an input was not checked."""
    ignored: list[Finding]

    def explains(self, rule: str) -> bool:
        """Whether that rule gives way to one of these findings."""
        own = RULES[rule]
        faults = (finding for finding in (*self.findings, *self.ignored) if finding.severity != "note")
        return any(
            fault.rule in own.gives_way_to or (fault.voids_others and own.scope == "document") for fault in faults
        )


def judge(batches: Sequence[Batch], ignored: Collection[str] = ()) -> list[Judgement]:
    """It takes many batches, since most rules do less for one than a call costs.

    An ignored rule still runs, since its finding may be the cause of another's.
    """
    documents = [document for batch in batches for document in documents_of(batch)]
    found: dict[Batch, list[Finding]] = {batch: [] for batch in batches}
    not_checked: dict[Batch, dict[str, str]] = {batch: {} for batch in batches}
    for rule in RULES.values():
        for batch, result in _results(rule, batches, documents) if rule.scope != "tally" else ():
            if isinstance(result, Finding):
                found[batch].append(result)
            elif rule.name not in ignored:
                not_checked[batch].setdefault(rule.name, result)
    return [_judgement(_reported(batch, found[batch]), not_checked[batch], ignored) for batch in batches]


def judge_totals(totals: Totals, ignored: Collection[str] = ()) -> Judgement:
    """Runs the rules that only a whole stream can set off."""
    found, not_checked = [], {}
    for rule in (rule for rule in RULES.values() if rule.scope == "tally"):
        try:
            found += _named(rule, rule.check(totals) or ())
        except NotChecked as reason:
            not_checked.update({} if rule.name in ignored else {rule.name: str(reason)})
    return _judgement(found, not_checked, ignored)


def _judgement(found: list[Finding], not_checked: dict[str, str], ignored: Collection[str]) -> Judgement:
    shown = [finding for finding in found if finding.rule not in ignored]
    return Judgement(shown, not_checked, [finding for finding in found if finding.rule in ignored])


def _results(rule: Rule, batches: Sequence[Batch], documents: list[Document]) -> Iterator[tuple[Batch, Finding | str]]:
    """Each finding, and each reason why something was not checked."""
    for is_met, reason in rule.needs:
        if reason:
            yield from ((document.batch, reason) for document in filterfalse(is_met, documents))
        documents = [*filter(is_met, documents)]
    if rule.needs:
        batches = [*dict.fromkeys(document.batch for document in documents)] if rule.scope == "batch" else ()
    for subject in batches if rule.scope == "batch" else documents:
        try:
            if found := rule.check(subject):
                for finding in [found] if isinstance(found, Finding) else found:
                    if isinstance(subject, Batch):
                        yield subject, replace(finding, rule=rule.name)
                    else:
                        yield subject.batch, subject.placed(finding, rule.name)
        except NotChecked as lack:
            yield subject if isinstance(subject, Batch) else subject.batch, str(lack)


def _named(rule: Rule, found: Finding | Iterable[Finding]) -> list[Finding]:
    return [replace(finding, rule=rule.name) for finding in ([found] if isinstance(found, Finding) else found)]


def _reported(batch: Batch, found: list[Finding]) -> list[Finding]:
    if not found:
        return found
    generated = {sequence.name: sequence.generated_from for sequence in batch.sequences}

    def is_generated(finding: Finding) -> bool:
        start = generated.get(finding.sequence or "")
        return bool(start and finding.tokens and finding.tokens.start >= start)

    found = [finding for finding in found if RULES[finding.rule].judges_generated or not is_generated(finding)]
    causes = {(finding.documents, finding.rule) for finding in found if finding.severity != "note"}
    # Both sides of a pair share their prompt, and the rows of a batch their collator, and so their faults.
    alike: dict[tuple[str, ...], list[Finding]] = {}
    for finding in found:
        places = (finding.documents, ())  # A fault of the whole batch is one of each document.
        if causes.isdisjoint(product(places, RULES[finding.rule].gives_way_to)):
            is_by_kind = batch.facts.is_collated and finding.sequence is not None
            key = (finding.rule, finding.severity, finding.kind if is_by_kind else finding.message)
            alike.setdefault(key, []).append(finding)
    merged = [_merged(batch, group) for group in alike.values()]
    return sorted(merged, key=lambda finding: SEVERITIES.index(finding.severity))


def _merged(batch: Batch, group: list[Finding]) -> Finding:
    if len(group) == 1:
        return group[0]
    message = group[0].message
    if batch.facts.is_collated:
        total = sum(len(sequence.documents) for sequence in batch.sequences)
        noun = "document" if total > len(batch.sequences) else "sequence"
        message += f" This is so in {len(group):,} of {count(total, noun)}."
    return replace(group[0], message=message, documents=tuple(at for one in group for at in one.documents))
