"""What a view needs to draw one lane's tokens."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from inspector.core.sequence import IGNORED, TokenSequence
from inspector.core.targets import Target
from inspector.engines import Engine
from inspector.pipeline.results import LaneResult


class Chip(NamedTuple):
    token: int
    text: str
    """Not yet made visible."""
    kind: str
    state: str
    """`trained`, `masked`, `cut`, or `plain` where there are no labels."""
    label: int | None
    """What is trained here, if that is not the token itself."""
    seam: int | None
    """Where in `text` an answer begins: 0 before the token, more inside it."""
    severity: str | None
    """Of the gravest fault that concerns it."""
    repeats: int = 1
    """For a run of one media placeholder or of padding, which is drawn once: its length."""
    document: int | None = None
    """Counted from 1, if a packed sequence's document begins here."""
    is_padding: bool = False
    caption: str | None = None
    """Such as its tag."""


class Strip:
    """One sequence of one lane."""

    def __init__(self, number: int, lane: LaneResult, engine: Engine, sequence: TokenSequence) -> None:
        self.number, self.lane, self.engine, self.sequence = number, lane, engine, sequence
        self._target = sequence.target or Target()
        self.words = {word.tokens.start: word for word in self._target.words if word.tokens}
        """By the position of its first piece."""
        self.texts = {token: engine.text(token) for token in set(sequence.ids)}
        self._kinds = {token: engine.kind(token) for token in self.texts}
        self.documents = {own.start: n for n, own in enumerate(sequence.documents, 1)} if sequence.packed else {}
        """By the position where it begins, a packed document's number."""
        self.texts |= {token: "‹image›" for run in sequence.media if (token := sequence.ids[run.start]) < 0}
        self.spelt = tuple(map(self.texts.__getitem__, sequence.ids))
        """Each position's text."""
        self._kinds |= {sequence.ids[run.start]: "special" for run in sequence.media}
        self._seams = dict(
            filter(None, (self._seam(r.start if r.seam is None else r.seam) for r in sequence.layout.replies))
        )
        self._severities = {
            at: finding.severity
            for finding in reversed(lane.faults)
            if finding.sequence == sequence.name
            for at in finding.tokens or ()
        }
        padding = [*self._padding()]
        self._starts_padding = {run.start for run in padding}
        self._repeats = {run.start: len(run) for run in (*sequence.media, *padding)}
        self.folded = {at for run in (*sequence.media, *padding) for at in run[1:]}
        """The positions that the chip before them stands for."""
        self.first_difference = lane.served.first_differences[sequence.name] if lane.served else None
        """Of a served prompt from the trained one."""

    def state(self, position: int) -> str:
        if position in self.sequence.cut and self.sequence.is_cut:
            return "cut"
        if not self.sequence.marks_trained:
            return "plain"
        return "trained" if self._is_trained(position) else "masked"

    def _is_trained(self, position: int) -> bool:
        return self.sequence.is_trained(position) or position in (self._target.trained or ())

    def chip(self, position: int) -> Chip:
        token, label = self.sequence.ids[position], self.sequence.label(position)
        return Chip(
            token,
            self.texts[token],
            self._kinds[token],
            self.state(position),
            None if label in (token, IGNORED) else label,
            self._seams.get(position),
            self._severities.get(position),
            self._repeats.get(position, 1),
            self.documents.get(position),
            position in self._starts_padding,
            self._target.captions.get(position),
        )

    def _padding(self) -> Iterator[range]:
        """Runs of padding that would be drawn alike. What is trained there stays in sight token by token."""
        sequence = self.sequence

        def look(entry: tuple[int, int]) -> object:
            index, at = entry
            return at - index, sequence.ids[at], self.state(at), self._severities.get(at), at in self._seams

        idle = sorted(at for at, why in sequence.inserted.items() if why == "padding" and not self._is_trained(at))
        for _, alike in groupby(enumerate(idle), look):
            positions = [at for _, at in alike]
            yield range(positions[0], positions[-1] + 1)

    def _seam(self, character: int) -> tuple[int, int] | None:
        sequence = self.sequence
        position = sequence.overlapping(character, character).start
        if position >= len(sequence):
            return None
        text, after = self.texts[sequence.ids[position]], sequence.ends[position] - character
        crosses = sequence.starts[position] < character and len(text) > 1
        return position, max(len(text) - after, 1) if crosses else 0


def strips_by_name(lanes: Sequence[LaneResult]) -> dict[str, list[Strip]]:
    strips: dict[str, list[Strip]] = {}
    for number, lane in enumerate(lanes):
        if lane.engine:
            for sequence in lane.sequences:
                strips.setdefault(sequence.name, []).append(Strip(number, lane, lane.engine, sequence))
    return strips
