"""Finds the documents in given ids, and whose text each stretch of them is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from types import MappingProxyType

from inspector.core.batch import Facts
from inspector.core.layout import Layout, concatenated
from inspector.core.markers import family
from inspector.core.sequence import Recovery, TokenSequence
from inspector.templates.chat_format import chat_format
from inspector.templates.lane_tokenizer import LaneTokenizer
from inspector.templates.roles import by_labels, by_turns, opens_a_chat, real_text
from inspector.templates.turns import Turn, read_turns

_NO_TEMPLATE = "the tokenizer has no chat template to show which text is whose"
_NO_HEADERS = "the chat template writes no headers by which to tell whose text is whose"
_NO_TURNS = "the ids hold none of the chat template's headers, which would show whose text is whose"


class Recoverer:
    def __init__(self, tokenizer: LaneTokenizer, facts: Facts) -> None:
        self._engine, self._facts = tokenizer.engine, facts
        has_template = tokenizer.template() is not None
        self._format = chat_format(tokenizer) if has_template else None
        self._why_no_roles = _NO_TURNS if self._format else _NO_HEADERS if has_template else _NO_TEMPLATE

    def recovered(
        self, sequences: Sequence[TokenSequence], marked_starts: Sequence[Sequence[int] | None]
    ) -> tuple[tuple[TokenSequence, ...], bool]:
        """Also whether packing carries documents over from one sequence to the next."""
        sequences = [*map(_with_extent, sequences)]
        turns = [*map(self._turns, sequences)]
        openers = {text for pair in zip(sequences, turns, strict=True) if (text := self._system_text(*pair))}
        starts = [
            [0, *(self._unmarked_starts(sequence, own, openers) if marked is None else marked)]
            for sequence, own, marked in zip(sequences, turns, marked_starts, strict=True)
        ]
        starts = [_real_starts(*pair) for pair in zip(sequences, starts, strict=True)]
        rows = [
            [self._read(_part(sequence, *edges)) for edges in pairwise([*own, len(sequence)])]
            if len(own) > 1
            else [self._read(sequence, own_turns)]
            for sequence, own, own_turns in zip(sequences, starts, turns, strict=True)
        ]
        splits = self._is_cut_into_blocks(rows)
        rows = self._in_the_light_of_all(rows, max(map(len, sequences)), splits=splits)
        return tuple(map(_joined, sequences, starts, rows)), splits

    def trains_whole_replies(self, sequences: Sequence[TokenSequence]) -> bool:
        """Whether each stretch of labels begins at or before a reply's first token, and ends with its closer."""
        for sequence in map(_with_extent, sequences):
            ends = [
                at for at in range(1, len(sequence)) if sequence.is_trained(at) and not _is_trained(sequence, at + 1)
            ]
            last_words = (sequence.ids[at - self._is_blank(sequence, at)] for at in ends)
            if not ends or not all(token in self._engine.marker_ids for token in last_words):
                return False
            for turn in self._turns(sequence):
                tokens = sequence.overlapping(turn.start, turn.end)
                if turn.role == "assistant" and len({*map(sequence.is_trained, tokens)}) > 1:
                    return False
        return True

    def _is_blank(self, sequence: TokenSequence, at: int) -> bool:
        return not self._engine.text(sequence.ids[at]).strip()

    def _turns(self, sequence: TokenSequence) -> list[Turn]:
        if self._format is None or (sequence.masking and not sequence.masking.is_causal):
            return []
        turns = read_turns(sequence, self._engine, self._format, *real_text(sequence))
        is_marked = any(self._engine.marker_pattern.search(turn.header) for turn in turns)
        return turns if is_marked or {"user", "assistant"} <= {turn.role for turn in turns} else []

    def _read(self, document: TokenSequence, turns: list[Turn] | None = None) -> TokenSequence:
        turns = self._turns(document) if turns is None else turns
        if self._format and turns:
            return by_turns(document, turns, self._engine, self._format)
        return replace(document, layout=by_labels(document, self._engine), recovery=Recovery(self._why_no_roles))

    def _system_text(self, sequence: TokenSequence, turns: list[Turn]) -> str | None:
        return sequence.text[turns[0].start : turns[0].end] if turns and turns[0].role == "system" else None

    def _unmarked_starts(self, sequence: TokenSequence, turns: list[Turn], openers: set[str]) -> Iterator[int]:
        if self._format is None or not turns:
            yield from self._starts_of_texts(sequence)
            return
        known = set(self._engine.marker_pattern.findall("".join(self._format.gaps["assistant", "user"])))
        separators = {self._engine.bos_id, self._engine.eos_id, self._engine.pad_id, *(self._engine.stop_ids or ())}
        lead = sequence.overlapping(real_text(sequence)[0], turns[0].opens)
        has_fragment = any(sequence.ids[at] in self._format.closer_ids for at in lead)
        has_fragment = has_fragment and not opens_a_chat(sequence, self._engine, self._format)
        for before, turn in zip([None, *turns], turns, strict=False):
            if turn.role not in ("system", "user") or not (
                before.role in ("user", "assistant") if before else has_fragment
            ):
                continue
            between = sequence.overlapping(before.end, turn.opens) if before else lead
            markers = [at for at in between if sequence.ids[at] in self._engine.marker_ids][1:]
            extra = [at for at in markers if sequence.ids[at] in separators and self._text(sequence, at) not in known]
            text = sequence.text[turn.start : turn.end]
            is_opener = text in openers or text.strip() == (self._format.default_system or "").strip()
            if extra and sequence.ids[extra[-1]] == self._engine.bos_id != self._engine.eos_id:
                yield extra[-1]
            elif extra or (turn.role == "system" and (is_opener or has_fragment or not turn.is_closed)):
                yield sequence.overlapping(turn.opens, turn.start).start

    def _text(self, sequence: TokenSequence, at: int) -> str:
        return self._engine.text(sequence.ids[at])

    def _starts_of_texts(self, sequence: TokenSequence) -> Iterator[int]:
        """After an end token: at a start token, or anywhere if all is trained."""
        engine, ids, masking = self._engine, sequence.ids, sequence.masking
        if masking is None or not masking.is_causal or family(sequence.text):
            return
        opener = engine.bos_id if engine.bos_id in engine.wrapping.prefix else None
        for at in range(2, len(ids)):
            is_after_end = ids[at - 1] == engine.eos_id != ids[at] and at - 1 not in sequence.inserted
            if is_after_end and (ids[at] == opener or (masking.trains_all and opener is None)):
                yield at

    def _is_cut_into_blocks(self, rows: list[list[TokenSequence]]) -> bool:
        """Some row ends in mid-chat where another begins so, or does so after whole chats."""
        if not any(document.chat for row in rows for document in row):
            return False
        is_packed = any(len(row) > 1 for row in rows)
        has_system = any(
            d.chat and d.chat.messages[0].role == "system" for row in rows for d in row if d.chat and d.chat.messages
        )
        starts = any(self._starts_late(row[0], has_system=has_system) for row in rows)
        cut = [row for row in rows if _recovery(row[-1]).ends_inside and len(row[-1]) - 1 not in row[-1].inserted]
        follows_whole = any(not _recovery(document).ends_inside for row in cut for document in row[:-1])
        return follows_whole or (starts and (is_packed or (len(rows) > 1 and bool(cut))))

    def _starts_late(self, document: TokenSequence, *, has_system: bool = True) -> bool:
        recovery, closers = _recovery(document), self._format.closer_ids if self._format else frozenset()
        lacks_system = has_system and any(departure.is_opening for departure in recovery.departures or ())
        return (
            recovery.starts_inside or lacks_system or (document.chat is None and not closers.isdisjoint(document.ids))
        )

    def _in_the_light_of_all(
        self, rows: list[list[TokenSequence]], width: int, *, splits: bool
    ) -> list[list[TokenSequence]]:
        """What one document leaves open, the others may show: whether prompts are trained, and what a limit cut."""
        documents = [document for row in rows for document in row]
        chats = [d for d in documents if d.chat and d.masking and d.recovery and not d.recovery.starts_inside]
        masks_prompts = any(d.masking and not d.masking.trains_all and d.trained_count for d in chats)
        some_end = any(d.recovery and not d.recovery.ends_inside for d in chats)

        def settled(document: TokenSequence, row: list[TokenSequence]) -> TokenSequence:
            recovery, masking = _recovery(document), document.masking
            length = sum(part.kept_length for part in row)
            fills_row = document is row[-1] and len(document) - 1 not in document.inserted
            is_at_limit = length == self._facts.limit or splits or (length >= width and some_end)
            is_open = recovery.ends_inside or (document.chat is None and splits)
            recovery = replace(recovery, is_cut=is_open and fills_row and is_at_limit)
            if splits and document is row[0] and (document.chat is None or self._starts_late(document)):
                departures = recovery.departures and tuple(d for d in recovery.departures if not d.is_opening)
                recovery = replace(recovery, starts_inside=True, departures=departures)
            if masking and masks_prompts and document.chat:
                masking = replace(masking, trains_all=False)
            return replace(document, recovery=recovery, masking=masking)

        return [[settled(document, row) for document in row] for row in rows]


