"""Whether a chat looks the same in training as it will when served, whole and turn by turn."""

from collections.abc import Iterator

from inspector.core.case import SHIPPED
from inspector.core.example import Chat, Message
from inspector.core.fix import Fix
from inspector.core.markers import MARKER_SHAPE, family
from inspector.core.overlap import shared_prefix
from inspector.core.printable import quote, shorten
from inspector.core.rendering import Job, RenderError, ReplyRendering, whole
from inspector.core.sequence import GUESSED_FORMAT
from inspector.recipes.common_fixes import in_standard_shape
from inspector.rules import common_fixes, samples
from inspector.rules.rule import Explanation, Finding, NotChecked, Severity, sequence_rule
from inspector.rules.subject import Subject, one, others, spelt

_ANSWER_HEADINGS = {"Alpaca": "### Response:", "Vicuna": "ASSISTANT:"}
_PROBE = Chat("probe", (Message({"role": "user", "content": "Hi"}),))


@sequence_rule(
    "template-mismatch",
    Explanation(
        what="The same messages give other ids in training than they will when the model is served.",
        why="The model is tuned on prompts that it will never get. A default system turn and a newline are the usual "
        "differences.",
        fine="The Jinja source differs but the ids agree, or you will save your template with the checkpoint.",
        fix="Use one template, save it with the checkpoint, and serve with it.",
        example=samples.CHAT,
        lane={"template": samples.chatml("{{ m.content }}\n"), "model": {"serving_template": SHIPPED}},
    ),
)
def template_mismatch(subject: Subject) -> Finding | None:
    tokenizer, chat = subject.tokenizer, subject.sequence.chat
    named = tokenizer.lane.model.serving_template
    serving = tokenizer.shipped_template(chat) if named in (None, SHIPPED) else named
    if chat is None:
        return _other_family(subject, serving) if serving and subject.row.example.shape != "tokens" else None
    if serving is None:
        raise NotChecked("the tokenizer ships no template, and no serving template is given")
    if found := _untranslated_roles(subject):
        return found
    follows_lane = subject.sequence.own_format in (None, GUESSED_FORMAT)
    is_own_choice = named is None and follows_lane and tokenizer.template(chat) != serving
    label = "the shipped template" if named in (None, SHIPPED) else "the serving template"
    found = _mismatch(subject, chat, serving, label, "note" if is_own_choice else "error")
    if found or not subject.uses_shipped_template or named is not None:
        return found
    copies = (
        _mismatch(subject, chat, copy, f"the copy in {name}", "error")
        for name, copy in subject.engine.other_templates.items()
    )
    return next(filter(None, copies), None)


def _untranslated_roles(subject: Subject) -> Finding | None:
    """ShareGPT's `gpt` is written into the header, where the generation prompt will have `assistant`."""
    sequence, segments = subject.sequence, subject.sequence.layout.segments
    index = next((at for at, segment in enumerate(segments) if segment.role == "gpt"), None)
    if index is None or sequence.masking is None:
        return None
    at = sequence.text.lower().find("gpt", segments[index - 1].end if index else 0, segments[index].start)
    if at < 0:
        return None
    message = (
        "The role `gpt` reaches the template untranslated and is written into the reply's header. A server sends "
        "`user` and `assistant`, so the model is tuned on a prompt that it will not get."
    )
    headline = "ShareGPT's role names are trained as they are"
    example = subject.row.example
    return Finding("error", headline, message, sequence.overlapping(at, at + 3), lambda: in_standard_shape(example))


