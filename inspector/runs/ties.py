"""Ties each row's ids to the texts that they were encoded from, and learns what only many rows show."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from inspector.core.engine import Engine
from inspector.core.example import GivenIds, GivenRow
from inspector.core.markers import MARKER_SHAPE
from inspector.core.measurement import SourcePrompt, SourceText
from inspector.core.sequence import IGNORED
from inspector.pipeline.recovery.cuts import piled_length
from inspector.runs.answers import AnswerIndex
from inspector.runs.texts import Known, TextIndex

_MOST_MISSES, _MOST_RIVALS, _MOST_MARKERS = 3, 4, 1000
_NEARLY_EVERY = 0.8


class _Tie(NamedTuple):
    start: int
    stop: int
    known: Known

    @property
    def is_partial(self) -> bool:
        return self.stop - self.start < self.known.length


class RowTier:
    def __init__(self, index: TextIndex, engine: Engine) -> None:
        self._index, self._engine = index, engine
        self.answers = AnswerIndex(engine)
        self._tied = self._partial = self._headless = 0
        self._markers, self._lengths = Counter[str](), Counter[int]()

    def tied(self, given: GivenIds) -> GivenIds:
        measured = given.measured
        assert measured
        is_scored = measured.outcome == "choices"
        if is_scored:
            given = given._replace(rows=tuple(map(self._with_last_id, given.rows)))
        given = given._replace(rows=tuple(map(self.answers.answered, given.rows)))
        ties = [self._of_row(row) for row in given.rows]
        # A text that packing carries over has its rest at the start of another row. One that a limit cuts has not.
        splits = 2 * self._headless >= self._partial > 0
        rows = [
            own.model_copy(
                update={"sources": [self._source(row, it, is_scored) for it in found if not (splits and it.is_partial)]}
            )
            if own.generated_from is None
            else own
            for row, own, found in zip(given.rows, measured.rows, ties, strict=True)
        ]
        frame = [marker for marker, count in self._markers.items() if count >= max(2, _NEARLY_EVERY * self._tied)]
        learnt = {"rows": rows, "frame": frame, "limit": piled_length(self._lengths), "splits_documents": splits}
        return given._replace(measured=measured.model_copy(update=learnt))

    def _with_last_id(self, row: GivenRow) -> GivenRow:
        """A choice's last token is only scored, so careful code does not give it to the model."""
        ids = row.ids[row.ids[:1] == self._engine.wrapping.prefix[:1] :]
        whole, _ = self._index.longest_within(ids)
        is_whole = whole and whole.length == len(ids) and self._scored_prompt(whole)
        if is_whole or 0 in (row.attention_mask or ()) or (last := self._index.next_id(ids)) is None:
            return row
        return GivenRow(row.name, (*row.ids, last), None, (1,) * (len(row.ids) + 1))

    def _scored_prompt(self, known: Known) -> Known | None:
        """The text that it begins with, and that the code encoded alone. A longer such text is another choice's."""
        openings = [*islice(self._index.openings(known.texts[0]), _MOST_RIVALS)] * (not known.call.is_words)
        return next((it for it in reversed(openings) if 2 * it.length >= max(openings[0].length, 4)), None)

    def _of_row(self, row: GivenRow) -> list[_Tie]:
        mask = row.attention_mask
        real = range(mask.index(1), len(mask) - mask[::-1].index(1)) if mask and 1 in mask else range(len(row.ids))
        self._lengths[len(real)] += 1
        if self._index.is_empty:
            return []
        ties, is_headless = [], False
        for start, stop in pairwise([real.start, *(row.document_starts or ()), real.stop]):
            own = [*self._of_document(row.ids, start, stop)]
            is_headless |= not self._is_bare(row.ids[start : own[0].start if own else stop])
            ties += own
        # A text of a token or two is found in any row.
        if any(tie.stop - tie.start > 2 for tie in ties):
            self._tied += 1
            self._headless += is_headless
            self._partial += any(tie.is_partial for tie in ties)
            markers = {
                it for tie in ties for it in MARKER_SHAPE.findall(tie.known.texts[0])
            } - self._engine.added_ids.keys()
            self._markers.update(markers if len(self._markers) < _MOST_MARKERS else markers & self._markers.keys())
        return ties

    def _of_document(self, ids: Sequence[int], at: int, stop: int) -> Iterator[_Tie]:
        misses = 0
        while at < stop:
            # In a stretch from no known text, the next text is looked for only after a marker.
            is_worth_asking = misses < _MOST_MISSES or ids[at - 1] in self._engine.marker_ids
            if is_worth_asking and (tie := self._tie_at(ids, at, stop)):
                yield tie
                at, misses = tie.stop, 0
            else:
                at, misses = at + 1, misses + 1

    def _tie_at(self, ids: Sequence[int], at: int, stop: int) -> _Tie | None:
        whole, shared = self._index.longest_within(ids[at:stop])
        length = whole.length if whole else 0
        if not self._is_bare(ids[at + length : at + shared]) and self._may_follow_cut(ids, at + shared, stop):
            rivals = sorted(self._index.continuing(ids[at : at + shared], _MOST_RIVALS + 1), key=lambda it: it.length)
            # A prompt and its continuations are one text. Rows that only begin alike leave open which it was.
            is_one_text = all(rival.texts[0].startswith(rivals[0].texts[0]) for rival in rivals)
            if rivals and len(rivals) <= _MOST_RIVALS and is_one_text and shared > _MOST_MISSES:
                return _Tie(at, at + shared, rivals[-1])
        return whole and _Tie(at, at + length, whole)

    def _may_follow_cut(self, ids: Sequence[int], at: int, stop: int) -> bool:
        """Nothing, or another text. Ids that go on otherwise were changed, as for a masked model, and not cut."""
        at = next((place for place in range(at, stop) if ids[place] not in self._engine.special_ids), stop)
        if self._is_bare(ids[at:stop]):
            return True
        whole, shared = self._index.longest_within(ids[at:stop])
        return whole is not None or self._is_bare(ids[at + shared : stop])

    def _is_bare(self, ids: Sequence[int]) -> bool:
        """Of any text: only markers and whitespace."""
        return all(token in self._engine.marker_ids or not self._engine.text(token).strip() for token in ids)

    def _source(self, row: GivenRow, tie: _Tie, is_scored: bool) -> SourceText:
        call, prompts = tie.known.call, [*self._prompts(row, tie, is_scored)]
        return SourceText(texts=tie.known.texts, start=tie.start, stop=tie.stop, prompts=prompts, **call._asdict())

    def _prompts(self, row: GivenRow, tie: _Tie, is_scored: bool) -> Iterator[SourcePrompt]:
        if is_scored and (prompt := self._scored_prompt(tie.known)):
            yield SourcePrompt(characters=len(prompt.texts[0]), tokens=prompt.length, where=prompt.call.where)
        labels = (row.labels or ())[tie.start : tie.stop + 1] if len(row.labels or ()) == len(row.ids) else ()
        # No first token is trained, so labels that begin at the second follow no prompt.
        firsts = {at for at in range(2, len(labels)) if labels[at - 1] == IGNORED != labels[at]}
        wrapping = self._engine.wrapping
        miscounts = (0, len(wrapping.suffix), len(wrapping.prefix), -len(wrapping.prefix))
        for opening in self._index.openings(tie.known.texts[0]) if firsts and not tie.known.call.is_words else ():
            for tokens in [count for extra in miscounts if (count := opening.length + extra) in firsts][:1]:
                firsts.remove(tokens)
                yield SourcePrompt(characters=len(opening.texts[0]), tokens=tokens, where=opening.call.where)
