"""The words of a check and a diff, which the terminal and the page share. Tokens are quoted as in a finding."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from inspector.core.finding import SEVERITIES
from inspector.core.overlap import shared_prefix
from inspector.core.printable import count, listing, quote
from inspector.rules.document import spelt
from inspector.tokenizer.check import Observation, TokenizerCheck
from inspector.tokenizer.diff import Numbered, Stretch, TokenChange, TokenizerDiff
from inspector.tokenizer.probing import ProbeChange
from inspector.tokenizer.summary import Overview, flags_of
from inspector.views.wording import Verdict, faultless, with_left_out

_CONTEXT = 40
_KINDS = {"new": "new", "removed": "removed", "renumbered": "renumbered", "flags": "reflagged"}


class Listing(NamedTuple):
    title: str
    heads: tuple[str, ...]
    rows: list[tuple[str, ...]]
    left_out: int = 0


def check_verdict(check: TokenizerCheck) -> Verdict:
    return with_left_out(_check_verdict(check), check.ignored)


def _check_verdict(check: TokenizerCheck) -> Verdict:
    probes, findings = count(check.probe_count, "probe"), check.findings
    if not findings or findings[0].severity == "note":
        return faultless(extent=f" on {probes}", has_left_out=bool(check.ignored), notes=len(findings), doubt=None)
    counts = Counter(finding.severity for finding in findings)
    badge = ", ".join(count(counts[severity], severity) for severity in SEVERITIES[:2] if counts[severity])
    return Verdict(findings[0].severity, badge, f"On {probes}: {findings[0].headline}.")


def probe_names(observation: Observation) -> str:
    names = list(observation.probes)
    return f"probe{'s' * (len(names) > 1)}: {listing(names, 4)}" if names else ""


def added_tokens(summary: Overview, limit: int) -> Listing:
    added = sorted(summary.engine.added.items())
    rows = [(str(token), quote(flags.content), ", ".join(flags_of(flags))) for token, flags in added[:limit]]
    return Listing("Added tokens", ("Id", "Token", "Flags"), [*rows], len(added) - len(rows))


def diff_verdict(diff: TokenizerDiff) -> Verdict:
    tokens = Counter[str](change.kind for change in (*diff.added_tokens, *diff.vocabulary))
    changed = [count(tokens[kind], f"{word} token") for kind, word in _KINDS.items() if tokens[kind]]
    others = {"changed setting": len(diff.settings), "changed template": len(diff.templates)}
    changed += [count(number, noun) for noun, number in others.items() if number]
    sentences = [*_effects(diff)]
    if changed:
        sentences.append(f"{'In all' if diff.changes_ids else 'What else differs'}: {listing(changed)}.")
    if diff.probes.not_compared:
        sentences.append(f"Not compared: {count(len(diff.probes.not_compared), 'chat')} that only one side can render.")
    sentence = " ".join(sentences)
    if diff.changes_ids:
        return Verdict("warning", "ids differ", sentence)
    return (
        Verdict("note", "same ids", sentence) if changed else Verdict("ok", "same", f"No difference found. {sentence}")
    )


def _effects(diff: TokenizerDiff) -> Iterator[str]:
    if diff.loses_template:
        yield "The second has lost the chat template, so no chat gets the same ids. Copy it over."
    if diff.changes_automatic_tokens:
        yield "Every text gets other automatic tokens."
    if changed := len(diff.probes.changed):
        yield f"{changed} of {diff.probes.count} probes give{'s' * (changed == 1)} other ids."
    elif diff.changes_automatic_tokens or diff.loses_template:
        yield f"Apart from that, all {diff.probes.count} probes give the same ids."
    elif diff.changes_ids:
        yield f"Some ids stand for other tokens, though none of the {diff.probes.count} probes meets them."
    else:
        is_exact = not any(side.engine.approximations for side in diff.sides)
        yield f"All {diff.probes.count} probes give the same ids{'' if is_exact else ', within the limits marked ≈'}."
    if alike := diff.probes.alike_as_written:
        which = f"{alike} of those" if alike < changed else "that"
        yield f"AutoTokenizer causes {which}: with the loader `files`, the ids agree."


def diff_tables(diff: TokenizerDiff, limit: int) -> Iterator[Listing]:
    """Those that have rows."""
    for title, changes in (("Added tokens", diff.added_tokens), ("Vocabulary", diff.vocabulary)):
        if changes:
            rows = list(map(_token_row, changes[:limit]))
            yield Listing(title, ("Token", "Change", "Before", "After"), rows, len(changes) - len(rows))
    if diff.settings:
        yield Listing("Settings", ("Setting", "Before", "After"), [tuple(change) for change in diff.settings])


def probe_table(diff: TokenizerDiff) -> Listing:
    rows = [_probe_row(diff, probe) for probe in diff.probes.changed]
    return Listing("Probes whose ids differ, from the first difference", ("Probe", "Before", "After"), rows)


def condensed(stretches: list[Stretch]) -> Iterator[Stretch]:
    """Of what is the same, only the text beside a change."""
    for at, (kind, text) in enumerate(stretches):
        head, tail = text[:_CONTEXT] * (at > 0), text[-_CONTEXT:] * (at < len(stretches) - 1)
        is_long = kind == "same" and len(text) > len(head + tail) + 1
        yield Stretch(kind, f"{head}…{tail}" if is_long else text)


def _token_row(change: TokenChange) -> tuple[str, ...]:
    def side(entry: Numbered | None) -> str:
        return "absent" if entry is None else ", ".join([f"id {entry.id}", *entry.flags])

    return quote(change.text), _KINDS[change.kind], side(change.before), side(change.after)


def _probe_row(diff: TokenizerDiff, probe: ProbeChange) -> tuple[str, ...]:
    sides = zip(diff.sides, probe.ids, strict=True)
    readings = (spelt(side.engine, ids[shared_prefix(*probe.ids) :][:4]) for side, ids in sides)
    totals = (f"; {count(len(ids), 'token')} in all" * bool(ids) for ids in probe.ids)
    return probe.name, *map(str.__add__, readings, totals)
