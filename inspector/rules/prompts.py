"""Whether a prompt that the model is to continue is put to it rightly. Some checks serve the rules of other files."""

import re
from typing import NamedTuple

from inspector.core.fields import FieldPath
from inspector.core.finding import Finding
from inspector.core.fix import Fix
from inspector.core.markers import MARKER_SHAPE, REASONING_TAGS
from inspector.core.printable import count, listing, quote
from inspector.rules import samples
from inspector.rules.document import Document, named, one, spelt
from inspector.rules.needs import task_in
from inspector.rules.rule import Explanation, NotChecked, document_rule
from inspector.rules.template_habits import habits_of

_PREFILLED = re.compile("|".join(rf"{re.escape(a)}\s*(?:{re.escape(b)}\s*)?\Z" for a, b in REASONING_TAGS))
_CUE = re.compile(r"(?:[:：=]|->|\n#+ \w+)\s*\Z")
"""How a prompt in a plain-text format ends, as in `Answer:`."""
_TAIL = 80
_WITH_TEMPLATE = "tokenizer.apply_chat_template(messages, add_generation_prompt=True)"


class Asked(NamedTuple):
    text: str
    last: int
    """The position of its last token."""


def asked(document: Document) -> Asked | None:
    """A prompt, or that of a rollout. None also where a limit has cut its end off."""
    sequence = document.sequence
    stop = sequence.generated_from or (sequence.documents[0].stop if document.batch.task == "prompt" else 0)
    return Asked(sequence.text[: sequence.ends[stop - 1]], stop - 1) if stop and stop - 1 not in sequence.cut else None


@document_rule(
    "padding-side",
    Explanation(
        what="In a batch of prompts, padding follows a prompt, or there is padding and no attention mask.",
        why="A decoder writes on from the last position. If that is a pad token, the shorter prompts get replies to "
        "text that they do not have, and the answers change with the batch size.",
        fine="Training, scoring and encoders, and prompts of one length.",
        fix='Load the tokenizer with `padding_side="left"`, and give `generate` the attention mask.',
        example=samples.PROMPTS_PADDED_RIGHT,
    ),
    needs=[task_in("prompt")],
    of_set_up=True,
)
def padding_side(document: Document) -> Finding | None:
    sequence = document.sequence
    (real,) = sequence.documents
    if real.stop < len(sequence) and sequence.masking is None:
        message = (
            f"The prompt is followed by {count(len(sequence) - real.stop, 'pad token')}, so the model writes on from "
            f"{document.token(real.stop)}, and not from the prompt's end."
        )
        fixes = [Fix("pad on the left", 'tokenizer.padding_side = "left"')]
        return Finding("error", "padding follows the prompt", message, range(real.stop, len(sequence)), fixes.copy)
    if not real.start or sequence.attention_mask is not None:
        return None
    is_certain = document.batch.evidence.attention is not None
    message = f"The prompt has {count(real.start, 'pad token')} before it, and no attention mask hides them. "
    message += "The model reads them as text." if is_certain else "That is fine only if you pass one."
    fixes = [Fix("pass the attention mask", "model.generate(**tokenizer(texts, padding=True, return_tensors='pt'))")]
    headline = "the padding has no attention mask"
    return Finding("error" if is_certain else "warning", headline, message, range(real.start), fixes.copy, kind="mask")


@document_rule(
    "empty-tools",
    Explanation(
        what="The prompt has the template's instructions for calling tools, and lists no tool.",
        why="The template takes `tools=[]` for a list of tools. The model is told to answer with a function call, and "
        "has none to call.",
        fine="The template renders an empty list as it does `None`.",
        fix="Pass `tools=tools or None` to `apply_chat_template`.",
        example={**samples.CHAT, "tools": []},
        lane=samples.EMPTY_TOOLS_PASSED_ON,
    ),
    of_set_up=True,
)
def empty_tools(document: Document) -> Finding | None:
    sequence = document.sequence
    if sequence.chat and sequence.chat.tools is None and document.has_own_turns:
        return None
    # Asking the template starts its worker, which would be a third of a plain text's time.
    if not (sequence.chat or document.added_positions):
        return None
    _, _, lead, opening = habits_of(document.tokenizer)
    at = sequence.text.find(lead) if lead else -1
    if at < 0 or sequence.text.startswith(opening, at + len(lead)) or (sequence.chat and sequence.chat.tools):
        return None
    message = (
        f"The template's instructions for tools end in {quote(lead)}, and no tool follows. It writes them for "
        "`tools=[]`, and not for `tools=None`."
    )
    fields: dict[FieldPath, None] = {("tools",): None} if document.example.row.get("tools") == [] else {}
    fixes = [Fix("give no tools as None", "tools = tools or None", fields=fields)]
    tokens = sequence.overlapping(at, at + len(lead))
    return Finding("warning", "the prompt orders a tool call and lists no tool", message, tokens, fixes.copy)


def unopened_reply(document: Document, prompt: Asked) -> Finding | None:
    """For `generation-prompt-mismatch`: ids that end in a user's turn, or in a part of the reply's header."""
    sequence, header = document.sequence, habits_of(document.tokenizer).header
    roles = [message.role for message in sequence.chat.messages] if sequence.chat and sequence.recovery else []
    if not header.strip() or roles[-1:] != ["user"]:
        return None
    tail = prompt.text[max(part.end for part in sequence.layout.segments if part.role == "user") :]
    fixes = [Fix("ask for the reply", _WITH_TEMPLATE)]
    if "".join(header.split()) not in "".join(tail.split()):
        message = (
            f"The prompt ends after the user's message, without the template's {quote(header)}. The model is not told "
            "that it is its turn, and may write the header itself, or go on as the user."
        )
        advice = "Pass `add_generation_prompt=True` to `apply_chat_template`."
        headline = "the prompt has no generation prompt"
        return Finding("error", headline, message, one(prompt.last), fixes.copy, advice, kind="absent")
    if not header.endswith("\n") or not tail.rstrip().endswith(header.strip()) or tail.endswith(header.lstrip()):
        return None
    message = (
        f"The prompt ends in {quote(tail[tail.rfind(header.strip()) :])}, and the template asks for a reply with "
        f"{quote(header)}. The model writes on from a place where it never began a reply."
    )
    advice = "Give the model the template's text as it is, and do not strip it."
    headline = "the generation prompt has lost its whitespace"
    return Finding("warning", headline, message, one(prompt.last), fixes.copy, advice, kind="trimmed")


