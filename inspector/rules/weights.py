"""What the weights add to the rules about embeddings: which of the tokens in use the model has never learned."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from inspector.core.engine import Engine
from inspector.core.finding import Finding
from inspector.core.fix import Fix
from inspector.core.printable import count, listing
from inspector.core.weights import Cause, Role
from inspector.rules.document import Document, named, one

CAUSES: Mapping[Cause, str] = {
    "zero": "near zero",
    "mean": "at the mean of all rows",
    "alike": "nearly the same as other rows",
    "broken": "not a number",
    "unsaved": "not saved in the adapter",
}
TRAIN_EMBEDDINGS = Fix(
    "train the embeddings",
    'LoraConfig(..., modules_to_save=["embed_tokens", "lm_head"])',
    {"model": {"train_embeddings": True}},
)
_UNSAVED = "the adapter saved no rows for its new tokens"
_ABILITIES: Mapping[Role, str] = {"input": "read", "output": "write"}

_Use = tuple[int, Role, Cause]
"""A position, and what is wrong with the row that it needs."""


def untrained_markers(document: Document) -> Finding | None:
    engine = document.engine
    uses = [use for use in _untrained_uses(document) if document.sequence.ids[use[0]] in engine.marker_ids]
    if not uses or engine.weights is None:
        return None
    abilities = " or ".join(ability for role, ability in _ABILITIES.items() if any(use[1] == role for use in uses))
    is_adapter, is_frozen = engine.weights.is_adapter, document.batch.facts.trains_embeddings is False
    is_unsaved = any(cause == "unsaved" for _, _, cause in uses)
    effect = (
        f"With this adapter, the model cannot {abilities} such a token."
        if is_adapter
        else f"The embeddings are frozen, so the model cannot learn to {abilities} such a token."
        if is_frozen
        else f"The model cannot {abilities} such a token until the embeddings are trained, which LoRA does not do "
        "by default."
    )
    return Finding(
        "error" if is_adapter or is_frozen else "warning",
        _UNSAVED if is_unsaved else "markers in use have untrained embeddings",
        f"{_evidence(document, uses)} {effect}",
        one(uses[0][0]),
        lambda: [TRAIN_EMBEDDINGS],
        kind="unsaved" if is_unsaved else "markers",
    )


def untrained_pieces(document: Document) -> Finding | None:
    """Every real vocabulary has some, such as GPT-2's tab."""
    if not (uses := _untrained_uses(document)):
        return None
    message = f"{_evidence(document, uses)} The model has hardly seen such text."
    return Finding("note", "the text has a token that the model never learned", message, one(uses[0][0]), kind="pieces")


def why_unread(engine: Engine) -> str | None:
    if engine.weights is None:
        return "only the weights show whether a reserved token was ever trained"
    return engine.weights.unread and f"the weights were not all read: {engine.weights.unread}"


def unsaved_rows(engine: Engine) -> Finding | None:
    """For a tokenizer as a whole, whether or not a row uses the tokens."""
    unsaved = {role: ids - {engine.pad_id} for role, ids in engine.weights.unsaved.items()} if engine.weights else {}
    if not (tokens := sorted(frozenset[int]().union(*unsaved.values()))):
        return None
    rows = " or ".join(role for role, ids in unsaved.items() if ids)
    message = (
        f"The adapter's tokenizer adds {_named(engine, tokens)} to the base model's, and the adapter holds no {rows} "
        "rows for them. Whoever loads it gets rows that were never trained."
    )
    advice = f"Train again with {TRAIN_EMBEDDINGS.code}, or with these ids in trainable_token_indices."
    return Finding("error", _UNSAVED, message, advice=advice, kind="unsaved")


def short_table(engine: Engine, rows: int | None) -> Finding | None:
    """Of ordinary pieces. Added tokens past the table are new ones, which every row's check reports."""
    beyond = [token for token in range(rows or engine.codec.size, engine.codec.size) if token not in engine.added]
    if not (pieces := [token for token in beyond if engine.piece(token) is not None]):
        return None
    message = (
        f"The embedding table has {rows:,} rows and the tokenizer {engine.codec.size:,} ids. Text with one of "
        f"{count(len(pieces), 'piece')}, such as {named(engine, pieces[0])}, stops the model."
    )
    advice = "Use the tokenizer that this model was trained with, or resize the embeddings and train the new rows."
    return Finding(
        "error", "the embedding table is smaller than the vocabulary", message, advice=advice, kind="short-table"
    )


def _untrained_uses(document: Document) -> list[_Use]:
    weights, sequence = document.engine.weights, document.sequence
    if weights is None:
        return []
    tables = {role: weights.untrained(role) for role in _ABILITIES}
    if all(table.keys().isdisjoint(sequence.ids) for table in tables.values()):
        return []
    # An image's features take the place of its placeholders' rows.
    unused = {
        *sequence.cut,
        *chain(*sequence.media),
        *(at for at, why in sequence.inserted.items() if why == "padding"),
    }
    only_pads = None if document.engine.pad_id == document.engine.eos_id else document.engine.pad_id
    places: dict[Role, Iterable[int]] = {"input": range(len(sequence)), "output": _written(document)}
    return sorted(
        (at, role, table[sequence.ids[at]])
        for role, table in tables.items()
        for at in places[role]
        if sequence.ids[at] in table and at not in unused and sequence.ids[at] != only_pads
    )


def _written(document: Document) -> Iterator[int]:
    """A header's output row is untrained in many sound models, since no reply holds it."""
    sequence = document.sequence
    if sequence.labels is None:
        return iter(())
    replies = (
        [reply.with_closer for reply in document.targets] if sequence.layout.replies else [range(1, len(sequence))]
    )
    return filter(sequence.is_trained, chain(*replies))


def _evidence(document: Document, uses: list[_Use]) -> str:
    tokens = [*dict.fromkeys(document.sequence.ids[at] for at, _, _ in uses)]
    causes = " or ".join(dict.fromkeys(CAUSES[cause] for _, _, cause in uses))
    noun, verb = ("row", "is") if len(tokens) == 1 else ("rows", "are")
    return f"The embedding {noun} of {_named(document.engine, tokens)} {verb} {causes}."


def _named(engine: Engine, tokens: list[int]) -> str:
    return listing([named(engine, token) for token in tokens], 8)