def _recovery(document: TokenSequence) -> Recovery:
    return document.recovery or Recovery()


def _is_trained(sequence: TokenSequence, at: int) -> bool:
    return at < len(sequence) and sequence.is_trained(at)


def _with_extent(sequence: TokenSequence) -> TokenSequence:
    """Says whether all of it is trained. No collator trains the first token, and few train a placeholder."""
    masking = sequence.masking
    if masking is None or not masking.is_causal:
        return sequence
    excused = {*(at for run in sequence.media for at in run), *masking.masked_as_padding}
    real = [at for at in sequence.text_positions[1:] if at not in excused]
    return replace(sequence, masking=replace(masking, trains_all=bool(real) and all(map(sequence.is_trained, real))))


def _real_starts(sequence: TokenSequence, starts: list[int]) -> list[int]:
    """Padding is no document: it goes with the one before it."""
    stretches = pairwise([*starts, len(sequence)])
    real = [start for start, stop in stretches if any(at not in sequence.inserted for at in range(start, stop))]
    return [0, *real[1:]]


def _part(sequence: TokenSequence, start: int, stop: int) -> TokenSequence:
    first = sequence.starts[start]
    last = sequence.starts[stop] if stop < len(sequence) else len(sequence.text)
    inside = range(start, stop)
    masking = sequence.masking and replace(
        sequence.masking,
        masked_as_padding=frozenset(at - start for at in inside if at in sequence.masking.masked_as_padding),
    )
    part = TokenSequence(
        sequence.name,
        Layout(sequence.text[first:last]),
        sequence.ids[start:stop],
        tuple(at - first for at in sequence.starts[start:stop]),
        tuple(min(at, last) - first for at in sequence.ends[start:stop]),
        sequence.labels and sequence.labels[start:stop],
        masking,
        MappingProxyType({at - start: sequence.inserted[at] for at in inside if at in sequence.inserted}),
        frozenset(at - start for at in sequence.cut if at in inside),
        attention_mask=sequence.attention_mask and sequence.attention_mask[start:stop],
        media=tuple(
            range(run.start - start, min(run.stop, stop) - start) for run in sequence.media if run[0] in inside
        ),
    )
    return _with_extent(part)


def _joined(sequence: TokenSequence, starts: list[int], documents: list[TokenSequence]) -> TokenSequence:
    if len(documents) == 1:
        return documents[0]
    layout = concatenated(document.layout for document in documents)
    return replace(sequence, layout=layout, packed=tuple(zip(starts, documents, strict=True)))
