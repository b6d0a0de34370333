"""Whether the model learns to stop, once, with a token that stops the server."""

from collections.abc import Iterator

from inspector.core.fix import Fix
from inspector.core.printable import listing, quote
from inspector.core.sequence import IGNORED
from inspector.rules import common_fixes, samples
from inspector.rules.control_tokens import split_markers
from inspector.rules.rule import Explanation, Finding, NotChecked, sequence_rule
from inspector.rules.subject import Subject, named, one, others

_NEVER_STOPS = "The model never learns to stop."


@sequence_rule(
    "missing-eos",
    Explanation(
        what="No end token or turn closer follows a trained answer.",
        why="The model never learns to stop, and writes on until the token limit.",
        fine="A collator or packer adds the token later, or the row is a chunk of raw text.",
        fix="Append the end token once, or close assistant turns in the template.",
        example=samples.CLEAN_SEAM,
        lane={"options": {"append_eos": False}},
    ),
    needs="training",
)
def missing_eos(subject: Subject) -> Finding | None:
    sequence = subject.sequence
    if subject.masking.method == "given" and not subject.replies and sequence.ids[-1] not in subject.engine.marker_ids:
        raise NotChecked("the labels single out no answer, and a chunk of raw text needs no end token")
    open_ended = [reply for reply in subject.trained_replies if reply.closer is None]
    if not open_ended:
        return None
    tokens = open_ended[0].tokens
    last = min(max(tokens.stop - 1, 0), len(sequence) - 1)
    following = sequence.text[open_ended[0].reply.end :].lstrip() if subject.was_encoded_here else ""
    split = next((marker for marker in split_markers(subject) if following.startswith(marker)), None)
    what = f"{quote(split)} follows as ordinary text, which is no end token" if split else "no end token follows"
    message = f"The answer ends in {subject.token(last)}, and {what}. {_NEVER_STOPS}" if sequence.ids else _NEVER_STOPS
    message += others(len(open_ended), "reply", "replies")
    return Finding(
        "error", "no end token follows the answer", message, one(max(last, 0)), lambda: _closing_fixes(subject)
    )


def _closing_fixes(subject: Subject) -> Iterator[Fix]:
    tokenizer, sequence = subject.tokenizer, subject.sequence
    yield from common_fixes.register_markers(tokenizer, [*split_markers(subject)])
    yield from subject.row.recipe.fixes("missing-eos", tokenizer, sequence)
    yield from common_fixes.shipped_template(tokenizer)
    eos = subject.engine.special.get("eos_token")
    if eos and subject.was_encoded_here:
        edits = {field: value + eos for field, value in common_fixes.answers(subject.row)}
        yield Fix(f"end each answer with {quote(eos)}", "answer += tokenizer.eos_token", fields=edits)


@sequence_rule(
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
)
def double_eos(subject: Subject) -> Finding | None:
    sequence, engine = subject.sequence, subject.engine
    closers = [reply.closer for reply in subject.replies if reply.closer is not None]
    if not subject.replies and sequence.token_type_ids is None and subject.row.example.shape != "tokens":
        last = _neighbour(subject, len(sequence), -1)
        closers = [last] if last is not None and sequence.ids[last] == engine.eos_id else []
    for closer in closers:
        for other in (_neighbour(subject, closer, -1), _neighbour(subject, closer, 1)):
            if other is not None and sequence.ids[other] == sequence.ids[closer]:
                first, second = sorted((closer, other))
                if not _is_excused(subject, first, second):
                    return _doubled(subject, first, second)
    return None


def _neighbour(subject: Subject, position: int, step: int) -> int | None:
    sequence = subject.sequence
    positions = range(position + step, len(sequence) if step > 0 else -1, step)
    return next((at for at in positions if not subject.is_blank(at) and sequence.inserted.get(at) != "padding"), None)


def _is_excused(subject: Subject, first: int, second: int) -> bool:
    sequence, token = subject.sequence, subject.sequence.ids[first]
    may_be_padding = (
        subject.row.example.shape == "ids" and sequence.attention_mask is None and not sequence.is_trained(second)
    )
    following = _neighbour(subject, second, 1)
    opens_next_text = token == subject.engine.bos_id and following is not None and sequence.ids[following] != token
    return (
        second in sequence.cut or may_be_padding or opens_next_text or (first == 0 and token == subject.engine.bos_id)
    )


def _doubled(subject: Subject, first: int, second: int) -> Finding:
    sequence = subject.sequence

    def source(at: int) -> str:
        if at in sequence.inserted:
            return "the tokenizer" if sequence.inserted[at] == "automatic" else "the recipe"
        return "the data" if subject.segment_at(sequence.starts[at]) else "the template"

    def fixes() -> Iterator[Fix]:
        yield from subject.row.recipe.fixes("double-eos", subject.tokenizer, sequence)
        if subject.tokenizer.lane.overrides.add_eos_token:
            yield Fix(
                "stop the tokenizer from adding it",
                "# Remove: add_eos_token=True",
                {"overrides": {"add_eos_token": None}},
            )
        text = subject.engine.text(sequence.ids[first])
        edits = {field: value.rstrip().removesuffix(text) for field, value in common_fixes.answers(subject.row)}
        yield Fix(
            "remove the end token from the data", f"answer = answer.rstrip().removesuffix({text!r})", fields=edits
        )

    sources = f": one from {source(first)} and one from {source(second)}" if subject.was_encoded_here else ""
    message = f"{subject.token(first)} comes twice at the end{sources}. The model learns a second stop."
    return Finding("warning", "the end token comes twice", message, range(first, second + 1), fixes)


