"""A tag for each word, laid on its pieces as transformers' `run_ner.py` does."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from inspector.core.engine import Engine
from inspector.core.example import GivenRow, MalformedRow, Piece
from inspector.core.layout import layout_of
from inspector.core.sequence import IGNORED, TokenSequence
from inspector.core.targets import Tags, Word
from inspector.inputs.columns import Columns, text_piece
from inspector.recipes import parts
from inspector.recipes.draft import Draft
from inspector.recipes.generic.options import GenericOptions
from inspector.recipes.generic.untrained import cut_as_tokenizer
from inspector.recipes.tasks.task import RowTask, names_of, whole_number
from inspector.templates.lane_tokenizer import LaneTokenizer

_WORDS = ("tokens", "words")
TAG_COLUMNS = ("ner_tags", "tags", "labels", "pos_tags", "chunk_tags", "upos", "ner", "label")
# A masked model's labels are ids, and in any vocabulary most of those are larger.
_MOST_TAGS = 500
_OWN_NUMBERS = (
    "Nothing names all the tags, so they are numbered within this row. For your own numbers, set the option "
    "label_names."
)


def _list_column(columns: Columns, names: Sequence[str]) -> str | None:
    return next((name for name in names if isinstance(columns.structured(name), list)), None)


def _fits(columns: Columns, _: Engine | None) -> object:
    return _list_column(columns, _WORDS) and _list_column(columns, TAG_COLUMNS)


def _build(columns: Columns, tokenizer: LaneTokenizer, options: GenericOptions, limit: int | None) -> list[Draft]:
    words_name, tags_name = _list_column(columns, _WORDS), _list_column(columns, TAG_COLUMNS)
    if not (words_name and tags_name):
        raise MalformedRow("no words or no tags", "The row needs a list of words in `tokens`, and their `ner_tags`.")
    listed = enumerate(columns.structured(words_name))
    pieces = [text_piece(word, "text", (*columns.path(words_name), at)) for at, word in listed]
    sequence, words = _encoded(tokenizer, pieces, automatic=options.add_special_tokens is not False)
    cut_as_tokenizer(sequence, limit, options.truncation_side)
    known = names_of(tokenizer.engine, options, "tags")
    tags, names = _numbered(columns.structured(tags_name), tags_name, known)
    if names and names != known:
        sequence.remarks.append(_OWN_NUMBERS)
    numbers = [IGNORED] * len(sequence)
    for word, tag in zip(words, tags, strict=False):
        for at in word.tokens if options.label_all_tokens else word.tokens[:1]:
            numbers[at] = tag if at == word.tokens[0] else _inside(tag, names)
    sequence.target = _drawn(numbers, names, words, sequence.kept(numbers), written=len(tags))
    return [sequence]


def _encoded(tokenizer: LaneTokenizer, words: list[Piece], *, automatic: bool) -> tuple[Draft, list[Word]]:
    """A byte-level tokenizer takes words only with `add_prefix_space=True`, which gives each a space."""
    alone, spaced = (tokenizer.encode(text).ids for text in ("a", " a"))
    lead = int(alone != spaced and not tokenizer.engine.spelling(alone).startswith(" "))
    pieces = [piece for word in words for piece in (Piece(" ", "template"), word)]
    sequence, wrapping = Draft("main", layout_of(pieces[1 - lead :]), source="words"), tokenizer.engine.wrapping
    for token in wrapping.prefix * automatic:
        parts.insert(sequence, token, "automatic", at=0)
    found = [
        Word(word.text, parts.encode_part(tokenizer, sequence, own.start - lead * bool(word.text), own.end))
        for word, own in zip(words, sequence.layout.segments, strict=True)
    ]
    for token in wrapping.suffix * automatic:
        parts.insert(sequence, token, "automatic")
    return sequence, found


def _numbered(tags: list[object], column: str, names: Sequence[str]) -> tuple[list[int], Sequence[str]]:
    if not all(isinstance(tag, str) and tag in names for tag in tags):
        with suppress(MalformedRow):
            return [whole_number(tag, column) for tag in tags], names
        names = sorted({text_piece(tag, "text", (column, at)).text for at, tag in enumerate(tags)})
    numbers = {name: number for number, name in enumerate(names)}
    return [numbers[str(tag)] for tag in tags], names


def _inside(tag: int, names: Sequence[str]) -> int:
    name = names[tag] if 0 <= tag < len(names) else ""
    return names.index(f"I-{name[2:]}") if name.startswith("B-") and f"I-{name[2:]}" in names else tag


def _drawn(
    numbers: Sequence[int], names: Sequence[str], words: Sequence[Word], kept: list[int], written: int | None = None
) -> Tags:
    tagged = {at: tag for at, tag in enumerate(numbers) if tag != IGNORED}
    has_names = all(0 <= tag < len(names) for tag in tagged.values())
    return Tags(
        trained=tagged.keys(),
        captions={at: names[tag] if has_names else f"tag {tag}" for at, tag in tagged.items()},
        words=words,
        as_given={"labels": kept},
        numbers=numbers,
        has_names=has_names,
        written=written,
    )


def are_tags(engine: Engine, rows: Sequence[GivenRow]) -> bool:
    """Of the labels of ids that do not say what they are for."""
    labels = {label for row in rows for label in row.labels or ()} - {IGNORED}
    is_tagger = engine.head == "tags" or (engine.is_encoder and engine.mask_id not in rows[0].ids)
    return is_tagger and bool(labels) and max(labels) < max(len(engine.label_names), _MOST_TAGS)


def of_ids(
    sequence: TokenSequence, tags: Sequence[int], places: Sequence[int], tokenizer: LaneTokenizer, names: Sequence[str]
) -> Tags:
    """A collator fills short labels up with -100, and so hides that they are one for each word."""
    numbers = [IGNORED] * len(sequence)
    for place, tag in zip(places, tags, strict=False):
        numbers[place] = tag
    words = [*_words(sequence, tokenizer)] if sequence.source == "words" else []
    return _drawn(numbers, names, words, [*tags])


def _words(sequence: TokenSequence, tokenizer: LaneTokenizer) -> Iterator[Word]:
    encoded, done = iter(sequence.parts), 0
    for word in sequence.parts[0].source.texts:
        part = next(encoded, None) if tokenizer.encode(word).ids else None
        yield Word(word, tokens := part.tokens if part else range(done, done))
        done = tokens.stop


TASK = RowTask(
    "tags",
    "word-tags",
    "For token classification: each word's tag on its first piece",
    (*_WORDS, *TAG_COLUMNS),
    _fits,
    _build,
    "Tags on words, such as named entities",
    {"tokens": ["Oksana", "Brandvold", "flew", "to", "Ouagadougou", "."], "ner_tags": [3, 4, 0, 0, 7, 0]},
    {"tokenizer": "dslim/bert-base-NER"},
)
