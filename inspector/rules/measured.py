"""What only a measured run shows."""

from collections.abc import Iterator

from inspector.core.batch import Batch
from inspector.core.finding import Finding
from inspector.core.overlap import shared_prefix
from inspector.core.printable import count, listing, quote
from inspector.rules import samples
from inspector.rules.document import Document, named, one
from inspector.rules.needs import GRADIENT
from inspector.rules.rule import Explanation, NotChecked, batch_rule, document_rule


@document_rule(
    "loss-ignores-labels",
    Explanation(
        what="In a measured run, gradient arrives where the batch's labels or loss mask say that it must not, or fails "
        "to arrive where they say that it must.",
        why="The batch looks right when it is printed, and the model is trained on something else: often the prompt "
        "or the padding, or all but the first token of each answer.",
        fine="A whole row with no gradient, because its advantage or weight is zero. A document's first token. An "
        "auxiliary loss that reaches every position is a note.",
        fix="Apply the mask in the loss, shifted with the targets: `cross_entropy(logits[:, :-1].flatten(0, 1), "
        "labels[:, 1:].flatten())`.",
        example={
            "input_ids": [samples.IDS],
            "labels": [[-100, *samples.IDS[1:]]],
            "measured": {"rows": [{"name": "main", "unasked": [1, 2]}], "asked_by": ["labels"]},
        },
    ),
    needs=[GRADIENT],
    gives_way_to=["labels-shifted"],
    judges_generated=True,
    vouches_for="the mask",
)
def loss_ignores_labels(document: Document) -> Finding | None:
    gradient, name = document.batch.evidence.gradient, document.sequence.name
    assert gradient
    if not any(sequence.labels for sequence in document.batch.sequences):
        raise NotChecked("the gradient showed no mask, as when all rewards in a group are equal")
    if not gradient.asked_by or document.sequence.labels is None or name not in gradient.disagreements:
        return None
    masks = listing([*map(quote, gradient.asked_by)])
    is_decoder = any(link.kind == "decoder" and link.second == name for link in document.batch.links)
    inside = range(document.start, document.start + len(document.sequence))
    unasked, unreached = (
        [at - document.start for at in places if is_decoder or at in inside] for places in gradient.disagreements[name]
    )
    if places := unasked or unreached:
        # A decoder's sequence holds only what is trained, so its positions are not the batch's.
        which = count(len(places), "token") + ("" if is_decoder else f", starting with {document.excerpt(places[:8])},")
        tokens = None if is_decoder else range(places[0], places[-1] + 1)
        if unasked:
            message = f"Gradient arrives at {which} although {masks} leaves that out. The loss does not follow it."
            return Finding("error", "the loss trains tokens that the batch masks", message, tokens)
        message = f"No gradient arrives at {which} although {masks} asks for that. The loss does not follow it."
        return Finding("error", "the loss leaves out tokens that the batch asks for", message, tokens, kind="unreached")
    if gradient.has_auxiliary_loss:
        message = (
            f"Gradient also arrives where {masks} leaves tokens out, but pulls towards none of them. That is an "
            "auxiliary loss, such as a z-loss or an entropy bonus, and those tokens are shown as masked."
        )
        return Finding("note", "an auxiliary loss reaches every position", message, kind="auxiliary")
    return None


@batch_rule(
    "cache-stale",
    Explanation(
        what="A `map` of the dataset came from the cache, and its function now gives something else for the same rows.",
        why="`datasets` knows a function by its code and its variables, and not by the files that it reads or the "
        "modules that it calls. After a change to those, the model is still trained on the earlier rows.",
        fine="The function is random, or the column that differs never reaches the model.",
        fix="Pass `load_from_cache_file=False` to that `map` once, or use the trainer's switch for its cache, such as "
        "`overwrite_cache`.",
        example={
            "input_ids": [samples.IDS],
            "labels": [[-100, *samples.IDS[1:]]],
            "measured": {
                "rows": [{"name": "main"}],
                "stale": [["text", "Q: Name a knot.", "Name a knot.", 1, 1, None]],
            },
        },
    ),
    of_set_up=True,
)
def cache_stale(batch: Batch) -> Iterator[Finding]:
    by_line = {column.where: column for column in reversed(batch.evidence.stale)}
    for column in by_line.values():
        start = max(shared_prefix(column.cached, column.fresh) - 3, 0)
        cached, fresh = (
            quote(it[start:] if isinstance(it, str) else batch.engine.spelling(it[start:][:30]), 40)
            for it in (column.cached, column.fresh)
        )
        message = (
            f"A `map` was read from the cache. Run again, it gives another {quote(column.name)} in {column.rows:,} of "
            f"{count(column.compared, 'row')} compared: the cache has {cached} where the function now gives {fresh}. "
            "The model is trained on the cache."
        )
        yield Finding("error", "the cache holds rows that the code no longer makes", message, where=column.where)


def frozen_new_tokens(document: Document) -> Finding | None:
    """For `untrained-token`: a run shows for each new token whether its two rows can change."""
    if (rows := document.batch.evidence.trainable_rows) is None:
        return None
    sequence = document.sequence
    is_any_frozen = rows.frozen_inputs or rows.frozen_outputs
    used = [at for at in range(len(sequence)) if sequence.inserted.get(at) != "padding"] if is_any_frozen else []
    unread = [at for at in used if sequence.ids[at] in (rows.frozen_inputs or ())]
    unwritten = [at for at in used if sequence.label(at) in rows.frozen_outputs]
    if not (places := sorted({*unread, *unwritten})):
        if rows.frozen_inputs is None:
            raise NotChecked("the embeddings are frozen, and it is not known which tokens are new")
        return None
    tokens = [named(document.engine, token) for token in dict.fromkeys(sequence.ids[at] for at in places)]
    tables = listing(["the embedding table"] * bool(unread) + ["the output layer"] * bool(unwritten))
    skills = " or ".join(["read"] * bool(unread) + ["write"] * bool(unwritten))
    message = (
        f"{listing(tokens)} {'is' if len(tokens) == 1 else 'are'} new, and no step can change such a token's row in "
        f"{tables}. The model cannot learn to {skills} it."
    )
    return Finding("error", "new tokens keep untrained embeddings", message, one(places[0]))
