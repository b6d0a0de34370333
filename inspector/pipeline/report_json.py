"""Results as the JSON of the contract. Objects per token are built only here: they cost as much as encoding."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from itertools import accumulate
from typing import Any

from inspector.core.batch import Batch
from inspector.core.finding import Finding
from inspector.core.sequence import IGNORED, TokenSequence
from inspector.engines import Engine
from inspector.pipeline.lines import Pointer, pointers, suggested_code
from inspector.pipeline.results import CheckedFix, LaneResult

_OWN_NAME = "tokenization-inspector"


def lane_json(result: LaneResult) -> dict[str, Any]:
    engine, served = result.engine, result.served
    return {
        **({"served_for": served.trained_lane, "first_difference": {**served.first_differences}} if served else {}),
        "name": result.name,
        "engine": engine.description if engine else None,
        "recipe": result.lane.recipe,
        "origin": result.batch and result.batch.origin,
        "task": result.batch and result.batch.task,
        "approximations": list(result.approximations),
        "error": result.error,
        "fate": None if result.error else result.fate,
        "sequences": [_sequence_json(sequence, engine) for sequence in _with_own_labels(result)] if engine else [],
        "findings": [finding_json(f, result.fix_for(f), result.advice_for(f), result.batch) for f in result.findings],
        "not_checked": not_checked_json(result.not_checked),
        "ignored": left_out_json(Counter(finding.rule for finding in result.ignored)),
    }


def finding_json(
    finding: Finding, fix: CheckedFix | None, advice: str | None, batch: Batch | None = None
) -> dict[str, Any]:
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "message": finding.message,
        "sequence": finding.sequence,
        "tokens": None if finding.tokens is None else [finding.tokens.start, finding.tokens.stop],
        "fix": fix and {"summary": fix.summary, "code": fix.code, "case": fix.pinned_case.to_dict()},
        "advice": None if fix else advice,
        **lines_json(pointers(batch, finding), suggested_code(batch, finding)),
    }


def lines_json(where: Sequence[Pointer], code: str | None) -> dict[str, Any]:
    return {"where": [pointer._asdict() for pointer in where], **({"suggested_code": code} if code else {})}


def left_out_json(counts: Mapping[str, int]) -> list[dict[str, Any]]:
    return [{"rule": rule, "findings": number} for rule, number in sorted(counts.items())]


def not_checked_json(reasons: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"rule": rule, "reason": reason} for rule, reason in reasons.items()]


def versions(engines: Iterable[Engine | None]) -> dict[str, str]:
    names = [_OWN_NAME, "transformers", "tokenizers", *(engine.library for engine in engines if engine)]
    return {name: found for name in names if (found := _version(name))}


def own_version() -> str | None:
    return _version(_OWN_NAME)


def made_with(lanes: Sequence[LaneResult]) -> dict[str, str]:
    """The versions that a report rests on. For a run they are its own, with its trainer."""
    given = next((lane.batch.example.given for lane in lanes if lane.batch), None)
    if measured := given and given.measured:
        return run_versions(measured.libraries, measured.trainer)
    return versions(lane.engine for lane in lanes)


def run_versions(libraries: Mapping[str, str], trainer: str | None) -> dict[str, str]:
    own = {_OWN_NAME: found} if (found := own_version()) else {}
    return {**({"trainer": trainer} if trainer else {}), **libraries, **own}


@cache
def _version(distribution: str) -> str | None:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return None


def _with_own_labels(result: LaneResult) -> Iterable[TokenSequence]:
    """A measured label stands at the token that is predicted, also where the loss does not shift."""
    if result.batch is None or result.batch.origin != "measured" or result.batch.facts.loss_shifts:
        return result.sequences
    return (replace(it, labels=it.labels and (IGNORED, *it.labels[:-1])) for it in result.sequences)


def _sequence_json(sequence: TokenSequence, engine: Engine) -> dict[str, Any]:
    facts = {token: (engine.piece(token) or "", engine.kind(token)) for token in set(sequence.ids)}
    rows = zip(sequence.ids, sequence.starts, sequence.ends, sequence.roles(), strict=True)
    extras = {"attention_mask": sequence.attention_mask, "token_type_ids": sequence.token_type_ids}
    as_given = {"position_ids": sequence.position_ids, "decoder_input_ids": sequence.decoder_input_ids}
    captions = sequence.target.captions if sequence.target else {}
    kept_before = [0, *accumulate(at not in sequence.cut for at in range(len(sequence)))]
    return {
        "name": sequence.name,
        "text": sequence.text,
        "input_ids": [*sequence.kept(sequence.ids)],
        "labels": None if sequence.labels is None else [*sequence.kept(sequence.labels)],
        **(sequence.target.as_given if sequence.target else {}),
        **{name: [*sequence.kept(values)] for name, values in extras.items() if values is not None},
        **{name: [*values] for name, values in as_given.items() if values is not None},
        "documents": [[kept_before[document.start], kept_before[document.stop]] for document in sequence.documents],
        **({"media": [[run.start, run.stop] for run in sequence.media]} if sequence.media else {}),
        "tokens": [
            {
                "id": token,
                "piece": facts[token][0],
                "start": start,
                "end": end,
                "kind": facts[token][1],
                "role": role,
                "cut": at in sequence.cut,
                **({"target": captions[at]} if at in captions else {}),
            }
            for at, (token, start, end, role) in enumerate(rows)
        ],
    }
