"""Whether the model has an embedding for every id, and can learn the new ones."""

from inspector.core.finding import Finding
from inspector.core.fix import Fix, Goal
from inspector.core.printable import listing
from inspector.core.sequence import IGNORED
from inspector.rules import samples, weights
from inspector.rules.document import Document, named, one
from inspector.rules.measured import frozen_new_tokens
from inspector.rules.rule import Explanation, NotChecked, document_rule

_NEW_MARKER = {"added_tokens": [{"content": "<|answer|>", "special": True}]}
_ROW_WITH_MARKER = {"text": "Name a knot.<|answer|>Bowline."}


@document_rule(
    "id-out-of-range",
    Explanation(
        what="An id is past the end of the model's embedding table.",
        why="The run dies with an index error, or on a GPU with a device-side assert that names no token.",
        fine="The script resizes the table; give its new size as `model.embedding_rows`.",
        fix="Resize the embeddings, or reuse an existing token.",
        example=_ROW_WITH_MARKER,
        lane={"overrides": _NEW_MARKER, "model": {"embedding_rows": samples.BUILTIN_SIZE}},
    ),
    Goal.EMBEDDING_ROWS,
    is_follow_up=True,
)
def id_out_of_range(document: Document) -> Finding | None:
    sequence, engine = document.sequence, document.engine
    rows = document.batch.facts.embedding_rows
    # Ids that the tokenizer has just spelt out are in its vocabulary, so only a smaller table can lack one.
    has_all_rows = not rows or engine.codec.size <= rows
    fits = has_all_rows and document.tokenizer.has_spelt(sequence.text, sequence.ids)
    used = [] if fits else sequence.kept(sequence.ids)
    if media := {sequence.ids[run.start] for run in sequence.media if rows is None or sequence.ids[run.start] < 0}:
        used = [token for token in used if token not in media]
    # A recipe's labels are ids of the row; only given ones can be anything.
    if document.has_given_labels:
        used += set(sequence.labels or ()) - {IGNORED}
    lowest, highest = min(used, default=0), max(used, default=0)
    if lowest < 0:
        message = f"{lowest} is not an id. Only labels may be negative, and only as -100."
        return Finding("error", "an id is negative", message, _place_of(document, lowest), kind="negative")
    if rows is None and highest >= engine.codec.size:
        message = (
            f"The tokenizer has no id {highest}: its ids end at {engine.codec.size - 1}. Were the ids made with "
            "another one?"
        )
        return Finding("error", "an id is not in the vocabulary", message, _place_of(document, highest), kind="unknown")
    if rows is None:
        raise NotChecked("no model config gives the number of embedding rows")
    unused = sorted(token for token in {*engine.new_ids, engine.pad_id or 0} if token >= rows)
    if highest < rows and not unused:
        return None
    size = max(engine.codec.size, highest + 1)
    fix = Fix(
        f"resize the embeddings to {size:,} rows",
        f"model.resize_token_embeddings({size})",
        {"model": {"embedding_rows": size}},
    )
    if highest >= rows:
        message = (
            f"{named(engine, highest)} needs row {highest}, but the embedding table has {rows} rows. The run fails "
            "on this row."
        )
        return Finding(
            "error",
            "an id is past the end of the embedding table",
            message,
            _place_of(document, highest),
            lambda: [fix],
        )
    message = (
        f"The embedding table has {rows} rows, too few for {listing([named(engine, token) for token in unused], 4)}. "
        "This row does not use that, but padding or another row would stop the run."
    )
    return Finding("warning", "a new token has no embedding row", message, None, lambda: [fix], kind="unused")


def _place_of(document: Document, token: int) -> range:
    sequence = document.sequence
    return one((sequence.ids if token in sequence.ids else sequence.labels or ()).index(token))


@document_rule(
    "untrained-token",
    Explanation(
        what="The row uses a marker that is new, or whose rows in the weights are untrained, and the embeddings may "
        "be frozen.",
        why="The token's embedding and output rows stay at their initial values. Under LoRA the model can neither read "
        "the marker nor learn to write it.",
        fine="The rows are trainable, the checkpoint has learned them already, or the token is padding.",
        fix="Train those rows, start from the instruction-tuned model, or use tokens that the base model knows.",
        example=_ROW_WITH_MARKER,
        lane={"overrides": _NEW_MARKER, "model": {"train_embeddings": False}},
    ),
    Goal.TRAINED_EMBEDDINGS,
    of_set_up=True,
    is_follow_up=True,
)
def untrained_token(document: Document) -> Finding | None:
    sequence, engine = document.sequence, document.engine
    if found := frozen_new_tokens(document):
        return found
    trainable = document.batch.facts.trains_embeddings
    if trainable:
        return None
    if found := weights.untrained_markers(document):
        return found
    new = [at for at, token in enumerate(sequence.ids) if token in engine.new_ids] if engine.new_ids else []
    used = [at for at in new if sequence.inserted.get(at) != "padding" and at not in sequence.cut]
    if not used:
        if reason := weights.why_unread(engine):
            raise NotChecked(reason)
        return weights.untrained_pieces(document)
    if trainable is None:
        raise NotChecked("the row has new tokens, and `model.train_embeddings` does not say whether they are trained")
    tokens = [named(engine, token) for token in dict.fromkeys(sequence.ids[at] for at in used)]
    message = (
        f"{listing(tokens)} {'is' if len(tokens) == 1 else 'are'} new, and the embeddings are frozen. The model can "
        "neither read nor write such a token."
    )
    headline = "new tokens keep untrained embeddings"
    return Finding("error", headline, message, one(used[0]), lambda: [weights.TRAIN_EMBEDDINGS])
