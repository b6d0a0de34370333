"""Whether the labels train what the recipe meant to train."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

from inspector.core.finding import Finding
from inspector.core.fix import Fix, Goal
from inspector.core.layout import Segment
from inspector.core.printable import count, quote
from inspector.core.sequence import IGNORED
from inspector.rules import label_fixes, samples
from inspector.rules.document import REPLY_ROLES, Document, named, place, spelt
from inspector.rules.needs import GIVEN_LABELS, LABELS, NEXT_TOKEN_LABELS, NO_BLANKS_TO_FILL
from inspector.rules.rule import Explanation, NotChecked, document_rule

_IGNORE_INDEX = "Mask with -100, unless your loss sets `ignore_index` to this id."


@document_rule(
    "marker-not-found",
    Explanation(
        what="Masking searches for a marker's ids, and the row does not contain them.",
        why="The whole row is then masked and teaches nothing. A marker alone can encode differently than in context.",
        fine="The marker was there until the length limit cut it off; that is reported as truncation.",
        fix="Drop the marker's trailing space, take its ids from an encoded row, or mask by offsets.",
        example=samples.CLEAN_SEAM,
        lane={"recipe": "marker", "options": {"response_marker": " is: "}},
    ),
    Goal.EXACT_MASK,
    needs=[LABELS],
)
def marker_not_found(document: Document) -> Finding | None:
    sequence, marker = document.sequence, document.masking.missing_marker
    if marker is None:
        return None
    message = (
        f"The marker {quote(marker)} encodes alone as {spelt(document.engine, document.tokenizer.encode(marker).ids)}. "
    )
    start = sequence.text.rfind(marker)
    tokens = sequence.overlapping(start, start + len(marker)) if start >= 0 else None
    if tokens:
        message += f"The row has its text, but as {spelt(document.engine, sequence.ids[tokens.start : tokens.stop])}."
    else:
        message += "Its text is nowhere in the row: it may belong to another chat format."
    trains_nothing = not any(map(sequence.is_trained, range(len(sequence))))
    message += " Nothing is trained." if trains_nothing else " Nothing ends the trained stretch."
    headline = "the marker is not found" + ", so nothing is trained" * trains_nothing
    return Finding(
        "error",
        headline,
        message,
        tokens,
        lambda: _other_markers(document, marker),
        kind="no-start" if trains_nothing else "no-end",
    )


def _other_markers(document: Document, marker: str) -> Iterator[Fix]:
    names = [name for name, value in document.tokenizer.lane.options.items() if value == marker]
    candidates = [marker.rstrip(" "), marker.strip()]
    if document.targets and document.sequence.chat:
        start = document.targets[-1].reply.start
        openers = [at for at in document.added_positions if document.sequence.ends[at] <= start]
        candidates += [document.sequence.text[document.sequence.starts[at] : start] for at in openers[-1:]]
    for name in names:
        for text in dict.fromkeys(candidates):
            if text and text != marker:
                yield Fix(f"use the marker {quote(text)}", f"{name} = {text!r}", {"options": {name: text}})


@document_rule(
    "assistant-mask-empty",
    Explanation(
        what="The mask comes from the template's `{% generation %}` blocks, and none covers a reply.",
        why="Every label is masked, so the row teaches nothing. Most shipped templates have no such block.",
        fine="The recipe does not use the blocks, or the trainer swaps in a template that has them.",
        fix="Put the reply and its closer inside a generation block, or mask by offsets.",
        example=samples.CHAT,
        lane={"options": {"mask_source": "generation-tags"}},
    ),
    Goal.EXACT_MASK,
    needs=[LABELS],
    of_set_up=True,
)
def assistant_mask_empty(document: Document) -> Finding | None:
    if document.masking.method != "generation-tags" or not document.targets or document.trained_replies:
        return None
    tokens = document.targets[0].with_closer
    message = (
        "The mask comes from the template's generation blocks, and no block covers the reply "
        f"{document.excerpt(tokens)}. The row teaches nothing."
    )
    return Finding("error", "no reply is trained: the template has no generation block", message, tokens)


@document_rule(
    "mask-leak",
    Explanation(
        what="The loss is meant for replies only, but user, system or tool text is trained.",
        why="The model learns to write the other side's turns, and to invent tool results.",
        fine="Whole-sequence loss, or a role that is trained on purpose. Tool calls are the assistant's own.",
        fix="End each trained stretch at its turn's closer.",
        example={
            "messages": [
                *samples.chat("Is the gate shut?", "I will check.")["messages"],
                {"role": "tool", "content": "closed"},
                {"role": "assistant", "content": "It is shut."},
            ]
        },
        lane={
            "recipe": "marker",
            "options": {"response_marker": "<|im_start|>assistant\n", "instruction_marker": "<|im_start|>user\n"},
        },
    ),
    Goal.EXACT_MASK,
    needs=[LABELS],
    gives_way_to=[
        "history-rewritten",
        "loss-ignores-labels",
        "marker-not-found",
        "per-turn-mismatch",
        "prompt-repeated",
    ],
    of_set_up=True,
    vouches_for="the mask",
)
def mask_leak(document: Document) -> Finding | None:
    for segment, trained in _trained_context(document) if _goes_by_roles(document) else ():
        if segment.role not in (*REPLY_ROLES, "prompt"):
            message = (
                f"{count(len(trained), 'token')} of {place(segment)} {'is' if len(trained) == 1 else 'are'} trained: "
                f"{document.excerpt(trained)}. The model learns to write that side of the conversation."
            )
            return Finding(
                "error",
                "text that is not the assistant's is trained",
                message,
                _spanning(trained),
                _replies_only(document),
            )
    return None


def _goes_by_roles(document: Document) -> bool:
    """False where the row's own spans say what is trained, or no mask is meant to single out an answer."""
    masking, reason = document.masking, document.recovery.why_no_roles
    if reason and masking.is_causal and not masking.trains_all and document.batch.task != "sequence-to-sequence":
        raise NotChecked(reason)
    return masking.method != "spans" and not reason


