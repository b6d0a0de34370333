"""Gives a measured row the texts that it was encoded from, and with them the tokens that a limit cut off.

Afterwards the rules see it as they see a recipe's row.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from types import MappingProxyType

from inspector.core.engine import Encoded
from inspector.core.layout import Layout, Reply, Segment
from inspector.core.measurement import SourceText
from inspector.core.sequence import IGNORED, EncodedPart, Insertion, TokenSequence, reply_tokens
from inspector.pipeline.recovery.documents import joined
from inspector.templates.lane_tokenizer import LaneTokenizer


def with_sources(
    spelt: TokenSequence, sources: Sequence[SourceText], tokenizer: LaneTokenizer
) -> tuple[TokenSequence, Sequence[int]]:
    """Before its turns are read. Also gives each old position's new one."""
    if not sources or spelt.cut or (spelt.masking and spelt.masking.label_shift):
        return spelt, range(len(spelt))
    row = _RowWriter(spelt, tokenizer)
    for source, following in zip(sources, [*sources[1:], None], strict=True):
        if row.done <= source.start < source.stop <= len(spelt):
            row.add(source, following)
    return (row.finished(), row.places) if row.parts else (spelt, range(len(spelt)))


class _RowWriter:
    def __init__(self, spelt: TokenSequence, tokenizer: LaneTokenizer) -> None:
        self._spelt, self._tokenizer, self._markers = spelt, tokenizer, tokenizer.engine.marker_ids
        self.parts: list[EncodedPart] = []
        self.places: list[int] = []
        self._text = ""
        self._ids: list[int] = []
        self._labels: list[int] = []
        self._starts: list[int] = []
        self._ends: list[int] = []
        self._inserted: dict[int, Insertion] = {}
        self._cut: list[int] = []

    @property
    def done(self) -> int:
        """How many of the model's tokens are placed."""
        return len(self.places)

    def add(self, source: SourceText, following: SourceText | None) -> None:
        if source.is_words:
            self._add_words(source)
            return
        whole, kept = self._tokenizer.encode(source.texts[0]), [*self._spelt.ids[source.start : source.stop]]
        lost = len(whole.ids) - len(kept)
        before = 0 if whole.ids[: len(kept)] == kept else lost
        if lost < 0 or whole.ids[before : before + len(kept)] != kept:
            return  # This tokenizer reads the text otherwise than the run's did.
        self._spell(source.start, self._stray_positions(source))
        first, is_trained = len(self._ids), self._spelt.is_trained
        self._add_text(source.texts[0], whole)
        self._add_cut(whole.ids[:before], is_trained(min(source.start + 1, source.stop - 1)))
        self._keep(source.stop)
        # What a row's last text loses includes the answer, even if the cut falls in the prompt.
        positions = self._spelt.position_ids
        is_last = following is None or bool(positions and positions[following.start : following.start + 1] == (0,))
        self._add_cut(whole.ids[before + len(kept) :], is_last or is_trained(source.stop - 1))
        self.parts.append(EncodedPart(range(first, len(self._ids)), source))

    def _stray_positions(self, source: SourceText) -> range:
        """The automatic tokens between a masked part and a trained one. Others may open or close a document."""
        spelt, wrapping, between = self._spelt, self._tokenizer.engine.wrapping, range(self.done, source.start)
        if not self.parts or not between or spelt.is_trained(self.done - 1) or not spelt.is_trained(source.start):
            return range(0)
        automatic = (*wrapping.suffix * self.parts[-1].source.is_wrapped, *wrapping.prefix * source.is_wrapped)
        return between if spelt.ids[between.start : between.stop] == automatic else range(0)

    def _add_words(self, source: SourceText) -> None:
        """Once the ids end, the rest of the words were cut off."""
        ids, engine = self._spelt.ids, self._tokenizer.engine
        spacings = ["", " "]
        for word in (word for word in source.texts if self._tokenizer.encode(word).ids):
            at = max(self.done, source.start)
            while at < source.stop and ids[at] in self._markers and not engine.is_unknown(ids[at]):
                at += 1
            for space in spacings:
                own = (encoded := self._tokenizer.encode(space + word)).ids
                if own[: source.stop - at] == [*ids[at : min(at + len(own), source.stop)]]:
                    break
            else:
                return
            spacings.sort(key=space.__ne__)
            self._spell(at)
            self._text += " " * (bool(self._text) and not space)
            first = len(self._ids)
            self._add_text(space + word, encoded)
            self._keep(min(at + len(own), source.stop))
            self._add_cut(own[source.stop - at :], is_trained=False)
            self.parts.append(EncodedPart(range(first, len(self._ids)), source))

    def _add_text(self, text: str, encoded: Encoded) -> None:
        shift = len(self._text)
        self._starts += [start + shift for start in encoded.starts] if shift else encoded.starts
        self._ends += [end + shift for end in encoded.ends] if shift else encoded.ends
        self._text += text

    def _keep(self, stop: int) -> None:
        start, spelt = self.done, self._spelt
        self.places += range(len(self._ids), len(self._ids) + stop - start)
        self._ids += spelt.ids[start:stop]
        self._labels += (spelt.labels or ())[start:stop]

    def _add_cut(self, ids: list[int], is_trained: bool) -> None:
        self._cut += range(len(self._ids), len(self._ids) + len(ids))
        self._ids += ids
        self._labels += ids if is_trained else [IGNORED] * len(ids)

    def _spell(self, stop: int, automatic: range = range(0)) -> None:
        """Tokens that come from no known text stand for what they spell."""
        spelt = self._spelt
        for at in range(self.done, stop):
            self._starts.append(len(self._text))
            if insertion := "automatic" if at in automatic else spelt.inserted.get(at):
                self._inserted[len(self._starts) - 1] = insertion
            else:
                self._text += spelt.text[spelt.starts[at] : spelt.starts[at + 1] if at + 1 < len(spelt) else None]
            self._ends.append(len(self._text))
        self._keep(stop)

    def finished(self) -> TokenSequence:
        self._spell(len(self._spelt))
        spelt, places = self._spelt, self.places
        attention = [1] * len(self._ids)
        for place, value in zip(places, spelt.attention_mask or (), strict=False):
            attention[place] = value
        return replace(
            spelt,
            layout=Layout(self._text),
            ids=tuple(self._ids),
            starts=tuple(self._starts),
            ends=tuple(self._ends),
            labels=spelt.labels and tuple(self._labels),
            masking=spelt.masking
            and spelt.masking._replace(
                masked_as_padding=frozenset(places[at] for at in spelt.masking.masked_as_padding)
            ),
            inserted=MappingProxyType(self._inserted),
            cut=frozenset(self._cut),
            attention_mask=spelt.attention_mask and tuple(attention),
            media=tuple(range(places[run[0]], places[run[-1]] + 1) for run in spelt.media),
            parts=tuple(self.parts),
        )


