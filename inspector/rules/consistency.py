"""Whether a chat looks the same in training as it will when served, whole and turn by turn."""

import re
from collections.abc import Iterator

from inspector.core.finding import Finding, Severity
from inspector.core.fix import Fix, Goal
from inspector.core.markers import MARKER_SHAPE, REASONING_TAGS
from inspector.core.printable import quote
from inspector.core.rendering import ReplyRendering, whole
from inspector.rules import common_fixes, prompts, samples
from inspector.rules.document import Document, first_parting, one, others
from inspector.rules.needs import TRAINED_OR_ASKED, TRAINING
from inspector.rules.rule import Explanation, NotChecked, document_rule
from inspector.rules.template_habits import parting

_REASONING_ADVICE = (
    "This model always reasons first. Give each reply its reasoning, in a template that keeps it. For replies without "
    "any, take the pre-filled opening out of the template's generation prompt, and save that template with the model."
)
_EMPTY_REASONING = re.compile("|".join(re.escape(opening + closing) for opening, closing in REASONING_TAGS))


@document_rule(
    "generation-prompt-mismatch",
    Explanation(
        what="The generation prompt is not how the assistant's turn begins in training, or a prompt lacks it. A note "
        "says what it pre-fills.",
        why="At inference the model continues from text that it never saw before a reply: a pre-filled `<think>` that "
        "the data lacks, or no assistant header at all.",
        fine="The user turn already ends with the header, or the data begins with what is pre-filled.",
        fix="Use the same reasoning switch on both sides, and begin replies with whatever is pre-filled.",
        example=samples.CHAT,
        lane={"template": samples.chatml(prompt="<|im_start|>assistant\n<think>")},
    ),
    needs=[TRAINED_OR_ASKED],
    of_set_up=True,
)
def generation_prompt_mismatch(document: Document) -> Finding | None:
    if prompt_asked := prompts.asked(document):
        if prompts.automatic_ending(document):
            return None
        found = _prompt_alone(document) or prompts.unopened_reply(document, prompt_asked)
        return found or prompts.prefilled_reasoning(document, prompt_asked)
    if document.is_prompt:
        return _prompt_alone(document)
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
    at = parting(prompt, through)
    if turn.missing_header:
        message = (
            f"`add_generation_prompt` adds nothing, but in training {quote(turn.missing_header)} stands before the "
            "reply. At inference the model is not told that it is its turn."
        )
    else:
        message = (
            f"A server asks for message {turn.number + 1} with {quote(prompt[at:])} after "
            f"{quote(prompt[max(at - 24, 0) : at])}. "
            f"In training, {quote(through[at:], 30)} stands there. So the model must go on from text that it never saw "
            "before a reply."
        )
    tokens = one(min(max(targets[turn.number].tokens.start - 1, 0), len(sequence) - 1))
    headline = "the generation prompt is not how the reply begins in training"
    # A reply that closes the block at once is a fair example of the model's mode without reasoning.
    closings = [closing for opening, closing in REASONING_TAGS if prompt.rstrip().endswith(opening)]
    skips_reasoning = any(closing in through[at : at + 24] for closing in closings)
    is_mild = not turn.missing_header and (skips_reasoning or _same_but_for_empty_reasoning(prompt, through))
    lacks_reasoning = closings and not skips_reasoning
    return Finding(
        "warning" if is_mild else "error",
        headline,
        message + others(len(faulty), "reply", "replies"),
        tokens,
        lambda: _prompt_fixes(document, turn, prompt[at:]),
        _REASONING_ADVICE if lacks_reasoning else None,
    )


