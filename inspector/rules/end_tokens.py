"""Whether the model learns to stop, once, with a token that stops the server."""

import re
from collections.abc import Iterator

from inspector.core.finding import Finding
from inspector.core.fix import Fix, Goal
from inspector.core.intent import is_stray_closer
from inspector.core.printable import quote
from inspector.core.sequence import IGNORED
from inspector.rules import common_fixes, label_fixes, samples
from inspector.rules.control_tokens import split_markers
from inspector.rules.document import Document, one, others
from inspector.rules.needs import AUTHORED_REPLIES, LABELS, TRAINING
from inspector.rules.rule import Explanation, NotChecked, document_rule

_MAY_BE_A_CHUNK = (
    "the ids end without one, which is right for a chunk of raw text and wrong for an answer. Give the row's text, "
    "or measure the run with `inspector run`"
)
_NEVER_STOPS = "The model never learns to stop."


@document_rule(
    "missing-eos",
    Explanation(
        what="No end token or turn closer follows a trained answer.",
        why="The model never learns to stop, and writes on until the token limit.",
        fine="A collator or packer adds the token later, or the row is a chunk of raw text.",
        fix="Append the end token once, or close assistant turns in the template.",
        example=samples.CLEAN_SEAM,
        lane={"options": {"append_eos": False}},
    ),
    Goal.END_TOKEN,
    needs=[AUTHORED_REPLIES, TRAINING],
    of_set_up=True,
    vouches_for="the end token",
)
def missing_eos(document: Document) -> Finding | None:
    sequence = document.sequence
    last_id = sequence.ids[sequence.documents[0].stop - 1] if sequence.ids else None
    if not (document.has_source or document.replies or sequence.chat) and last_id not in document.engine.marker_ids:
        is_chunk = document.batch.facts.splits_documents or document.engine.is_encoder
        if is_chunk or not document.masking.is_causal or sequence.labels is None or document.whole.packed:
            return None
        raise NotChecked(_MAY_BE_A_CHUNK)
    open_ended = [reply for reply in document.trained_replies if reply.closer is None]
    if document.recovery.is_cut and open_ended[-1:] == document.replies[-1:]:
        del open_ended[-1:]
    if not open_ended:
        return None
    tokens = open_ended[0].tokens
    last = min(max(tokens.stop - 1, 0), len(sequence) - 1)
    following = sequence.text[open_ended[0].reply.end :].lstrip()
    split = next((marker for marker in split_markers(document) if following.startswith(marker)), None)
    what = f"{quote(split)} follows as ordinary text, which is not an end token" if split else "no end token follows"
    message = f"The answer ends in {document.token(last)}, and {what}. {_NEVER_STOPS}" if sequence.ids else _NEVER_STOPS
    message += others(len(open_ended), "reply", "replies")
    return Finding(
        "error", "no end token follows the answer", message, one(max(last, 0)), lambda: _closing_fixes(document)
    )


def _closing_fixes(document: Document) -> Iterator[Fix | Goal]:
    tokenizer = document.tokenizer
    yield from common_fixes.register_markers(tokenizer, [*split_markers(document)])
    yield Goal.END_TOKEN
    yield from common_fixes.shipped_template(tokenizer)
    eos = document.engine.special.get("eos_token")
    if eos and document.has_source_text:
        edits = {field: value + eos for field, value in common_fixes.answers(document.batch)}
        yield Fix(f"end each answer with {quote(eos)}", "answer += tokenizer.eos_token", fields=edits)