def _mismatch(subject: Subject, chat: Chat, serving: str, label: str, severity: Severity) -> Finding | None:
    tokenizer, sequence = subject.tokenizer, subject.sequence
    if not sequence.own_format and serving == tokenizer.template(chat):
        return None
    pairs = [*_both_ways(subject, chat, serving)]
    if not pairs:
        try:
            tokenizer.renderer(chat, serving).render(whole(chat, add_generation_prompt=True))
        except RenderError as error:
            raise NotChecked(f"{label} does not render these messages: {shorten(str(error), 200)}") from None
        raise NotChecked(f"{label} does not render a prompt for these messages")
    difference = next((found for trained, served in pairs if (found := _difference(subject, trained, served))), None)
    if difference is None:
        return None
    at, trained_text, served_text = difference
    ours = f"The format {quote(sequence.own_format)}" if sequence.own_format else "Training"
    if sequence.own_format == GUESSED_FORMAT:
        ours = "The format that the trainer guesses"
    message = f"{ours} and {label} part at token {at}. Training has {trained_text} where serving has {served_text}."
    message += (
        " That is fine if you serve with your template."
        if severity == "note"
        else " The model is tuned on a prompt that it will not get."
    )

    def fixes() -> Iterator[Fix]:
        if serving == tokenizer.shipped_template(chat):
            yield from common_fixes.shipped_template(tokenizer)
        elif not label.startswith("the copy"):
            yield Fix(
                "train with the serving template", "tokenizer.chat_template = serving_template", {"template": serving}
            )

    leading = sum(1 for position in sequence.inserted if sequence.starts[position] == 0) * (not sequence.own_format)
    position = min(at + leading, len(sequence) - 1)
    return Finding(
        severity,
        f"training and {label} give different ids",
        message,
        one(position),
        tuple if severity == "note" else fixes,
    )


def _both_ways(subject: Subject, chat: Chat, serving: str) -> Iterator[tuple[list[int], list[int]]]:
    """The ids of the last reply's prompt, then of the whole chat, as trained and as served."""
    tokenizer, sequence = subject.tokenizer, subject.sequence
    last = subject.replies[-1].reply if subject.replies else None
    jobs = [Job(chat, last.turn, True)] if last and last.turn else []
    if sequence.own_format:
        served = tokenizer.renderer(chat, serving).attempt(jobs[0]) if jobs else None
        if last and served is not None:
            end = sequence.overlapping(seam := last.start if last.seam is None else last.seam, seam).start
            end += sum(1 for at in sequence.inserted if at >= end and sequence.starts[at] < seam)
            yield sequence.ids[:end], tokenizer.encode(served).ids
        return
    jobs.append(whole(chat, add_generation_prompt=True))
    renderers = (tokenizer.renderer(chat), tokenizer.renderer(chat, serving))
    for renderer in renderers:
        renderer.prepare(jobs)
    for job in jobs:
        trained, served = (renderer.attempt(job) for renderer in renderers)
        if trained is not None and served is not None:
            yield ([], []) if trained == served else (tokenizer.encode(trained).ids, tokenizer.encode(served).ids)


def _difference(subject: Subject, ours: list[int], theirs: list[int]) -> tuple[int, str, str] | None:
    """The first position at which two encodings differ, and what each has from there on."""
    if ours == theirs:
        return None
    at = shared_prefix(ours, theirs)
    texts = [subject.engine.spelling(ids[at : at + 12]) for ids in (ours, theirs)]
    if texts[0][:12] == texts[1][:12]:
        return at, spelt(subject.engine, ours[at : at + 3]), spelt(subject.engine, theirs[at : at + 3])
    first, second = (
        f"{quote(text, 48)} (from id {ids[at]})" if text else "nothing"
        for text, ids in zip(texts, (ours, theirs), strict=True)
    )
    return at, first, second


def _other_family(subject: Subject, serving: str) -> Finding | None:
    text = subject.sequence.text
    written = family(text)
    opening = text[:200].lstrip()
    is_rendered = _leads_into_answer(subject, written) or opening.startswith("[INST]") or MARKER_SHAPE.match(opening)
    if written is None or not is_rendered:
        return None
    served = family(
        subject.tokenizer.renderer(_PROBE, serving).attempt(whole(_PROBE, add_generation_prompt=True)) or ""
    )
    if served is None:
        raise NotChecked("the serving template's format is none that the inspector knows")
    # GLM's own tokenizer adds the `[gMASK]` that tells its turns from Zephyr's.
    if served == written or (served, written) == ("GLM", "Phi-3 or Zephyr"):
        return None
    message = (
        f"The text is already rendered in the {written} format, but the model is served in the {served} format. Give "
        "the row as messages, or serve with a matching template."
    )
    return Finding("error", "the text is in another chat format than the model's", message)