def _prompt_alone(document: Document) -> Finding | None:
    """The model writes the reply itself, so what is pre-filled cannot differ from it."""
    sequence, chat = document.sequence, document.sequence.chat
    last = one(len(sequence) - 1)
    if chat and document.replies and document.replies[-1].reply.turn == len(chat.messages) - 1:
        if document.replies[-1].closer is None:
            return None  # The trainer lets the model go on from it.
        message = (
            f"The prompt ends with a reply, message {len(chat.messages)}. That turn is closed, and the model is asked "
            "for a second one. It reads the answer before it writes its own."
        )
        advice = "End the prompt with the user's message, and keep the answer in a column of its own."
        return Finding("warning", "the prompt ends with a reply", message, last, advice=advice, kind="answered")
    turn = next((turn for turn in sequence.renderings if turn.missing_header), None)
    if turn is None:
        return None
    message = (
        f"The template has no generation prompt, so the prompt lacks the {quote(turn.missing_header)} that stands "
        "before a reply. The model is not told that it is its turn."
    )
    return Finding(
        "error",
        "the prompt has no generation prompt",
        message,
        last,
        lambda: _prompt_fixes(document, turn, ""),
        kind="absent",
    )


def _prompt_fixes(document: Document, turn: ReplyRendering, prefilled: str) -> Iterator[Fix]:
    template = document.tokenizer.template(document.sequence.chat) or ""
    if turn.missing_header:
        addition = f"{{% if add_generation_prompt %}}{{{{ {turn.missing_header!r} }}}}{{% endif %}}"
        summary = "write the header when a generation prompt is asked for"
        yield Fix(
            summary, f"tokenizer.chat_template += {addition!r}", {"template": template.removesuffix("\n") + addition}
        )
    yield from common_fixes.reasoning_switches(template)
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
    needs=[TRAINING],
    gives_way_to=["per-turn-mismatch"],
    of_set_up=True,
)
def history_rewritten(document: Document) -> Finding | None:
    sequence = document.sequence
    rewritten = [(turn, at) for turn in sequence.renderings if (at := _rewritten_at(document, turn)) is not None]
    if not rewritten:
        return None
    trained = {reply.reply.turn for reply in document.trained_replies} if sequence.labels is not None else set()
    turn, at = min(
        rewritten,
        key=lambda pair: (
            pair[0].number not in trained,
            _same_but_for_empty_reasoning(pair[0].through or "", sequence.text),
        ),
    )
    generated, in_history = (turn.through or "")[at:], sequence.text[at:]
    message = (
        f"The model writes {quote(generated)} in message {turn.number + 1}. Once later messages follow, the template "
        f"changes that reply, and this row has {quote(in_history, 40)} there."
    )
    is_mild = _same_but_for_empty_reasoning(turn.through or "", sequence.text)
    severity: Severity = "note" if turn.number not in trained else "warning" if is_mild else "error"
    message += {
        "note": " That reply is not trained.",
        "warning": " Only an empty reasoning block or whitespace differs, so the harm is small.",
        "error": " So the reply is trained in a form that the model never writes.",
    }[severity]
    headline, tokens = "the template changes earlier replies", sequence.overlapping(at, at + 1) or None
    return Finding(severity, headline, message, tokens, lambda: common_fixes.shipped_template(document.tokenizer))


def _same_but_for_empty_reasoning(opening: str, text: str) -> bool:
    """Whether `text` begins with `opening`, with whitespace and empty reasoning blocks left out of both."""
    first, second = (_EMPTY_REASONING.sub("", "".join(part.split())) for part in (opening, text))
    return second.startswith(first)


def _rewritten_at(document: Document, turn: ReplyRendering) -> int | None:
    text = document.sequence.text
    if turn.through is None or text.startswith(turn.through):
        return None
    at = parting(turn.through, text)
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
    needs=[TRAINING],
    of_set_up=True,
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
        f"Each message went through the template alone, which gives {apart} where a server, rendering the whole chat, "
        f"has {together}. The model is trained on {len(positions):,} tokens, and would be served {len(once.ids):,}."
    )
    return Finding(
        "error",
        "messages rendered one by one differ from the whole chat",
        message,
        one(positions[min(at, len(positions) - 1)]),
    )