@sequence_rule(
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
    needs="labels",
)
def eos_masked(subject: Subject) -> Finding | None:
    masked = [
        at
        for at in _closers(subject)
        if not subject.sequence.is_trained(at) and at not in subject.masking.masked_as_padding
    ]
    if not masked:
        return None
    is_ever_trained = any(map(subject.sequence.is_trained, _closers(subject)))
    consequence = "The model does not learn to stop after this reply." if is_ever_trained else _NEVER_STOPS
    headline = "a reply's end token is not trained" if is_ever_trained else "the end token is never trained"
    message = f"{subject.token(masked[0])} closes the answer, but its label is -100. {consequence}"
    message += others(len(masked), "reply", "replies")
    return Finding("error", headline, message, one(masked[0]), lambda: _train_closers(subject))


def _train_closers(subject: Subject) -> Iterator[Fix]:
    if subject.masking.method != "given" or subject.masking.label_shift:
        return
    rows = subject.row.subjects
    labels = [[*(row.sequence.labels or [])] for row in rows]
    places = [(n, at) for n, row in enumerate(rows) for at in _closers(row) if not row.sequence.is_trained(at)]
    for number, at in places:
        labels[number][at] = rows[number].sequence.ids[at]
    code = (
        f"for row, at in {places}:\n    labels[row][at] = input_ids[row][at]"
        if len(rows) > 1
        else f"for at in {[at for _, at in places]}:\n    labels[at] = input_ids[at]"
    )
    yield Fix("train the end token", code, fields=common_fixes.as_labels(subject.row, labels))


def _closers(subject: Subject) -> list[int]:
    return [reply.closer for reply in subject.trained_replies if reply.closer is not None]


def _text_ending(subject: Subject) -> list[int]:
    """The end token of a text that is trained as a whole."""
    last = _neighbour(subject, len(subject.sequence), -1) if subject.masking.trains_all else None
    return [last] if last and subject.sequence.ids[last] == subject.engine.eos_id else []


@sequence_rule(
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
    needs="labels",
)
def pad_masks_eos(subject: Subject) -> Finding | None:
    sequence, masking, engine = subject.sequence, subject.masking, subject.engine
    closers = _closers(subject) if subject.replies else _text_ending(subject)
    shared = [at for at in closers if sequence.ids[at] == engine.pad_id]
    ends = f"closes the {'answer' if subject.replies else 'text'} and is also the pad token"
    if lost := [at for at in closers if at in masking.masked_as_padding]:

        def fixes() -> Iterator[Fix]:
            yield from _train_closers(subject)
            yield from subject.row.recipe.fixes("pad-masks-eos", subject.tokenizer, sequence)
            for token in sorted(engine.special_ids - {*sequence.ids, engine.eos_id, engine.bos_id})[:1]:
                text = engine.text(token)
                yield Fix(
                    f"pad with {quote(text)}", f"tokenizer.pad_token = {text!r}", {"overrides": {"pad_token": text}}
                )

        message = f"{subject.token(lost[0])} {ends}, and every pad id is masked. {_NEVER_STOPS}"
        return Finding("error", "the end token is masked as padding", message, one(lost[0]), fixes)
    if masking.pad_by_id is None and (at_risk := [at for at in shared if sequence.label(at) != IGNORED]):
        message = (
            f"{subject.token(at_risk[0])} {ends}. If your collator masks padding "
            "by id, as `DataCollatorForLanguageModeling` does, it is never trained. Set `mask_pad_by_id` to say which."
        )
        return Finding("note", "the end token is also the pad token", message, one(at_risk[0]))
    return None


@sequence_rule(
    "stop-token-mismatch",
    Explanation(
        what="The token that closes trained answers is not among the ids at which generation stops.",
        why="The model writes its closer, the server ignores it, and the text runs on into invented turns.",
        fine="The server adds stop ids or strings of its own; give them as `model.stop_token_ids`.",
        fix="Add the closer to `eos_token_id` in the saved generation config and in every export.",
        example=samples.CHAT,
        lane={"model": {"stop_token_ids": [2]}},
    ),
    needs="labels",
)
def stop_token_mismatch(subject: Subject) -> Finding | None:
    given = subject.tokenizer.lane.model.stop_token_ids
    stop_ids = subject.engine.stop_ids if given is None else given
    closers = [at for at in _closers(subject) if subject.sequence.is_trained(at)]
    if closers and stop_ids is None:
        raise NotChecked("no generation config gives the stop ids")
    stop_ids = list(stop_ids or ())
    ignored = [at for at in closers if not any(token in stop_ids for token in _trained_ending(subject, at))]
    if not ignored:
        return None
    token = subject.closer_id(ignored[0])
    known = listing([named(subject.engine, stop) for stop in stop_ids]) or "no token"
    message = (
        f"Answers end in {named(subject.engine, token)}, but generation stops at {known}. It will run on "
        "past the answer."
    )
    wider = [*stop_ids, *dict.fromkeys(map(subject.closer_id, ignored))]
    code = f"model.generation_config.eos_token_id = {wider}"
    fix = Fix(f"stop at {quote(subject.engine.text(token))} too", code, {"model": {"stop_token_ids": wider}})
    return Finding(
        "error", "generation does not stop at the trained end token", message, one(ignored[0]), lambda: [fix]
    )


def _trained_ending(subject: Subject, closer: int) -> Iterator[int]:
    """The closer, and each trained control token straight after it: the model writes those too."""
    for at in range(closer, len(subject.sequence)):
        if not subject.sequence.is_trained(at) or not (
            subject.is_blank(at) or subject.closer_id(at) in subject.engine.marker_ids
        ):
            return
        yield subject.closer_id(at)