def _leads_into_answer(subject: Subject, written: str | None) -> bool:
    """A plain-text format's last heading stands at the seam. Elsewhere it is a quotation, as in a log to summarise."""
    heading = _ANSWER_HEADINGS.get(written or "")
    if heading is None:
        return False
    text, starts = subject.sequence.text, [reply.start for reply in subject.sequence.layout.replies]
    reach = len(heading) + 4
    return not starts or any(heading in text[max(start - reach, 0) : start + reach] for start in starts)


@sequence_rule(
    "generation-prompt-mismatch",
    Explanation(
        what="The generation prompt is not how the assistant's turn begins in training.",
        why="At inference the model continues from text that it never saw before a reply: a pre-filled `<think>` that "
        "the data lacks, or no assistant header at all.",
        fine="The user turn already ends with the header, or the data begins with what is pre-filled.",
        fix="Use the same reasoning switch on both sides, and begin replies with whatever is pre-filled.",
        example=samples.CHAT,
        lane={"template": samples.chatml(prompt="<|im_start|>assistant\n<think>")},
    ),
    needs="training",
)
def generation_prompt_mismatch(subject: Subject) -> Finding | None:
    targets = {reply.reply.turn: reply for reply in subject.targets}
    turns = [turn for turn in subject.sequence.turns if turn.number in targets and turn.number]
    known = [turn for turn in turns if turn.prompt is not None and turn.through is not None]
    if turns and not known:
        raise NotChecked("the template does not render the chat up to a reply")
    faulty = [turn for turn in known if turn.missing_header or not (turn.through or "").startswith(turn.prompt or "")]
    if not faulty:
        return None
    turn, sequence = faulty[0], subject.sequence
    prompt, through = turn.prompt or "", turn.through or ""
    at = _parting(prompt, through)
    if turn.missing_header:
        message = (
            f"`add_generation_prompt` adds nothing, but in training {quote(turn.missing_header)} stands before the "
            "reply. At inference the model is not told that it is its turn."
        )
    else:
        message = (
            f"After {quote(prompt[max(at - 24, 0) : at])} the generation prompt has {quote(prompt[at:])}, where "
            f"training has {quote(through[at:], 30)}. The model is prompted with text that no reply was trained after."
        )
    tokens = one(min(max(targets[turn.number].tokens.start - 1, 0), len(sequence) - 1))
    headline = "the generation prompt is not how the reply begins in training"
    return Finding(
        "error",
        headline,
        message + others(len(faulty), "reply", "replies"),
        tokens,
        lambda: _prompt_fixes(subject, turn, prompt[at:]),
    )


def _parting(one_text: str, other: str) -> int:
    """Where two renderings part, but not in the middle of a marker or tag."""
    at = shared_prefix(one_text, other)
    opened = one_text.rfind("<", max(at - 40, 0), at)
    return opened if opened >= 0 and not set(one_text[opened:at]) & set("> \n") else at


def _prompt_fixes(subject: Subject, turn: ReplyRendering, prefilled: str) -> Iterator[Fix]:
    template = subject.tokenizer.template(subject.sequence.chat) or ""
    if turn.missing_header:
        addition = f"{{% if add_generation_prompt %}}{{{{ {turn.missing_header!r} }}}}{{% endif %}}"
        summary = "write the header when a generation prompt is asked for"
        yield Fix(
            summary, f"tokenizer.chat_template += {addition!r}", {"template": template.removesuffix("\n") + addition}
        )
    for switch in ("enable_thinking", "thinking"):
        for value in (True, False) if switch in template else ():
            code = f"tokenizer.apply_chat_template(messages, {switch}={value})  # in training and serving"
            yield Fix(f"set {switch} to {str(value).lower()}", code, {"template_args": {switch: value}})
    if prefilled.strip() == "<think>":
        opening = prefilled + "</think>"
        edits = {
            field: text if text.startswith(prefilled) else opening + text
            for field, text in common_fixes.answers(subject.row)
        }
        yield Fix("begin each reply with the pre-filled text", f"reply = {opening!r} + reply", fields=edits)
    yield from common_fixes.shipped_template(subject.tokenizer)