def prefilled_reasoning(document: Document, prompt: Asked) -> Finding | None:
    """For `generation-prompt-mismatch`."""
    if document.sequence.chat is None or not (found := _PREFILLED.search(prompt.text[-_TAIL:])):
        return None
    is_closed = any(closer in found[0] for _, closer in REASONING_TAGS)
    message = f"The generation prompt pre-fills {quote(found[0])}. " + (
        "So the model answers without reasoning."
        if is_closed
        else "The reply starts after it, so a reward or a parser that looks for that tag in the reply never finds it."
    )
    tokens = document.sequence.overlapping(len(prompt.text) - len(found[0]), len(prompt.text))
    return Finding("note", "the generation prompt pre-fills the reply's opening", message, tokens, kind="pre-filled")


def bare_text(document: Document) -> Finding | None:
    """For `template-mismatch`. A base model may ship a template too, but does not stop at its closer."""
    engine, prompt = document.engine, asked(document)
    if prompt is None or {engine.eos_id, *(engine.stop_ids or ())}.isdisjoint(_closers(document)):
        return None
    header = habits_of(document.tokenizer).header.strip()
    if header and header in prompt.text:
        return None
    message = "This is a chat model, and the prompt has none of its template's headers. "
    headline, first = "a chat model gets bare text", one(document.sequence.documents[0].start)
    tail = prompt.text.rstrip()[-_TAIL:]
    if _CUE.search(tail) or tail.endswith("]") or any(it.end() == len(tail) for it in MARKER_SHAPE.finditer(tail)):
        message += "That is right if it was tuned on this format: `inspector diff` compares a training run with it."
        return Finding("note", "a chat model gets another format", message, first, kind="own-format")
    message += "It continues the text, and does not answer it."
    advice = "Give the text as a user's message, through `apply_chat_template` with `add_generation_prompt=True`."
    return Finding(
        "warning", headline, message, first, [Fix("use the template", _WITH_TEMPLATE)].copy, advice, kind="bare"
    )


def trailing_space(document: Document) -> Finding | None:
    """For `boundary-merge`. A space that ends the template's own generation prompt is what the model knows."""
    sequence, prompt = document.sequence, asked(document)
    if prompt is None or document.engine.text(sequence.ids[prompt.last]) != " " or not prompt.text.endswith(" "):
        return None
    if sequence.chat and sequence.chat.messages[-1].role != "assistant":
        return None
    tail = prompt.text[-_TAIL:]
    alone, joined = (document.tokenizer.encode(text).ids for text in (tail, f"{tail}the"))
    if joined[: len(alone)] == alone:
        return None
    message = (
        f"The prompt ends in the lone space {document.token(prompt.last)}. Before a word, this tokenizer makes the "
        f"space a part of that word, as in {spelt(document.engine, joined[-1:])}. So the model seldom saw a word there."
    )
    fixes = [Fix("leave the space to the reply", 'prompt = prompt.rstrip(" ")')]
    advice = "Take the space off the prompt's end. The model writes it with its first word."
    return Finding("warning", "the prompt ends in a space", message, one(prompt.last), fixes.copy, advice, kind="space")


def automatic_ending(document: Document) -> Finding | None:
    """For `stray-special`."""
    engine, prompt = document.engine, asked(document)
    if prompt is None or engine.wrapping.suffix[-1:] != (document.sequence.ids[prompt.last],):
        return None
    message = f"The tokenizer adds {document.token(prompt.last)} after the prompt. To the model, the text is over."
    advice = "Load the tokenizer without `add_eos_token=True` where the model is to write."
    return Finding("error", "the prompt ends with the end token", message, one(prompt.last), advice=advice, kind="last")


def unstopped_reply(document: Document) -> Finding | None:
    """For `stop-token-mismatch`."""
    prompt, closers, stop_ids = asked(document), _closers(document), document.batch.facts.stop_ids
    if prompt is None or document.sequence.chat is None or not closers:
        return None
    if stop_ids is None:
        raise NotChecked("the stop ids are not known, or the code also stops in a way of its own")
    if not {*closers}.isdisjoint(stop_ids):
        return None
    engine = document.engine
    message = (
        f"The template ends a reply with {named(engine, closers[0])}, but generation stops at "
        f"{listing([named(engine, stop) for stop in stop_ids]) or 'no token'}. It runs on past the reply."
    )
    wanted = [*stop_ids, closers[0]]
    code, lane = f"model.generate(**batch, eos_token_id={wanted})", {"model": {"stop_token_ids": wanted}}
    fixes = [Fix(f"stop at {quote(engine.text(closers[0]))} too", code, lane)]
    headline, advice = "generation does not stop at the reply's end", f"Give `generate` the stop ids {wanted}."
    line = document.batch.facts.step_line
    return Finding("error", headline, message, one(prompt.last), fixes.copy, advice, kind="prompt", where=line)


def _closers(document: Document) -> list[int]:
    ids = document.tokenizer.encode(habits_of(document.tokenizer).ending).ids
    return [token for token in ids if token in document.engine.marker_ids]
