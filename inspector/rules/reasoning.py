"""Whether a reply's reasoning block opens and closes once."""

import re
from collections.abc import Iterator
from functools import partial

from inspector.core.finding import Finding
from inspector.core.fix import Fix
from inspector.core.markers import REASONING_TAGS
from inspector.core.prerendered import CODE
from inspector.core.printable import quote
from inspector.core.sequence import ReplyTokens
from inspector.rules import common_fixes, samples
from inspector.rules.document import Document, others
from inspector.rules.needs import TRAINING
from inspector.rules.rule import Explanation, document_rule

_ANY_TAG = re.compile(r"</?\w+>")
# A header and what a generation prompt pre-fills stand this close before a reply.
_PREFILL_REACH = 24
_HEADLINES = {
    "second": "a reply has two reasoning blocks",
    "unopened": "a reply closes reasoning that it never opened",
    "unclosed": "a reply's reasoning is never closed",
}


@document_rule(
    "reasoning-malformed",
    Explanation(
        what="A trained reply has two reasoning blocks, one that is never closed, or a closing tag with no opening.",
        why="The model learns to write tags that a server's parser cuts in the wrong place, so reasoning leaks into "
        "answers or answers vanish.",
        fine="One empty block; a block that the generation prompt opens; a new block after a tool's result; and tags "
        "that a reply talks about.",
        fix="Give each reply one block, or put the reasoning in the field that the template reads, usually "
        "`reasoning_content`.",
        example=samples.chat("Is nine prime?", "<think>\n\n</think>\n\n<think>Three divides it.</think>No."),
    ),
    needs=[TRAINING],
)
def reasoning_malformed(document: Document) -> Finding | None:
    text = "" if document.is_fragment else document.sequence.text
    for tags in (pair for pair in REASONING_TAGS if pair[0] in text or pair[1] in text):
        flaws = [flaw for reply in document.trained_replies if (flaw := _flaw(document, reply, *tags))]
        if flaws:
            at, kind, evidence = flaws[0]
            message = (
                f"{evidence} The model learns to write it so, and a server then cannot tell reasoning from answer."
            )
            tokens = document.sequence.overlapping(at, at + len(tags[0]))
            message += others(len(flaws), "reply", "replies")
            return Finding("error", _HEADLINES[kind], message, tokens, partial(_fixes, document, *tags), kind=kind)
    return None


def _flaw(document: Document, reply: ReplyTokens, opening: str, closing: str) -> tuple[int, str, str] | None:
    text, (_, end, turn, *_) = document.sequence.text, reply.reply
    name = "The answer" if turn is None else f"Message {turn + 1}"
    opened: int | None = None
    closed: int | None = None
    for at, tag in _tags(document, reply, opening, closing):
        is_resumed = closed is not None and _ANY_TAG.search(text, closed + len(closing), at)
        if tag == opening and (opened is not None or (closed is not None and not is_resumed)):
            first = closed if opened is None else opened
            shown = quote(text[text.rfind(opening, 0, (first or 0) + len(opening)) : at + len(opening) + 12])
            return at, "second", f"{name} opens a second reasoning block: {shown}."
        if tag == opening:
            opened = at
        elif opened is not None:
            opened, closed = None, at
        elif document.segment_at(at) and (closed is not None or not _is_prefilled(document, turn, opening)):
            return at, "unopened", f"{name} has {quote(closing)} with no {quote(opening)} before it."
    is_cut = not document.has_source and reply.closer is None
    if opened is not None and not is_cut:
        return opened, "unclosed", f"{name} has {quote(text[opened:end], 30)} and no {quote(closing)}."
    return None


def _tags(document: Document, reply: ReplyTokens, opening: str, closing: str) -> Iterator[tuple[int, str]]:
    """Those that are meant as tags: not in code, and not a word in a sentence."""
    text, (start, end, *_) = document.sequence.text, reply.reply
    prefilled = text.rfind(opening, max(start - _PREFILL_REACH, 0), start)
    is_prefilled = prefilled >= 0 and not text[prefilled + len(opening) : start].replace(closing, "").strip()
    first = prefilled if is_prefilled else start
    quoted = [range(*code.span()) for code in CODE.finditer(text, start, end) if code[0].count("```") != 1]
    is_open = False
    for tag in re.compile(f"{re.escape(opening)}|{re.escape(closing)}").finditer(text, first, end):
        before = text[first : tag.start()]
        is_word = before.endswith((" ", "'", '"', "(")) and before.rstrip(" ")[-1:] not in ("", ">", "\n", "]", ".")
        is_meant = (tag[0] == closing and is_open and not before.endswith("`")) or not is_word
        if is_meant and not (any(tag.start() in span for span in quoted) and not (is_open and tag[0] == closing)):
            is_open = tag[0] == opening
            yield tag.span()[0], tag[0]
        elif tag[0] == opening and not is_open:
            quoted.append(range(tag.start(), max(text.find(closing, tag.end(), end), 0) + 1))


def _is_prefilled(document: Document, turn: int | None, opening: str) -> bool:
    prompts = (rendering.prompt or "" for rendering in document.sequence.renderings if rendering.number == turn)
    return any(prompt.rstrip().endswith(opening) for prompt in prompts)


def _fixes(document: Document, opening: str, closing: str) -> Iterator[Fix]:
    answers = dict(common_fixes.answers(document.batch))
    empty = rf"{re.escape(opening)}\s*{re.escape(closing)}\s*"
    if edits := {field: re.sub(empty, "", text) for field, text in answers.items() if re.search(empty, text)}:
        yield Fix("remove the empty reasoning block", f'reply = re.sub(r"{empty}", "", reply)', fields=edits)
    if edits := {field: opening + text for field, text in answers.items() if closing in text and opening not in text}:
        yield Fix("open the reasoning block", f"reply = {opening!r} + reply", fields=edits)
    if edits := {
        field: t.lstrip().removeprefix(opening)
        for field, t in answers.items()
        if t.lstrip().startswith(opening) and closing in t
    }:
        code = f"reply = reply.lstrip().removeprefix({opening!r})"
        yield Fix("leave the opening tag to the template", code, fields=edits)
    if document.has_own_turns and document.sequence.chat:
        yield from common_fixes.reasoning_switches(document.tokenizer.template(document.sequence.chat) or "")
