"""Finds the documents in given ids, and whose text each stretch of them is."""

from collections.abc import Sequence
from dataclasses import replace

from inspector.core.batch import Facts
from inspector.core.sequence import Recovery, TokenSequence
from inspector.pipeline.recovery.boundaries import starts_of_chats, starts_of_texts
from inspector.pipeline.recovery.cuts import Rows, splits_documents, with_cuts
from inspector.pipeline.recovery.documents import joined, split, with_extent
from inspector.templates.chat_format import chat_format
from inspector.templates.lane_tokenizer import LaneTokenizer
from inspector.templates.roles import by_labels, by_turns, real_text
from inspector.templates.turns import Turn, read_turns

_GIVE = "Give the template that you train with or the row's text, or measure the run with `inspector run`"
_NO_TEMPLATE = f"the tokenizer has no chat template to show which text is whose. {_GIVE}"
_NO_HEADERS = f"the chat template writes no headers by which to tell whose text is whose. {_GIVE}"
_NO_TURNS = f"the ids hold none of the chat template's headers, which would show whose text is whose. {_GIVE}"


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
        sequences = [*map(with_extent, sequences)]
        turns = [*map(self._turns, sequences)]
        firsts = ((sequence, own[0]) for sequence, own in zip(sequences, turns, strict=True) if own)
        opening_texts = {sequence.text[turn.start : turn.end] for sequence, turn in firsts if turn.role == "system"}
        rows, places = [], []
        for sequence, own, marked in zip(sequences, turns, marked_starts, strict=True):
            parts = split(sequence, self._unmarked_starts(sequence, own, opening_texts) if marked is None else marked)
            rows.append([self._read(part, own if part is sequence else self._turns(part)) for part in parts.values()])
            places.append([*parts])
        closer_ids = self._format.closer_ids if self._format else frozenset()
        splits = (self._facts.splits_documents and any(turns)) or splits_documents(rows, closer_ids)
        rows = _with_one_intent(with_cuts(rows, closer_ids, self._facts.limit, splits=splits))
        return tuple(map(joined, sequences, places, rows)), splits

    def trains_whole_replies(self, sequences: Sequence[TokenSequence]) -> bool:
        """Whether each stretch of labels begins at or before a reply's first token, and ends with its closer."""
        for sequence in map(with_extent, sequences):
            trained = {at for at in range(1, len(sequence)) if sequence.is_trained(at)}
            ends = [at for at in trained if at + 1 not in trained]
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

    def _read(self, document: TokenSequence, turns: list[Turn]) -> TokenSequence:
        if self._format and turns:
            return by_turns(document, turns, self._engine, self._format)
        return replace(document, layout=by_labels(document, self._engine), recovery=Recovery(self._why_no_roles))

    def _unmarked_starts(self, sequence: TokenSequence, turns: list[Turn], opening_texts: set[str]) -> list[int]:
        if self._format and turns:
            return [*starts_of_chats(sequence, turns, self._engine, self._format, opening_texts)]
        return [*starts_of_texts(sequence, self._engine)]


def _with_one_intent(rows: Rows) -> Rows:
    """Where one whole chat of a batch has its prompts masked, no other is meant to be trained throughout."""
    chats = (d for row in rows for d in row if d.chat and d.recovery and not d.recovery.starts_inside)
    if not any(chat.masking and not chat.masking.trains_all and chat.trained_count for chat in chats):
        return rows

    def for_replies(document: TokenSequence) -> TokenSequence:
        masking = document.masking
        return replace(document, masking=masking._replace(trains_all=False)) if masking and document.chat else document

    return [[*map(for_replies, row)] for row in rows]