def _replies_only(document: Document) -> Callable[[], Iterator[Fix]]:
    def fixes() -> Iterator[Fix]:
        closers = [reply.closer for reply in document.replies if reply.closer is not None]
        if closers and document.recovery.header_ids:
            constants = {"header_ids": [*document.recovery.header_ids], "end_id": document.sequence.ids[closers[-1]]}
            summary = "train each reply from its header through its end token"
            yield from label_fixes.relabelled(document.batch, summary, label_fixes.train_replies, **constants)

    return fixes


@document_rule(
    "mask-offset",
    Explanation(
        what="Nothing merges at the seam, yet answer tokens are masked or prompt tokens are trained.",
        why="The mask was counted from lengths that do not add up: with automatic tokens, with a fixed correction, or "
        "from a marker that the answer repeats.",
        fine="Training the assistant's header or the newline after its closer; a loss on the last turn or "
        "on everything.",
        fix="Derive the mask from the offsets of one encoding.",
        example=samples.CLEAN_SEAM,
        lane={"recipe": "joint", "overrides": {"add_eos_token": True}},
    ),
    Goal.EXACT_MASK,
    needs=[LABELS],
    gives_way_to=[
        "assistant-mask-empty",
        "boundary-merge",
        "generation-prompt-mismatch",
        "history-rewritten",
        "loss-ignores-labels",
        "marker-not-found",
        "mask-leak",
        "per-turn-mismatch",
    ],
    of_set_up=True,
    vouches_for="the mask",
)
def mask_offset(document: Document) -> Finding | None:
    # Masking at random can spare a short row.
    can_be_empty = not document.masking.is_causal or document.engine.mask_id is not None
    recovery = document.recovery
    is_cut = document.sequence.cut or recovery.is_cut or (recovery.starts_inside and not document.replies)
    if document.has_given_labels and not (document.sequence.trained_count or can_be_empty or is_cut):
        message = (
            "Every label is -100, so the row teaches nothing. Usually a response marker was not found, the "
            "template has no generation block, or the length limit cut off the answer."
        )
        return Finding(
            "error",
            "every label is masked",
            message,
            range(len(document.sequence)),
            _replies_only(document),
            kind="all-masked",
        )
    if not _goes_by_roles(document):
        return None
    causes = {
        "lengths": " The mask is counted from a length that does not match the row.",
        "marker": " The mask starts at a marker that is not where this answer starts.",
    }
    cause = causes.get(document.masking.method, "")
    if masked := _masked_answer(document):
        message = f"{count(len(masked), 'token')} of the answer {'is' if len(masked) == 1 else 'are'} masked: "
        message += f"{spelt(document.engine, [document.sequence.ids[at] for at in masked])}.{cause}"
        return Finding(
            "error", "part of the answer is never trained", message, _spanning(masked), _replies_only(document)
        )
    for segment, trained in _trained_context(document):
        if segment.role == "prompt":
            message = f"{count(len(trained), 'token')} of the prompt {'is' if len(trained) == 1 else 'are'} trained: "
            return Finding(
                "error",
                "part of the prompt is trained",
                f"{message}{document.excerpt(trained)}.{cause}",
                _spanning(trained),
                kind="prompt",
            )
    return None


