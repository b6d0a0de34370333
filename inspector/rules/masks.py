"""Whether the labels train what the recipe meant to train."""

from collections.abc import Iterator

from inspector.core.fix import Fix
from inspector.core.layout import Segment
from inspector.core.printable import count, quote
from inspector.core.sequence import IGNORED
from inspector.rules import common_fixes, samples
from inspector.rules.rule import Explanation, Finding, NotChecked, sequence_rule
from inspector.rules.subject import REPLY_ROLES, Subject, place, spelt

_NO_ROLES = "ready ids do not say which text is whose"


@sequence_rule(
    "marker-not-found",
    Explanation(
        what="Masking searches for a marker's ids, and the row does not contain them.",
        why="The whole row is then masked and teaches nothing. A marker alone can encode differently than in context.",
        fine="The marker was there until the length limit cut it off; that is reported as truncation.",
        fix="Drop the marker's trailing space, take its ids from an encoded row, or mask by offsets.",
        example=samples.CLEAN_SEAM,
        lane={"recipe": "marker", "options": {"response_marker": " is: "}},
    ),
    needs="labels",
)
def marker_not_found(subject: Subject) -> Finding | None:
    sequence, marker = subject.sequence, subject.masking.missing_marker
    if marker is None:
        return None
    message = (
        f"The marker {quote(marker)} encodes alone as {spelt(subject.engine, subject.tokenizer.encode(marker).ids)}. "
    )
    start = sequence.text.rfind(marker)
    tokens = sequence.overlapping(start, start + len(marker)) if start >= 0 else None
    if tokens:
        message += f"The row has its text, but as {spelt(subject.engine, sequence.ids[tokens.start : tokens.stop])}."
    else:
        message += "Its text is nowhere in the row: it may belong to another chat format."
    trains_nothing = not any(map(sequence.is_trained, range(len(sequence))))
    message += " Nothing is trained." if trains_nothing else " Nothing ends the trained stretch."
    headline = "the marker is not found" + ", so nothing is trained" * trains_nothing
    return Finding("error", headline, message, tokens, lambda: _other_markers(subject, marker))


def _other_markers(subject: Subject, marker: str) -> Iterator[Fix]:
    names = [name for name, value in subject.tokenizer.lane.options.items() if value == marker]
    candidates = [marker.rstrip(" "), marker.strip()]
    if subject.targets and subject.sequence.chat:
        start = subject.targets[-1].reply.start
        openers = [at for at in subject.added_positions if subject.sequence.ends[at] <= start]
        candidates += [subject.sequence.text[subject.sequence.starts[at] : start] for at in openers[-1:]]
    for name in names:
        for text in dict.fromkeys(candidates):
            if text and text != marker:
                yield Fix(f"use the marker {quote(text)}", f"{name} = {text!r}", {"options": {name: text}})


@sequence_rule(
    "assistant-mask-empty",
    Explanation(
        what="The mask comes from the template's `{% generation %}` blocks, and none covers a reply.",
        why="Every label is masked, so the row teaches nothing. Most shipped templates have no such block.",
        fine="The recipe does not use the blocks, or the trainer swaps in a template that has them.",
        fix="Put the reply and its closer inside a generation block, or mask by offsets.",
        example=samples.CHAT,
        lane={"options": {"mask_source": "generation-tags"}},
    ),
    needs="labels",
)
def assistant_mask_empty(subject: Subject) -> Finding | None:
    if subject.masking.method != "generation-tags" or not subject.targets or subject.trained_replies:
        return None
    tokens = subject.targets[0].with_closer
    message = (
        "The mask comes from the template's generation blocks, and no block covers the reply "
        f"{subject.excerpt(tokens)}. The row teaches nothing."
    )
    return Finding("error", "no reply is trained: the template has no generation block", message, tokens)


@sequence_rule(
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
    needs="labels",
)
def mask_leak(subject: Subject) -> Finding | None:
    if subject.masking.method == "given":
        raise NotChecked(_NO_ROLES)
    for segment, trained in _trained_context(subject):
        if segment.role not in (*REPLY_ROLES, "prompt"):
            message = (
                f"{count(len(trained), 'token')} of {place(segment)} {'is' if len(trained) == 1 else 'are'} trained: "
                f"{subject.excerpt(trained)}. The model learns to write that side of the conversation."
            )
            return Finding("error", "text that is not the assistant's is trained", message, _spanning(trained))
    return None


