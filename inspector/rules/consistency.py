"""Whether a chat looks the same in training as it will when served, whole and turn by turn."""

from collections.abc import Iterator

from inspector.core.finding import Finding
from inspector.core.fix import Fix, Goal
from inspector.core.markers import MARKER_SHAPE
from inspector.core.overlap import shared_prefix
from inspector.core.printable import quote
from inspector.core.rendering import ReplyRendering, whole
from inspector.rules import common_fixes, samples
from inspector.rules.document import Document, first_parting, one, others
from inspector.rules.rule import Explanation, NotChecked, document_rule


@document_rule(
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
def generation_prompt_mismatch(document: Document) -> Finding | None:
    targets = {reply.reply.turn: reply for reply in document.targets}
    turns = [turn for turn in document.sequence.renderings if turn.number in targets and turn.number]
    known = [turn for turn in turns if turn.prompt is not None and turn.through is not None]
    if turns and not known:
        raise NotChecked("the template does not render the chat up to a reply")
    faulty = [turn for turn in known if turn.missing_header or not (turn.through or "").startswith(turn.prompt or "")]
    if not faulty:
        return None
    turn, sequence = faulty[0], document.sequence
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
        lambda: _prompt_fixes(document, turn, prompt[at:]),
    )


def _parting(one_text: str, other: str) -> int:
    """Where two renderings part, but not in the middle of a marker or tag."""
    at = shared_prefix(one_text, other)
    opened = one_text.rfind("<", max(at - 40, 0), at)
    return opened if opened >= 0 and not set(one_text[opened:at]) & set("> \n") else at


def _prompt_fixes(document: Document, turn: ReplyRendering, prefilled: str) -> Iterator[Fix]:
    template = document.tokenizer.template(document.sequence.chat) or ""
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
            for field, text in common_fixes.answers(document.batch)
        }
        yield Fix("begin each reply with the pre-filled text", f"reply = {opening!r} + reply", fields=edits)
    yield from common_fixes.shipped_template(document.tokenizer)


@document_rule(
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
    Goal.HISTORY_AS_GENERATED,
    needs="training",
)
def history_rewritten(document: Document) -> Finding | None:
    sequence = document.sequence
    rewritten = [(turn, at) for turn in sequence.renderings if (at := _rewritten_at(document, turn)) is not None]
    if not rewritten:
        return None
    trained = {reply.reply.turn for reply in document.trained_replies} if sequence.labels is not None else set()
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
        lambda: common_fixes.shipped_template(document.tokenizer),
    )


def _rewritten_at(document: Document, turn: ReplyRendering) -> int | None:
    text = document.sequence.text
    if turn.through is None or text.startswith(turn.through):
        return None
    at = _parting(turn.through, text)
    rest = turn.through[at:]
    # What a template writes once, at the very end, is no part of the history.
    segments = document.sequence.layout.segments
    is_the_ending = text.endswith(rest, segments[-1].end if segments else 0)
    return (
        None if is_the_ending or not MARKER_SHAPE.sub("", document.engine.marker_pattern.sub("", rest)).strip() else at
    )


@document_rule(
    "per-turn-mismatch",
    Explanation(
        what="Messages are rendered one by one, and the joined ids differ from those of the whole chat.",
        why="A template writes its start token and default system turn for every call, so each message gets its own.",
        fine="The template treats each message alone anyway.",
        fix="Render the chat once, and locate its turns by offsets.",
        example=samples.CHAT,
        lane={"recipe": "separate"},
    ),
    Goal.ONE_ENCODING,
    needs="training",
)
def per_turn_mismatch(document: Document) -> Finding | None:
    sequence, chat = document.sequence, document.sequence.chat
    if not document.masking.per_turn or chat is None:
        return None
    text = document.tokenizer.attempt(whole(chat))
    if text is None:
        raise NotChecked("the template does not render the whole chat")
    positions = sequence.text_positions
    once = document.tokenizer.encode(text)
    difference = first_parting(document, [sequence.ids[at] for at in positions], once.ids)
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