def _masked_answer(document: Document) -> list[int]:
    """The first reply's worth of masked tokens. What the generation prompt pre-fills need not be trained."""
    sequence, labels = document.sequence, document.labels
    for reply in document.targets:
        if IGNORED not in labels[reply.tokens.start : reply.tokens.stop]:
            continue
        masked = [
            at
            for at in reply.tokens
            if labels[at] == IGNORED and at not in document.masking.masked_as_padding and at != reply.closer
            if sequence.ends[at] > max(reply.reply.seam or 0, sequence.starts[at])
            if (segment := document.segment_at(sequence.ends[at] - 1)) and segment.role not in ("context", "tool")
            if not any(at in run for run in sequence.media)
        ]
        if masked:
            return masked
    return []


def _trained_context(document: Document) -> Iterator[tuple[Segment, list[int]]]:
    """Trained tokens that lie wholly in text that is no reply."""
    sequence, labels = document.sequence, document.labels
    if document.masking.trains_all:
        return
    for segment in sequence.layout.segments:
        if segment.role in REPLY_ROLES or segment.role in document.masking.other_roles:
            continue
        tokens = sequence.overlapping(segment.start, segment.end)
        if labels[tokens.start : tokens.stop].count(IGNORED) == len(tokens):
            continue
        inside = (at for at in tokens if sequence.ends[at] <= segment.end)
        if trained := [at for at in inside if labels[at] == sequence.ids[at]]:
            yield segment, trained


def _spanning(positions: list[int]) -> range:
    return range(positions[0], positions[-1] + 1)


@document_rule(
    "labels-shifted",
    Explanation(
        what="The labels are shifted twice, or not at all.",
        why="transformers shifts labels inside the loss. Shifted before as well, the model learns to predict the token "
        "after next; never shifted, it learns to copy its input.",
        fine="The loss expects shifted labels (set `loss_shifts_labels` to false), or they are a decoder's own.",
        fix="Shift exactly once.",
        example={
            "input_ids": [*samples.PROMPT_IDS, *samples.ANSWER_IDS],
            "labels": [IGNORED, IGNORED, *samples.ANSWER_IDS, IGNORED],
        },
    ),
    needs=[GIVEN_LABELS, NO_BLANKS_TO_FILL, NEXT_TOKEN_LABELS],
    of_set_up=True,
    judges_generated=True,
    vouches_for="the shift of the labels",
)
def labels_shifted(document: Document) -> Finding | None:
    ids, labels = document.sequence.ids, document.sequence.labels or ()
    if len(set(ids)) > 1 and document.sequence.decoder_input_ids == ids:
        message = "`decoder_input_ids` equal the labels, so the decoder reads each token that it is to predict."
        advice = "Leave `decoder_input_ids` out, so that the model makes them, or shift them one place to the right."
        return Finding("error", "the labels are never shifted", message, range(len(ids)), advice=advice)
    shift = document.masking.label_shift
    loss_shifts = document.batch.facts.loss_shifts
    if loss_shifts is None:
        raise NotChecked("the keys do not show whether your loss shifts the labels: set the option loss_shifts_labels")
    # A run of one repeated id fits both readings.
    telling = [at for at in range(len(ids) - 1) if labels[at] == ids[at + shift] and ids[at] != ids[at + 1]]
    if shift != loss_shifts or not telling:
        return None
    at = telling[0]
    evidence = f"Position {at} holds {document.token(at)} and its label is {labels[at]}"
    if shift:
        message = (
            f"{evidence}, the next id. The loss shifts again, so the model learns to predict the token after next."
        )
        summary, change = "leave the shift to the loss", label_fixes.undo_shift
    else:
        message = f"{evidence}, the same id. The loss does not shift, so the model learns to copy its input."
        summary, change = "shift the labels once", label_fixes.shift
    return Finding(
        "error",
        f"the labels are {'shifted twice' if shift else 'never shifted'}",
        message,
        _spanning(telling),
        lambda: label_fixes.relabelled(document.batch, summary, change),
        kind="twice" if shift else "",
    )


