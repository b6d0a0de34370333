"""A measured batch is read as given ids are, with the facts that only a measurement has."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from inspector.core.batch import Batch, Remark, Task, Unread
from inspector.core.controls import with_tokenizer
from inspector.core.evidence import Attention, Disagreement, Evidence, Gradient, TrainableRows
from inspector.core.example import Example, GivenIds, GivenRow
from inspector.core.layout import Segment
from inspector.core.measurement import Caveat, MeasuredRow, Measurement
from inspector.core.printable import count, listing, quote
from inspector.core.sequence import IGNORED, Masking, TokenSequence, labels_naming
from inspector.pipeline.prompts import as_prompt

Reader = Callable[[Example], Batch]
_TASKS: dict[str, Task] = {"scores": "score", "prompts": "prompt", "choices": "choice", "inputs": "unknown"}
_CAVEATS: dict[Caveat, tuple[str, str]] = {
    "targets-assumed": (
        "token",
        "The gradient shows that {} are trained, but not towards what, as under distillation. They are shown with "
        "the ids or labels of the batch.",
    ),
    "targets-inferred": (
        "trained token",
        "The target of {} was not read off the gradient. It is taken to follow the same rule as those that were.",
    ),
    "mask-hidden": (
        "row",
        "An extra loss touches every position of {}, so the mask could not be measured. Only the ids are judged.",
    ),
    "underflow": (
        "token",
        "The gradient is zero at {} that the batch asks for. Half precision rounds small gradients away, so such a "
        "token is shown as trained.",
    ),
    "last-target-added": (
        "row",
        "The loop shifts by itself. In {}, the last token is only a target and never reaches the model.",
    ),
    "rows-without-gradient": (
        "row",
        "No gradient reached {}, as with a weight of zero or equal rewards in a group. Only the ids are judged there.",
    ),
    "steps-passed-over": ("step", "The measurement passed over {} whose gradient was all zero or not finite."),
    "steps-missing": ("step", "The run ended, or began to save a checkpoint, {} short of those asked for."),
    "tokenizer-not-held": (
        "",
        "The code holds no tokenizer, so the model's own is used. If that is wrong, give one {with_tokenizer}.",
    ),
}


def measured_batch(example: Example, given: GivenIds, measured: Measurement, as_given: Reader) -> Batch:
    copies = _copies_its_input(given)
    rows = tuple(map(_at_predicting_positions, given.rows)) if copies else given.rows
    if measured.only_asks:
        rows = tuple(row._replace(document_starts=()) for row in rows)

    def read(rows: tuple[GivenRow, ...]) -> Batch:
        return as_given(example._replace(variants=(given._replace(rows=rows, loss_shifts=not copies),)))

    batch = read(rows)
    ends = [row.generated_from for row in measured.rows]
    if any(ends) and len(batch.sequences) == len(rows):
        prompts = read(tuple(_prompt(row, end) for row, end in zip(rows, ends, strict=True))).sequences
        unread = read(tuple(row._replace(document_starts=()) for row in rows)).sequences
        batch = replace(batch, sequences=tuple(map(_rollout, unread, prompts, ends)))
        batch = replace(batch, facts=batch.facts._replace(splits_documents=False))
    chosen = {name for name, _ in given.pairs}
    batch = replace(batch, sequences=tuple(_with_extent(it, it.name in chosen) for it in batch.sequences))
    facts = batch.facts._replace(has_saved_tokenizer=False, trains_embeddings=measured.trains_all_rows)
    facts = facts._replace(step_line=measured.where, limit=facts.limit or _cutting_length(batch))
    facts = facts if measured.knows_stops else facts._replace(stop_ids=None)
    batch = replace(batch, origin="measured", example=example, facts=facts, evidence=_evidence(batch, measured))
    if not given.rows[0].target and (batch.task != "sequence-to-sequence" or measured.outcome == "scores"):
        batch = replace(batch, task=_TASKS.get(measured.outcome, batch.task))
    if batch.task == "prompt":
        batch = replace(batch, sequences=tuple(map(_as_asked, batch.sequences, measured.rows)))
    return replace(batch, remarks=tuple(_remarks(batch, measured)))


def _as_asked(sequence: TokenSequence, row: MeasuredRow) -> TokenSequence:
    return as_prompt(sequence if row.is_masked else replace(sequence, attention_mask=None))


def _cutting_length(batch: Batch) -> int | None:
    """A row that is cut, and shorter than another, was cut by some other limit than the row's."""
    documents = [part for sequence in batch.sequences for _, part in sequence.packed or [(0, sequence)]]
    lengths = [(len(part.documents[0]) - len(part.cut), part.is_cut) for part in documents]
    longest, is_cut = max(lengths, default=(0, False))
    return longest if is_cut else None