@sequence_rule(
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
    needs="labels",
)
def mask_offset(subject: Subject) -> Finding | None:
    if subject.masking.method == "given":
        # Masking at random can spare a short row.
        if subject.masking.is_causal and not subject.sequence.trained_count and subject.engine.mask_id is None:
            message = (
                "Every label is -100, so the row teaches nothing. Usually a response marker was not found, the "
                "template has no generation block, or the length limit cut off the answer."
            )
            return Finding("error", "every label is masked", message, range(len(subject.sequence)))
        raise NotChecked(_NO_ROLES)
    causes = {
        "lengths": " The mask is counted from a length that does not match the row.",
        "marker": " The mask starts at a marker that is not where this answer starts.",
    }
    cause = causes.get(subject.masking.method, "")
    if masked := _masked_answer(subject):
        message = f"{count(len(masked), 'token')} of the answer {'is' if len(masked) == 1 else 'are'} masked: "
        message += f"{spelt(subject.engine, [subject.sequence.ids[at] for at in masked])}.{cause}"
        return Finding("error", "part of the answer is never trained", message, _spanning(masked))
    for segment, trained in _trained_context(subject):
        if segment.role == "prompt":
            message = f"{count(len(trained), 'token')} of the prompt {'is' if len(trained) == 1 else 'are'} trained: "
            return Finding(
                "error",
                "part of the prompt is trained",
                f"{message}{subject.excerpt(trained)}.{cause}",
                _spanning(trained),
            )
    return None


def _masked_answer(subject: Subject) -> list[int]:
    """The first reply's worth of masked tokens. What the generation prompt pre-fills need not be trained."""
    sequence, labels = subject.sequence, subject.sequence.labels or []
    for reply in subject.targets:
        if IGNORED not in labels[reply.tokens.start : reply.tokens.stop]:
            continue
        masked = [
            at
            for at in reply.tokens
            if labels[at] == IGNORED and at not in subject.masking.masked_as_padding and at != reply.closer
            if sequence.ends[at] > max(reply.reply.seam or 0, sequence.starts[at])
            and subject.segment_at(sequence.ends[at] - 1)
        ]
        if masked:
            return masked
    return []


def _trained_context(subject: Subject) -> Iterator[tuple[Segment, list[int]]]:
    """Trained tokens that lie wholly in text that is no reply."""
    sequence, labels = subject.sequence, subject.sequence.labels or []
    if subject.masking.trains_all:
        return
    for segment in sequence.layout.segments:
        if segment.role in REPLY_ROLES or segment.role in subject.masking.other_roles:
            continue
        tokens = sequence.overlapping(segment.start, segment.end)
        if labels[tokens.start : tokens.stop].count(IGNORED) == len(tokens):
            continue
        inside = (at for at in tokens if sequence.ends[at] <= segment.end)
        if trained := [at for at in inside if labels[at] == sequence.ids[at]]:
            yield segment, trained


def _spanning(positions: list[int]) -> range:
    return range(positions[0], positions[-1] + 1)


@sequence_rule(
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
    needs="labels",
)
def labels_shifted(subject: Subject) -> Finding | None:
    ids, labels = subject.sequence.ids, subject.sequence.labels or []
    if subject.masking.method != "given":
        return None
    if not subject.masking.is_causal:
        raise NotChecked("the labels are no next-token targets: they may be a decoder's own, or a masked model's")
    shift = subject.masking.label_shift
    loss_shifts = getattr(subject.row.options, "loss_shifts_labels", True)
    # A run of one repeated id fits both readings.
    telling = [at for at in range(len(ids) - 1) if labels[at] == ids[at + shift] and ids[at] != ids[at + 1]]
    if shift != loss_shifts or not telling:
        return None
    at = telling[0]
    evidence = f"Position {at} holds {subject.token(at)} and its label is {labels[at]}"
    if shift:
        message = (
            f"{evidence}, the next id. The loss shifts again, so the model learns to predict the token after next."
        )
        fix = Fix("leave the shift to the loss", "labels = [-100] + labels[:-1]", fields=_relabelled(subject, 1))
    else:
        message = f"{evidence}, the same id. The loss does not shift, so the model learns to copy its input."
        fix = Fix("shift the labels once", "labels = labels[1:] + [-100]", fields=_relabelled(subject, -1))
    return Finding(
        "error",
        f"the labels are {'shifted twice' if shift else 'never shifted'}",
        message,
        _spanning(telling),
        lambda: [fix],
    )


def _relabelled(subject: Subject, by: int) -> dict[tuple[str | int, ...], object]:
    rows = [sequence.labels or [] for sequence in subject.row.sequences]
    return common_fixes.as_labels(
        subject.row, [[IGNORED, *row[:-1]] if by > 0 else [*row[1:], IGNORED] for row in rows]
    )


@sequence_rule(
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
    needs="labels",
)
def pad_trained(subject: Subject) -> Finding | None:
    sequence = subject.sequence
    trained = sorted(at for at, origin in sequence.inserted.items() if origin == "padding" and sequence.is_trained(at))
    if not trained:
        return None

    def fix() -> Iterator[Fix]:
        shift = subject.masking.label_shift
        rows = [
            [
                IGNORED if row.inserted.get(at + shift) == "padding" else label
                for at, label in enumerate(row.labels or [])
            ]
            for row in subject.row.sequences
        ]
        yield Fix(
            "mask the padding", "labels[attention_mask == 0] = -100", fields=common_fixes.as_labels(subject.row, rows)
        )

    message = (
        f"{count(len(trained), 'padding position')} {'has a label' if len(trained) == 1 else 'have labels'}, from "
        f"{subject.token(trained[0])} at position {trained[0]}. The loss rewards the model for writing padding."
    )
    return Finding("error", "padding is trained", message, _spanning(trained), fix)
