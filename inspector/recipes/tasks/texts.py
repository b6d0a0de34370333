"""Whole texts that get a class, a score or a vector: classifiers, rerankers and embedding models."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from inspector.core.engine import Engine
from inspector.core.errors import InspectorError
from inspector.core.example import MalformedRow, Piece
from inspector.core.printable import quote
from inspector.core.targets import Target
from inspector.inputs.columns import Columns, text_piece
from inspector.recipes.draft import Draft
from inspector.recipes.generic.options import GenericOptions
from inspector.recipes.recipe import Limit
from inspector.recipes.tasks.task import TRUNCATION_LINE, RowTask, encoded, names_of, whole_number
from inspector.templates.lane_tokenizer import LaneTokenizer

_FIRSTS = ("anchor", "query", "sentence1", "text1", "text_a", "premise", "question1", "question", "text", "sentence")
_SECONDS = (
    *("positive", "pos", "sentence2", "text2", "text_b", "hypothesis", "question2", "text_pair"),
    *("passage", "document", "sentence", "text"),
)
_NEGATIVE = re.compile(r"neg(atives?)?(_\d+)?")
_LABELS = ("label", "score", "labels")


def _names(columns: Columns) -> list[str]:
    first = columns.first(*_FIRSTS)
    second = columns.first(*(name for name in _SECONDS if name != first))
    others = [key for key, value in columns.items() if value is not None and _NEGATIVE.fullmatch(key.strip().lower())]
    return [first, second, *others] if first and second else [first] if first else []


def _fits(columns: Columns, engine: Engine | None) -> bool:
    """A text with no label may be meant for anything, unless the model says."""
    names = _names(columns)
    if columns.first("answer", "answers", "output", "response", "completion") or names in ([], ["question"]):
        return False
    is_plain = "text" in names and {*names} <= {"text", "text_pair"}
    return not is_plain or bool(columns.first("label") or (engine and engine.text_limit))


def _pieces(columns: Columns, names: Sequence[str], role: str) -> Iterator[tuple[str, Piece]]:
    """A column of negatives may hold several."""
    for name in names:
        if isinstance(texts := columns[name], list):
            for at, text in enumerate(texts):
                yield f"{name}-{at}", text_piece(text, role, (*columns.path(name), at))
        else:
            yield name, columns.piece(name, role)


def _build(columns: Columns, tokenizer: LaneTokenizer, options: GenericOptions, limit: int | None) -> list[Draft]:
    engine, names = tokenizer.engine, _names(columns) or ["text"]
    is_for_vectors = engine.head != "class" and (engine.text_limit or names[1:2] in (["positive"], ["pos"]))
    is_joined = not is_for_vectors if options.join_columns is None else options.join_columns
    if is_joined and len(names) > 1:
        first = columns.piece(names[0], "text")
        inputs = {
            name: [first, second][: 1 + bool(second.text)] for name, second in _pieces(columns, names[1:], "pair")
        }
    else:
        inputs = {name: [piece] for name, piece in _pieces(columns, names, "text")}
    if not inputs:
        raise MalformedRow("no text", f"`{names[-1]}` is an empty list, so there is no text to encode.")
    if len(inputs) > (most := tokenizer.access.limits.sequences):
        raise InspectorError(f"The row has {len(inputs):,} texts and the limit is {most:,}. Remove some.")
    label, sequences = columns[columns.first(*_LABELS) or "label"], []
    for name, sides in inputs.items():
        sequences.append(encoded(tokenizer, name if len(inputs) > 1 else "main", sides, options, limit))
        sequences[-1].target = of_ids(label if len(sequences) == 1 else None, names_of(engine, options, "class"))
    return sequences


def of_ids(label: object, names: Sequence[str]) -> Target:
    if not isinstance(label, int | float | str):
        return Target()
    with suppress(MalformedRow):
        if not isinstance(label, float) and 0 <= (number := whole_number(label, "label")) < len(names):
            return Target(summary=f"label {number}, {quote(names[number], 40)}", as_given={"label": number})
    return Target(summary=f"label {quote(label, 40) if isinstance(label, str) else label}", as_given={"label": label})


def _own_limit(engine: Engine) -> Limit:
    if engine.text_limit:
        return Limit(engine.text_limit, "the model's max_seq_length", "model.max_seq_length = {}")
    # Only the script would cut a classifier's text, so a longer one is too long for the model.
    return Limit(None, "max_length", TRUNCATION_LINE)


TASK = RowTask(
    "score",
    "whole-texts",
    "For a classifier, a reranker or an embedding model: each text, or each pair",
    (*_FIRSTS, *_SECONDS, "negative", *_LABELS),
    _fits,
    _build,
    "Texts for an embedding model",
    {"anchor": "How do I tie a bowline?", "positive": "Make a small loop first.", "negative": "Boil the pasta."},
    {"tokenizer": "sentence-transformers/all-MiniLM-L6-v2"},
    own_limit=_own_limit,
)
