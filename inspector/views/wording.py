"""The sentences that every view shares."""

from collections import Counter
from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import NamedTuple

from inspector.core.finding import SEVERITIES, Finding
from inspector.core.printable import count, listing
from inspector.core.sequence import TokenSequence
from inspector.pipeline.results import LaneResult
from inspector.rules import doubt


class Verdict(NamedTuple):
    tone: str
    """A severity, `unsure` or `ok`."""
    badge: str
    sentence: str

    @property
    def word(self) -> str:
        """As the JSON has it. A note here says that the claim is about less than was asked."""
        return {"ok": "clean", "note": "unsure"}.get(self.tone, self.tone)


def letter(lane: int) -> str:
    return ascii_uppercase[lane % 26]


def ranked(lanes: Sequence[LaneResult]) -> list[tuple[int, Finding]]:
    """Every lane's findings with that lane's number, gravest first."""
    findings = [(number, finding) for number, lane in enumerate(lanes) for finding in lane.findings]
    return sorted(findings, key=lambda pair: SEVERITIES.index(pair[1].severity))


def verdict(lanes: Sequence[LaneResult]) -> Verdict:
    return with_left_out(_verdict(lanes), Counter(finding.rule for lane in lanes for finding in lane.ignored))


def with_left_out(verdict: Verdict, ignored: Mapping[str, int], accepted: int = 0) -> Verdict:
    """Says how many findings the verdict does not count: `ignored` by rule, and those that a baseline accepts."""
    tone, badge, sentence = verdict
    counts = {"ignored": sum(ignored.values()), "accepted": accepted}
    if tone == "ok" and any(counts.values()):
        badge = ", ".join(f"{number:,} {how}" for how, number in counts.items() if number)
    if ignored:
        sentence += (
            f" {count(counts['ignored'], 'finding was', 'findings were')} ignored: {listing(sorted(ignored), 4)}."
        )
    if accepted:
        sentence += f" The baseline accepts {count(accepted, 'finding')}."
    return Verdict(tone, badge, sentence)


def faultless(*, extent: str, has_left_out: bool, notes: int, doubt: str | None, more: str = "") -> Verdict:
    """`extent` says what was judged, as in " in 400 rows", and `more` is further sentences."""
    opening = f"No {'other ' * has_left_out}fault found{extent}"
    if doubt:
        return Verdict("unsure", "unsure", f"{opening}, but {doubt}.{more}")
    return Verdict("ok", count(notes, "note") if notes else "clean", f"{opening}.{more}")


def _verdict(lanes: Sequence[LaneResult]) -> Verdict:
    lanes = _trained(lanes)
    findings = ranked(lanes)
    faults = [(number, finding) for number, finding in findings if finding.severity != "note"]
    failed = [number for number, lane in enumerate(lanes) if lane.error]
    shown = [lane for lane in lanes if lane.engine and not lane.error]
    judging = [lane for lane in lanes if not lane.set_aside]
    if faults:
        gravest = faults[0][1]
        alike = [number for number, f in faults if (f.headline, f.severity) == (gravest.headline, gravest.severity)]
        badge = count(sum(finding.severity == gravest.severity for _, finding in faults), gravest.severity)
        sentence = f"In {_lanes(alike)} {gravest.headline}." if len(judging) > 1 else f"{_capital(gravest.headline)}."
        return Verdict(gravest.severity, badge, sentence)
    if failed and not shown and all(lanes[number].batch for number in failed):
        return Verdict("error", "not judged", lanes[failed[0]].error or "")
    if failed:
        rest = " No fault found in the rest." * bool(shown)
        return Verdict("error", "not shown", f"{_capital(_lanes(failed))} could not be shown.{rest}")
    if not shown:
        return Verdict("note", "loading", "Waiting for the tokenizer.")
    is_trained = any(sequence.trains for lane in shown for sequence in lane.sequences)
    is_asked = any(lane.batch and lane.batch.task in ("prompt", "choice") for lane in shown)
    is_encoded = not (is_trained or is_asked)
    found = faultless(
        extent=" in the encoding" * is_encoded,
        has_left_out=any(lane.ignored for lane in lanes),
        notes=len(findings),
        doubt=doubt(entry for lane in shown for entry in lane.not_checked.items()),
        more=" Nothing is trained here." * is_encoded,
    )
    if any(lane.batch and lane.batch.origin == "measured" for lane in shown):
        return Verdict("note", "part of a run", f"{found.sentence} This says nothing of the run's other rows.")
    if len({tuple((*it.kept(it.ids), *it.kept(it.labels or ())) for it in lane.sequences) for lane in shown}) > 1:
        return found._replace(sentence=f"The lanes differ. Each by itself: {found.sentence}")
    return found