@document_rule(
    "double-eos",
    Explanation(
        what="The same end token comes twice after an answer, with at most whitespace between.",
        why="Two stages each add it. The model learns a second stop that it never needs, and packed rows gain empty "
        "documents.",
        fine="The repeats are masked padding, or a turn closer is followed by a different end-of-document token.",
        fix="Do not append an end token to text that already has one.",
        example={"prompt": "Name a knot.\n", "completion": "Bowline.</s>"},
        lane={"options": {"append_eos": True}},
    ),
    Goal.NO_EXTRA_TOKEN,
    gives_way_to=["pad-trained"],
)
def double_eos(document: Document) -> Finding | None:
    sequence, engine = document.sequence, document.engine
    closers = [reply.closer for reply in document.replies if reply.closer is not None]
    if not document.replies and sequence.token_type_ids is None and not document.has_source_words:
        last = _neighbour(document, len(sequence), -1)
        closers = [last] if last is not None and sequence.ids[last] == engine.eos_id else []
    for closer in closers:
        for other in (_neighbour(document, closer, -1), _neighbour(document, closer, 1)):
            if other is not None and sequence.ids[other] == sequence.ids[closer]:
                first, second = sorted((closer, other))
                if not _is_excused(document, first, second):
                    return _doubled(document, first, second)
    return None


def _neighbour(document: Document, position: int, step: int) -> int | None:
    sequence = document.sequence
    positions = range(position + step, len(sequence) if step > 0 else -1, step)
    return next((at for at in positions if not document.is_blank(at) and sequence.inserted.get(at) != "padding"), None)


def _is_excused(document: Document, first: int, second: int) -> bool:
    sequence, token = document.sequence, document.sequence.ids[first]
    may_be_padding = not document.has_source and sequence.attention_mask is None and not sequence.is_trained(second)
    following = _neighbour(document, second, 1)
    opens_next_text = token == document.engine.bos_id and following is not None and sequence.ids[following] != token
    return (
        second in sequence.cut or may_be_padding or opens_next_text or (first == 0 and token == document.engine.bos_id)
    )


def _doubled(document: Document, first: int, second: int) -> Finding:
    sequence = document.sequence

    def source(at: int) -> str:
        if at in sequence.inserted:
            return "the tokenizer" if sequence.inserted[at] == "automatic" else "the recipe"
        return "the data" if document.segment_at(sequence.starts[at]) else "the template"

    def fixes() -> Iterator[Fix | Goal]:
        yield Goal.NO_EXTRA_TOKEN
        if document.tokenizer.lane.overrides.add_eos_token:
            yield Fix(
                "stop the tokenizer from adding it",
                "# Remove: add_eos_token=True",
                {"overrides": {"add_eos_token": None}},
            )
        text = document.engine.text(sequence.ids[first])
        ending = f"({re.escape(text)}\\s*)+$"
        answers = common_fixes.answers(document.batch)
        edits = {field: re.sub(ending, "", value) for field, value in answers if value.rstrip().endswith(text)}
        code, is_stray = f'answer = re.sub({ending!r}, "", answer)', is_stray_closer(document.example, edits)
        yield Fix("remove the end token from the data", code, fields=edits, repairs=is_stray)

    sources = f": one from {source(first)} and one from {source(second)}" if document.has_source_text else ""
    message = f"{document.token(first)} comes twice at the end{sources}. The model learns a second stop."
    return Finding("warning", "the end token comes twice", message, range(first, second + 1), fixes)


@document_rule(
    "eos-masked",
    Explanation(
        what="The token that closes a trained answer is in the ids, but masked.",
        why="The model never learns to stop, although the row looks complete.",
        fine="The closers of other roles' turns, the newline after a closer, and a document end after a "
        "trained closer.",
        fix="Extend the trained stretch over the closer, and tell the trainer which token it is.",
        example=samples.CHAT,
        lane={
            "template": samples.chatml(
                "{% if m.role == 'assistant' %}{% generation %}{{ m.content }}{% endgeneration %}"
                "{% else %}{{ m.content }}{% endif %}"
            ),
            "options": {"mask_source": "generation-tags"},
        },
    ),
    Goal.TRAINED_END_TOKEN,
    needs=[AUTHORED_REPLIES, LABELS],
    gives_way_to=[
        "generation-prompt-mismatch",
        "history-rewritten",
        "labels-shifted",
        "loss-ignores-labels",
        "per-turn-mismatch",
    ],
    of_set_up=True,
)
def eos_masked(document: Document) -> Finding | None:
    masked = [
        at
        for at in closers_of(document)
        if not document.sequence.is_trained(at) and at not in document.masking.masked_as_padding
    ]
    # Some templates close a past reply with a token of its own, which the model never has to write.
    stop_ids = document.batch.facts.stop_ids or ()
    if masked and any(document.sequence.label(at) in stop_ids for at in closers_of(document)):
        masked = [at for at in masked if document.sequence.ids[at] in stop_ids]
    if not masked:
        return None
    is_ever_trained = any(map(document.sequence.is_trained, closers_of(document)))
    consequence = "The model does not learn to stop after this reply." if is_ever_trained else _NEVER_STOPS
    headline = "a reply's end token is not trained" if is_ever_trained else "the end token is never trained"
    message = f"{document.token(masked[0])} closes the answer, but its label is -100. {consequence}"
    message += others(len(masked), "reply", "replies")
    return Finding(
        "error",
        headline,
        message,
        one(masked[0]),
        lambda: _train_closer(document, masked[0]),
        kind="some" if is_ever_trained else "all",
    )