@document_rule(
    "pad-trained",
    Explanation(
        what="Padding has labels.",
        why="Much of the loss is spent on predicting padding, so the curve looks better than the model is.",
        fine="The one real end token, where it shares the pad id.",
        fix="Set the labels to -100 wherever the attention mask is 0.",
        example={
            "input_ids": [*samples.PROMPT_IDS, *samples.ANSWER_IDS, 3, 3, 3],
            "labels": [IGNORED] * 3 + [*samples.ANSWER_IDS, 3, 3, 3],
            "attention_mask": [1] * 10 + [0] * 3,
        },
    ),
    needs=[LABELS],
    gives_way_to=["loss-ignores-labels"],
    of_set_up=True,
    judges_generated=True,
)
def pad_trained(document: Document) -> Finding | None:
    sequence = document.sequence
    trained = sorted(at for at, origin in sequence.inserted.items() if origin == "padding" and sequence.is_trained(at))
    if not trained:
        return _pad_id_as_mask(document) if document.has_given_labels else None

    def fix() -> Iterator[Fix]:
        batch, pad_id = document.batch, sequence.label(trained[0])
        if sequence.attention_mask is not None:
            yield from label_fixes.relabelled(batch, "mask the padding", label_fixes.mask_padding)
        yield from label_fixes.relabelled(batch, "mask the pad id", label_fixes.mask_pad_id, pad_id=pad_id)

    message = (
        f"{count(len(trained), 'padding position')} {'has a label' if len(trained) == 1 else 'have labels'}, from "
        f"{document.token(trained[0])} at position {trained[0]}. The loss rewards the model for writing padding."
    )
    return Finding("error", "padding is trained", message, _spanning(trained), fix)


def _pad_id_as_mask(document: Document) -> Finding | None:
    """The labels are the ids, but for a stretch that holds one filler where -100 belongs."""
    sequence, engine = document.sequence, document.engine
    others = [at for at, label in enumerate(document.labels) if label not in (IGNORED, sequence.ids[at])]
    fillers = {document.labels[at] for at in others}
    is_stretch = any(at + 1 == following for at, following in pairwise(others))
    has_own = any(label == token not in fillers for label, token in zip(document.labels, sequence.ids, strict=True))
    if not (is_stretch and has_own and len(fillers) == 1 and fillers <= {engine.pad_id, engine.eos_id, 0}):
        return None
    (filler,) = fillers
    message = (
        f"{count(len(others), 'token')} have the label {named(engine, filler)}, from {document.token(others[0])} on. "
        "The loss skips only -100, so the model learns to write that id there."
    )
    fixes = partial(label_fixes.relabelled, document.batch, "mask with -100", label_fixes.mask_pad_id, pad_id=filler)
    return Finding(
        "error", "the pad id stands in the labels", message, _spanning(others), fixes, _IGNORE_INDEX, kind="filler"
    )