def size(sequence: TokenSequence, limit: int | None) -> str:
    """size(...) == "11 tokens, 2 trained" """
    facts = [count(sequence.kept_length, "token")]
    if sequence.marks_trained:
        facts.append(f"{sequence.trained_count:,} trained")
    if sequence.packed:
        facts.append(count(len(sequence.packed), "document"))
    if sequence.is_cut:
        facts.append(f"{len(sequence.cut):,} cut")
    elif limit and sequence.name.startswith("as-"):
        facts.append(f"{'over' if len(sequence) > limit else 'within'} the limit of {limit:,}")
    return ", ".join(filter(None, [*facts, sequence.target.summary if sequence.target else ""]))


def outcome(lane: LaneResult) -> str:
    if not lane.sequences:
        return "row dropped"
    told = size(lane.sequences[0], lane.limit) if len(lane.sequences) == 1 else count(len(lane.sequences), "sequence")
    if lane.served is None:
        return told
    at = next((at for at in lane.served.first_differences.values() if at is not None), None)
    trained = f"lane {letter(lane.served.trained_lane)}"
    return f"{told}, the same as in {trained}" if at is None else f"{told}, unlike {trained} from token {at:,} on"


def encoder(lane: LaneResult) -> str:
    return lane.engine.description if lane.engine and lane.served is None else ""


def source(lane: LaneResult) -> str:
    """Where the ids came from: the recipe, or the trainer itself."""
    origin = lane.batch.origin if lane.batch else "modelled"
    if lane.served:
        return f"the last reply's prompt, {origin}"
    return (lane.lane.recipe or "") if origin == "modelled" else f"{origin} ids"


def settings(lane: LaneResult) -> str:
    """What the user set besides the source and the recipe, so that a picture says how it was made."""
    fields = lane.lane.to_dict()
    facts = [f"{key}={fields[key]}" for key in ("loader", "max_length") if key in fields]
    facts += ["own template"] * ("template" in fields)
    for group in ("options", "overrides", "template_args", "model"):
        for key, value in fields.get(group, {}).items():
            if key == "server":
                continue
            shown = [token["content"] for token in value] if key == "added_tokens" else value
            facts.append(f"{key}={shown!r}" if len(repr(shown)) <= 60 else f"own {key}")
    return ", ".join(facts)


def unchecked(lanes: Sequence[LaneResult]) -> list[tuple[str, str, str]]:
    """Each rule that was not checked, its reason, and in which lanes if not in all."""
    lanes, places = _trained(lanes), dict[tuple[str, str], list[int]]()
    judging = sum(not lane.set_aside for lane in lanes)
    for number, lane in enumerate(lanes):
        for entry in lane.not_checked.items():
            places.setdefault(entry, []).append(number)
    return [(*entry, _lanes(numbers) if len(numbers) < judging else "") for entry, numbers in places.items()]


def _trained(lanes: Sequence[LaneResult]) -> list[LaneResult]:
    return [lane for lane in lanes if lane.served is None]


def _lanes(numbers: list[int]) -> str:
    letters = [*map(letter, dict.fromkeys(numbers))]
    return f"lane{'s' * (len(letters) > 1)} {listing(letters)}"


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
