"""Batch → findings."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from inspector.core.batch import Batch
from inspector.core.errors import InspectorError, unknown_name
from inspector.core.finding import SEVERITIES, Finding
from inspector.core.printable import count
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
    python_values,
    reasoning,
    rendering,
    round_trips,
    seams,
    serving,
    start_tokens,
    stops,
    unused_input,
)
from inspector.rules.document import documents_of
from inspector.rules.rule import NotChecked, Rule

__all__ = ["FOLLOW_UPS", "RULES", "Judgement", "Rule", "judge", "rule_names"]

# Among findings of one severity, those of an earlier family come first: it is nearer to the cause.
_FAMILIES = [unused_input, rendering, python_values, content, reasoning]
_FAMILIES += [control_tokens, seams, measured, masks, start_tokens, end_tokens, stops, serving, consistency]
_FAMILIES += [packing, lengths, round_trips, loaders, embeddings, datasets]
RULES = {rule.name: rule for family in _FAMILIES for rule in vars(family).values() if isinstance(rule, Rule)}

# Some fixes make a further change necessary: a new token needs an embedding row, and then a place in the stop list.
FOLLOW_UPS = (embeddings.id_out_of_range, embeddings.untrained_token, stops.stop_token_mismatch)

# Where one fault meets two rules, only its cause is reported: a key gives way to each of its values.
_GIVES_WAY_TO = {
    "history-rewritten": {"per-turn-mismatch"},
    "mask-leak": {
        "per-turn-mismatch",
        "history-rewritten",
        "marker-not-found",
        "prompt-repeated",
        "loss-ignores-labels",
    },
    "mask-offset": {
        *("per-turn-mismatch", "history-rewritten", "mask-leak", "boundary-merge"),
        *("marker-not-found", "assistant-mask-empty", "generation-prompt-mismatch", "loss-ignores-labels"),
    },
    "eos-masked": {
        *("labels-shifted", "history-rewritten", "per-turn-mismatch"),
        *("generation-prompt-mismatch", "loss-ignores-labels"),
    },
    "loss-ignores-labels": {"labels-shifted"},
    "pad-masks-eos": {"loss-ignores-labels"},
    "pad-trained": {"loss-ignores-labels"},
    "double-eos": {"pad-trained"},
    "answer-empty": {"content-dropped", "repr-in-text"},
    "content-dropped": {"repr-in-text"},
    "special-in-content": {"foreign-marker", "prompt-repeated"},
    "lossy-encoding": {"text-damaged"},
    "truncated-prompt": {"truncated-all-labels"},
    "truncated-answer": {"truncated-all-labels"},
    "boundary-split": {"per-turn-mismatch"},
}


def rule_names(typed: str | Iterable[str]) -> set[str]:
    """Each text may hold several, with commas between."""
    texts = [typed] if isinstance(typed, str) else typed
    names = {name.strip().lower() for text in texts for name in str(text).split(",")}
    for name in names - RULES.keys():
        raise InspectorError(unknown_name("rule", name, RULES))
    return names


class Judgement(NamedTuple):
    findings: list[Finding]
    """Gravest first."""
    not_checked: dict[str, str]
    """Why each rule that lacked an input was not checked."""
    ignored: list[Finding]


def judge(batches: Sequence[Batch], ignored: Collection[str] = ()) -> list[Judgement]:
    """An ignored rule still runs, since its finding may be the cause of another's."""
    documents = [document for batch in batches for document in documents_of(batch)]
    results: dict[Batch, tuple[list[Finding], dict[str, str]]] = {batch: ([], {}) for batch in batches}
    for rule in RULES.values():
        for batch, result in rule.check(batches, documents):
            found, not_checked = results[batch]
            if not isinstance(result, NotChecked):
                found.append(result)
            elif rule.name not in ignored:
                not_checked.setdefault(rule.name, str(result))
    judgements = []
    for batch in batches:
        found, not_checked = results[batch]
        found = measured.apart_from_rollouts(batch, found, not_checked, ignored)
        reported = _reported(batch, found) if found else found
        shown = [finding for finding in reported if finding.rule not in ignored]
        judgements.append(Judgement(shown, not_checked, [finding for finding in reported if finding.rule in ignored]))
    return judgements


def _reported(batch: Batch, found: list[Finding]) -> list[Finding]:
    starts = {sequence.name: [start for start, _ in sequence.packed] for sequence in batch.sequences}

    def place(finding: Finding) -> tuple[str | None, int]:
        at = finding.tokens.start if finding.tokens else 0
        return finding.sequence, bisect_right(starts.get(finding.sequence or "", ()), at)

    causes = {(place(finding), finding.rule) for finding in found if finding.severity != "note"}
    # Both sides of a pair share their prompt, and the rows of a batch their collator, and so their faults.
    alike: dict[tuple[str, ...], list[Finding]] = {}
    for finding in found:
        if not any((place(finding), cause) in causes for cause in _GIVES_WAY_TO.get(finding.rule, ())):
            is_by_kind = batch.origin != "modelled" and finding.sequence is not None
            key = (finding.rule, finding.severity, finding.headline if is_by_kind else finding.message)
            alike.setdefault(key, []).append(finding)
    merged = [group[0] if batch.origin == "modelled" else _counted(batch, group) for group in alike.values()]
    return sorted(merged, key=lambda finding: SEVERITIES.index(finding.severity))


def _counted(batch: Batch, group: list[Finding]) -> Finding:
    if len(group) == 1:
        return group[0]
    total = sum(len(sequence.documents) for sequence in batch.sequences)
    noun = "document" if total > len(batch.sequences) else "sequence"
    return replace(group[0], message=f"{group[0].message} This is so in {len(group):,} of {count(total, noun)}.")