def _evidence(batch: Batch, measured: Measurement) -> Evidence:
    # An encoder-decoder's row is two sequences, and the second is trained.
    decoders = {link.first: link.second for link in batch.links if link.kind == "decoder"}
    disagreements = {}
    for row in (row for row in measured.rows if measured.steps):
        sequence = next((it for it in batch.sequences if it.name == row.name and it.is_cut and not decoders), None)
        kept = sequence.kept(range(len(sequence))) if sequence else None
        places = (tuple(kept[at] if kept else at for at in own) for own in (row.unasked, row.unreached))
        disagreements[decoders.get(row.name, row.name)] = Disagreement(*places)
    gradient = Gradient(tuple(measured.asked_by), disagreements, measured.has_auxiliary_loss)
    is_replaced = "attn_implementation" in (measured.stand_in_dropped or ())
    is_known = measured.frozen_inputs is not None or measured.trains_all_rows
    frozen_inputs = frozenset(measured.frozen_inputs or ()) if is_known else None
    return Evidence(
        gradient if measured.outcome == "tokens" and measured.steps else None,
        Attention(measured.documents_attend, measured.attention, is_replaced),
        TrainableRows(frozen_inputs, frozenset(measured.frozen_outputs)),
        tuple(measured.stale),
    )


def _copies_its_input(given: GivenIds) -> bool:
    """Each position is trained towards its own id. The labels are then read as a loss that does not shift gets them."""
    own_labels = (row for row in given.rows if not row.decoder_ids and len(row.labels or ()) == len(row.ids))
    rows = [(row.ids, row.labels[1:]) for row in own_labels if row.labels]
    trained = sum(len(labels) - labels.count(IGNORED) for _, labels in rows)
    own, before = (sum(labels_naming(ids[first:], labels) for ids, labels in rows) for first in (1, 0))
    return 2 * before > trained and before > own


def _at_predicting_positions(row: GivenRow) -> GivenRow:
    return row._replace(labels=row.labels and (*row.labels[1:], IGNORED))


def _with_extent(sequence: TokenSequence, is_chosen: bool) -> TokenSequence:
    """Two losses train all that they can, although other rows or a second token are not trained.

    ORPO and its kin add a loss on the whole chosen row. A loss that shifts twice has no position for the second token.
    """
    masking = sequence.masking
    if masking is None or not (is_chosen or masking.label_shift):
        return sequence
    if all(map(sequence.is_trained, sequence.text_positions[1 + masking.label_shift :])):
        masking = masking._replace(trains_all=True)
    packed = tuple((start, _with_extent(part, is_chosen)) for start, part in sequence.packed)
    return replace(sequence, masking=masking, packed=packed)


def _prompt(row: GivenRow, end: int | None) -> GivenRow:
    if end is None:
        return row
    return GivenRow(row.name, row.ids[:end], None, row.attention_mask and row.attention_mask[:end], None, ())


def _rollout(whole: TokenSequence, prompt: TokenSequence, end: int | None) -> TokenSequence:
    """What a model wrote may hold any marker and stop anywhere. So only the prompt has turns, and there is no reply."""
    if end is None:
        return whole
    written = Segment(whole.starts[end], whole.ends[max(end, whole.documents[-1].stop - 1)], "assistant")
    segments = [
        segment._replace(role="prompt") if prompt.chat is None else segment for segment in prompt.layout.segments
    ]
    layout = whole.layout._replace(segments=(*segments, written), replies=())
    masking = whole.masking and Masking("given", label_shift=whole.masking.label_shift)
    whole = replace(whole, layout=layout, masking=masking, generated_from=end)
    return replace(whole, chat=prompt.chat, renderings=(), recovery=prompt.recovery)


def _remarks(batch: Batch, measured: Measurement) -> Iterator[Remark]:
    if (dropped := measured.stand_in_dropped) is not None:
        without = f", and without {listing([*map(quote, dropped)])}" if dropped else ""
        yield f"A tiny model with random weights stood in for the real one{without}."
    if measured.outcome == "scores" and batch.task == "score":
        yield "The loss trains a score or a class, and no token. Only the ids are checked."
    if measured.outcome == "prompts":
        yield "Replies may have been cut short, so a prompt that quotes an earlier one is not what it would have been."
    if any(row.generated_from for row in measured.rows):
        yield "The model wrote these replies itself. Their prompts and masks are judged, and not their text or end."
    for caveat, (noun, sentence) in _CAVEATS.items():
        is_covered = caveat == "targets-inferred" and "targets-assumed" in measured.caveats
        if (number := measured.caveats.get(caveat)) and not is_covered:
            yield sentence.format(count(number, noun), with_tokenizer=with_tokenizer())
    if measured.outcome == "not-finite":
        yield Unread(
            "the gradient is not finite",
            "The gradient was infinite or NaN in each step that was tried, so it does not show which tokens are "
            "trained. Only the ids are checked.",
            "Look for a division by a row's count of labels, which may be zero. Under fp16, try bf16.",
            kind="not-finite",
        )
    if measured.outcome == "crashed":
        yield "The run fails on this batch in an embedding table, before any gradient. Only the ids are checked."
        yield from _unexplained_crash(batch)


def _unexplained_crash(batch: Batch) -> Iterator[Unread]:
    rows, given = batch.facts.embedding_rows, batch.example.given
    if rows is not None and given and any(max(row.ids) >= rows for row in given.rows):
        return
    longest = max(map(len, batch.sequences), default=0)
    if longest > (batch.engine.max_positions or longest):
        return
    yield Unread(
        "the run fails in an embedding table",
        f"The model looked up a row that one of its tables lacks. The batch is {count(longest, 'token')} long, so it "
        "may be the table of positions.",
        "Cut the rows to the length that the model takes, and check `position_ids` and `token_type_ids`.",
        kind="crash",
    )