def with_seams(sequence: TokenSequence, frame: Sequence[str], tokenizer: LaneTokenizer) -> TokenSequence:
    """After its turns are read. `frame` are the markers that stand in nearly every row, and so in none's own text."""
    if not sequence.parts:
        return sequence
    places, documents = zip(*sequence.packed or [(0, sequence)], strict=True)
    read = [_document(document, frame, tokenizer) for document in documents]
    if len(read) > 1:
        labels = sequence.labels and tuple(label for document in read for label in document.labels or ())
        sequence = replace(sequence, labels=labels, source="text" if sequence.cut else None)
    return joined(sequence, places, read)


def _document(document: TokenSequence, frame: Sequence[str], tokenizer: LaneTokenizer) -> TokenSequence:
    parts, engine = document.parts, tokenizer.engine
    covered = {at for part in parts for at in part.tokens}
    unexplained = {document.ids[at] for at in document.text_positions if at not in covered} - engine.marker_ids
    if not parts or (not document.cut and any(engine.text(token).strip() for token in unexplained)):
        return document
    spans = [(document.starts[part.tokens[0]], document.ends[part.tokens[-1]]) for part in parts]
    if parts[0].source.is_words:
        words = tuple(Segment(start, end, "text") for start, end in spans)
        return (
            document
            if document.layout.replies
            else replace(document, source="words", layout=Layout(document.text, words))
        )
    edges = {edge for span in spans for edge in span} - {0, len(document.text)}
    recovery = document.recovery
    if recovery:
        # A chat's text says where it ends. After another text, the code may have put an end token, which is cut too.
        is_cut = not document.chat and (recovery.is_cut or document.documents[0][-1] in document.cut)
        recovery = recovery._replace(is_cut=is_cut)
    document = replace(document, source="text", joins=tuple(sorted(edges)), recovery=recovery)
    if document.chat:
        return _with_cut_labels(document, tokenizer)
    layout = _with_prompt_ends(document)
    for prompt in parts[0].source.prompts if document.labels is None else ():
        start, seam, end = spans[0][0], spans[0][0] + prompt.characters, spans[0][1]
        segments = Segment(start, seam, "prompt"), Segment(seam, end, "answer")
        layout = Layout(document.text, segments, (Reply(seam, end, seam=seam),)) if seam < end else layout
    if recovery and layout.replies and all(reply.seam for reply in layout.replies):
        recovery = recovery._replace(why_no_roles=None)
    return replace(document, layout=_without_frame(layout, frame), recovery=recovery)


def _with_cut_labels(document: TokenSequence, tokenizer: LaneTokenizer) -> TokenSequence:
    """Of the tokens that were cut off, those of replies would have been trained."""
    if not (document.cut and document.labels and document.masking) or document.masking.trains_all:
        return document
    replies = (reply_tokens(document, tokenizer.engine, reply) for reply in document.layout.replies)
    masked = document.cut.difference(*(reply.with_closer for reply in replies))
    return replace(document, labels=tuple(IGNORED if at in masked else it for at, it in enumerate(document.labels)))


def _with_prompt_ends(document: TokenSequence) -> Layout:
    """A reply that was read off the labels starts where the code's own prompt ends, if it encoded one."""
    seams: dict[int, int] = {}
    for tokens, source in document.parts:
        seams[tokens.start] = first = document.starts[tokens.start]
        seams |= {tokens.start + prompt.tokens: first + prompt.characters for prompt in source.prompts}
    segments, replies = [*document.layout.segments], [*document.layout.replies]
    answers = {segment.start: at for at, segment in enumerate(segments) if at and segment.role == "answer"}
    for number, reply in enumerate(replies):
        seam, at = seams.get(document.overlapping(reply.start, reply.end).start), answers.get(reply.start)
        if seam and at and segments[at - 1].start < seam < reply.end:
            segments[at - 1], segments[at] = segments[at - 1]._replace(end=seam), segments[at]._replace(start=seam)
            replies[number] = reply._replace(start=seam, seam=seam)
    return Layout(document.text, tuple(segments), tuple(replies))


def _without_frame(layout: Layout, frame: Sequence[str]) -> Layout:
    if not frame:
        return layout
    pattern, segments = re.compile("|".join(map(re.escape, frame))), []
    for segment in layout.segments:
        markers = pattern.finditer(layout.text, segment.start, segment.end)
        edges = [segment.start, *(edge for marker in markers for edge in marker.span()), segment.end]
        segments += [segment._replace(start=a, end=b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]
    return layout._replace(segments=tuple(segments))
