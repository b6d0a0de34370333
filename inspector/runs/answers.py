"""Finds, for a window over a passage, the answers that the dataset's row has."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from inspector.core.engine import Engine
from inspector.core.example import GivenRow
from inspector.core.spelling import letters_of, sides_of
from inspector.probe.records import RowAnswers

_LONGEST_QUESTION = 1000


@dataclass(eq=False)
class _Row:
    passage: str
    answers: list[str]
    is_held: list[bool] = field(default_factory=list)
    """For each of its windows so far."""


class AnswerIndex:
    """Texts are compared as the tokenizer spells them, which stripping or lower-casing does not change."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._by_question: dict[str, list[_Row]] = {}
        self._passages: dict[str, str] = {}
        self._letters = lru_cache(1024)(lambda text: letters_of(engine, engine.codec.encode(text).ids))

    def add(self, rows: Iterable[RowAnswers]) -> None:
        for texts, answers in rows:
            passage = max(texts, key=len, default="")
            row = _Row(self._passages.setdefault(passage, passage), answers)
            for text in (text for text in texts if text is not passage and len(text) < _LONGEST_QUESTION):
                self._by_question.setdefault(self._letters(text), []).append(row)

    def answered(self, row: GivenRow) -> GivenRow:
        if not (self._by_question and row.target and row.target.span):
            return row
        sides = [letters_of(self._engine, row.ids[it.start : it.stop]) for it in sides_of(self._engine, row.ids)]
        for question, window in (sides, sides[::-1]) if len(sides) == 2 else ():
            if found := [it for it in self._by_question.get(question, ()) if window in self._letters(it.passage)]:
                for own in found:
                    own.is_held.append(row.target.span[1] > 0)
                answers = [*dict.fromkeys(answer for own in found for answer in own.answers)]
                return row._replace(target=row.target.model_copy(update={"answers": answers}))
        return row

    def never_held(self) -> list[str]:
        """The answers of the rows whose every window is trained to have none."""
        rows = dict.fromkeys(row for own in self._by_question.values() for row in own)
        return [row.answers[0] for row in rows if row.answers and row.is_held and not any(row.is_held)]