@sequence_rule(
    "history-rewritten",
    Explanation(
        what="An earlier reply is rendered differently once later turns follow it.",
        why="Reasoning templates strip `<think>` from past turns. Those turns are then trained in a form "
        "that the model "
        "never generates, and masks counted from prefix lengths slip.",
        fine="Only the last turn is trained and serving strips history in the same way; or the only difference is an "
        "end token at the very end.",
        fix="Split the chat into one row per reply, or train with a template that keeps history as it was.",
        example=samples.chat(
            "Is nine prime?", "<think>Three divides it.</think>No.", "Is seven?", "<think>Nothing does.</think>Yes."
        ),
        lane={"template": samples.chatml("{{ m.content if loop.last else m.content.split('</think>')[-1] }}")},
    ),
    needs="training",
)
def history_rewritten(subject: Subject) -> Finding | None:
    sequence = subject.sequence
    rewritten = [(turn, at) for turn in sequence.turns if (at := _rewritten_at(subject, turn)) is not None]
    if not rewritten:
        return None
    trained = {reply.reply.turn for reply in subject.trained_replies} if sequence.labels is not None else set()
    turn, at = next((pair for pair in rewritten if pair[0].number in trained), rewritten[0])
    message = (
        f"While message {turn.number + 1} is the last, the template writes {quote((turn.through or '')[at:])}. In the "
        f"whole chat that place has {quote(sequence.text[at:], 40)}."
    )
    is_grave = turn.number in trained
    message += (
        " The reply is trained in a form that the model does not generate."
        if is_grave
        else " That turn is not trained."
    )
    headline = "the template rewrites earlier turns"
    tokens = sequence.overlapping(at, at + 1) or None
    return Finding(
        "error" if is_grave else "note",
        headline,
        message,
        tokens,
        lambda: common_fixes.shipped_template(subject.tokenizer),
    )


def _rewritten_at(subject: Subject, turn: ReplyRendering) -> int | None:
    text = subject.sequence.text
    if turn.through is None or text.startswith(turn.through):
        return None
    at = _parting(turn.through, text)
    rest = turn.through[at:]
    # What a template writes once, at the very end, is no part of the history.
    segments = subject.sequence.layout.segments
    is_the_ending = text.endswith(rest, segments[-1].end if segments else 0)
    return (
        None if is_the_ending or not MARKER_SHAPE.sub("", subject.engine.marker_pattern.sub("", rest)).strip() else at
    )


@sequence_rule(
    "per-turn-mismatch",
    Explanation(
        what="Messages are rendered one by one, and the joined ids differ from those of the whole chat.",
        why="A template writes its start token and default system turn for every call, so each message gets its own.",
        fine="The template treats each message alone anyway.",
        fix="Render the chat once, and locate its turns by offsets.",
        example=samples.CHAT,
        lane={"recipe": "separate"},
    ),
    needs="training",
)
def per_turn_mismatch(subject: Subject) -> Finding | None:
    sequence, chat = subject.sequence, subject.sequence.chat
    if not subject.masking.per_turn or chat is None:
        return None
    text = subject.tokenizer.renderer(chat).attempt(whole(chat))
    if text is None:
        raise NotChecked("the template does not render the whole chat")
    positions = sequence.text_positions
    once = subject.tokenizer.encode(text)
    difference = _difference(subject, [sequence.ids[at] for at in positions], once.ids)
    if difference is None:
        return None
    at, apart, together = difference
    message = (
        f"Message by message the row has {len(positions):,} tokens; rendered once it has {len(once.ids):,}. From token "
        f"{at} the row has {apart} where the whole chat has {together}."
    )
    return Finding(
        "error",
        "messages rendered one by one differ from the whole chat",
        message,
        one(positions[min(at, len(positions) - 1)]),
    )