def _train_closer(document: Document, closer: int) -> Iterator[Fix]:
    end_id = document.sequence.ids[closer]
    yield from label_fixes.relabelled(document.batch, "train the end token", label_fixes.train_end_token, end_id=end_id)


def closers_of(document: Document) -> list[int]:
    return [reply.closer for reply in document.trained_replies if reply.closer is not None]


def _text_ending(document: Document) -> list[int]:
    """The end token of a text that is trained as a whole."""
    last = _neighbour(document, len(document.sequence), -1) if document.masking.trains_all else None
    return [last] if last and document.sequence.ids[last] == document.engine.eos_id else []


@document_rule(
    "pad-masks-eos",
    Explanation(
        what="The pad token is also the answer's end token, and the collator masks every occurrence of the pad id.",
        why="`tokenizer.pad_token = tokenizer.eos_token` with `DataCollatorForLanguageModeling` masks the real end "
        "token too. The model never learns to stop.",
        fine="Padding is masked by position, as `DataCollatorForSeq2Seq` does.",
        fix="Mask by position, or pad with another existing token.",
        example=samples.CLEAN_SEAM,
        lane={"overrides": {"pad_token": "</s>"}, "options": {"mask_pad_by_id": True}},
    ),
    Goal.PADDING_BY_POSITION,
    needs=[LABELS],
    gives_way_to=["labels-shifted", "loss-ignores-labels"],
    of_set_up=True,
)
def pad_masks_eos(document: Document) -> Finding | None:
    sequence, masking, engine = document.sequence, document.masking, document.engine
    closers = closers_of(document) if document.replies else _text_ending(document)
    shared = [at for at in closers if sequence.ids[at] == engine.pad_id]
    ends = f"closes the {'answer' if document.replies else 'text'} and is also the pad token"
    if lost := [at for at in closers if at in masking.masked_as_padding]:

        def fixes() -> Iterator[Fix | Goal]:
            yield from _train_closer(document, lost[0])
            yield Goal.PADDING_BY_POSITION
            for token in sorted(engine.special_ids - {*sequence.ids, engine.eos_id, engine.bos_id})[:1]:
                text = engine.text(token)
                yield Fix(
                    f"pad with {quote(text)}", f"tokenizer.pad_token = {text!r}", {"overrides": {"pad_token": text}}
                )

        message = f"{document.token(lost[0])} {ends}, and every pad id is masked. {_NEVER_STOPS}"
        return Finding("error", "the end token is masked as padding", message, one(lost[0]), fixes)
    if masking.pad_by_id is None and (at_risk := [at for at in shared if sequence.label(at) != IGNORED]):
        message = (
            f"{document.token(at_risk[0])} {ends}. If your collator masks padding "
            "by id, as `DataCollatorForLanguageModeling` does, it is never trained. Set `mask_pad_by_id` to say which."
        )
        return Finding("note", "the end token is also the pad token", message, one(at_risk[0]), kind="at-risk")
    return None
