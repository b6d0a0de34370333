"""Whether the template takes the row, and writes all of it."""

import json
import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from inspector.core.batch import Batch
from inspector.core.example import USUAL_ROLES, Chat, Example, Message
from inspector.core.fields import field_name, strings
from inspector.core.finding import Drop, Finding
from inspector.core.fix import Fix, Goal
from inspector.core.layout import Reply
from inspector.core.printable import harmless, listing, quote
from inspector.core.rendering import Chunk, RenderError, whole
from inspector.core.row_fixes import numbers_as_text, standard_roles
from inspector.rules import common_fixes, samples
from inspector.rules.document import Document, others
from inspector.rules.rule import Explanation, batch_rule, document_rule

_RENAME = "Rename the roles in your data to `system`, `user`, `assistant` and `tool`."
_ADVICE = {
    "absent": "Set `tokenizer.chat_template`, or start from the model's instruction-tuned version, which has one.",
    "syntax": "Correct the template at that line.",
    "empty": "Have the template loop over `messages`, and write each one's `content`.",
    "limit": "Look for a loop in the template that never ends.",
}
_PARTS = {"tools": "the tools", "tool_calls": "a tool call", "reasoning": "the reasoning"}
_UNUSUAL_NUMBER = 918_273_645
_ESCAPE = re.compile(r"\\u(?!00[0-7])[0-9a-fA-F]{4}")
# It needs no new token, so it suits any base model.
_PLAIN_TEMPLATE = (
    "{% for message in messages %}{{ message.role | capitalize }}:{{ ' ' + message.content }}"
    "{{ eos_token if message.role == 'assistant' else '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}"
)


@batch_rule(
    "template-error",
    Explanation(
        what="The template raises on this row, or there are messages and no template.",
        why="Preprocessing stops at the first such row, which may be hours into a streamed run.",
        fine="Never for your own row. A template may refuse one of the inspector's probes; that is not reported.",
        fix="Reshape the row, or supply a template that accepts it.",
        example=samples.CHAT_WITH_SYSTEM,
        lane={
            "template": samples.chatml("{{ raise_exception('No system turns') if m.role == 'system' else m.content }}")
        },
    ),
    Goal.RENDERING,
)
def template_error(batch: Batch) -> Finding | None:
    if not isinstance(batch.failure, RenderError):
        return None
    reason = harmless(str(batch.failure)).replace("`", "'").rstrip(".")
    headline, message = {
        "absent": ("there is no chat template", f"The tokenizer cannot render messages: {reason}. Give the lane one."),
        "syntax": ("the template has a syntax error", f"The chat template has a Jinja syntax error, at {reason}."),
        "rejected": ("the template refuses the row", f"The template refuses this row: {reason}."),
        "empty": ("the template writes no message", f"The template writes none of the messages: {reason}."),
        "limit": ("the template was stopped", f"The template was stopped: {reason}."),
    }.get(batch.failure.kind, ("the template fails on the row", f"The template fails on this row with {reason}."))
    kind, advice = batch.failure.kind, _ADVICE.get(batch.failure.kind)
    if batch.failure.kind in ("rejected", "crashed") and (roles := _unusual_roles(batch.example.chats)):
        headline, message, advice = "the row has roles that the template does not know", f"{roles} {message}", _RENAME
        kind = "roles"
    if batch.failure.kind == "crashed" and _needs_tools(batch):
        message = f"This template is for rows with tools, and the row has none. It fails with {reason}."
        advice = "Use the model's default template for rows without tools, or give each row its `tools`."
    if batch.failure.kind == "crashed" and _fails_on_parts(batch):
        message += " The row gives a message as a list of parts, which many templates do not take."

    def fixes() -> Iterator[Fix]:
        if batch.tokenizer.template() is None:
            template = "{{ bos_token }}" * bool(batch.tokenizer.engine.wrapping.prefix) + _PLAIN_TEMPLATE
            yield Fix("use a plain-text template", f"tokenizer.chat_template = {template!r}", {"template": template})
        elif getattr(batch.failure, "kind", None) in ("rejected", "crashed"):
            for chat in batch.example.chats[:1]:
                yield from standard_roles(chat)
            yield from numbers_as_text(batch.example)
            yield from common_fixes.join_parts(batch.example)
            yield from common_fixes.retype_arguments(batch.example)
            yield from common_fixes.merge_system(batch.example)
        yield from common_fixes.shipped_template(batch.tokenizer)

    return Finding("error", headline, message, None, fixes, advice, drop=Drop(headline, stops_trainer=True), kind=kind)


@document_rule(
    "content-dropped",
    Explanation(
        what="Some of the row's text never reaches the rendering: a message, the tools, a tool call or the reasoning.",
        why="Templates pass over roles and fields that they do not know, without a word. The model is trained without "
        "text that the answer depends on.",
        fine="Trimmed outer whitespace, escaped text, and a system text that is folded into a user turn.",
        fix="Use a template that handles the role or field, or merge it into one that is handled.",
        example=samples.CHAT_WITH_SYSTEM,
        lane={"template": samples.chatml(skip="m.role == 'system'")},
    ),
    gives_way_to=["repr-in-text"],
)
def content_dropped(document: Document) -> Finding | None:
    sequence = document.sequence

    def fixes() -> Iterator[Fix]:
        example = document.example
        yield from numbers_as_text(example)
        yield from common_fixes.merge_system(example)
        yield from common_fixes.join_parts(example)
        yield from common_fixes.retype_arguments(example)
        yield from standard_roles(sequence.chat) if sequence.chat else ()
        yield from common_fixes.shipped_template(document.tokenizer)

    if sequence.dropped:
        fields = {(chunk.turn, chunk.part) for chunk in sequence.dropped}
        first = sequence.dropped[0]
        is_partial = any(first.text.strip()[edge] in sequence.text for edge in (slice(3), slice(-3, None)))
        lost = "all or part of " * is_partial + quote(first.text)
        message = f"{_owner(document, first)} never reaches the model: the template leaves out {lost}."
        role = sequence.chat.messages[first.turn].role if sequence.chat and first.turn is not None else "user"
        if role not in USUAL_ROLES and sequence.chat:
            message = (
                f"{_unusual_roles([sequence.chat])} So message {(first.turn or 0) + 1} is left out: "
                f"{quote(first.text)}."
            )
            return Finding(
                "error", "messages with unknown roles are left out", message, None, fixes, _RENAME, kind="roles"
            )
        headline = f"the template drops {_PARTS.get(first.part, 'message text')}"
        return Finding("error", headline, message + others(len(fields), "field"), None, fixes, kind=first.part)
    if (turn := _vanished_number(document)) is not None and sequence.chat:
        number = sequence.chat.messages[turn].fields["content"]
        message = (
            f"Message {turn + 1} is the number {number!r:.30}, and the template writes only text. The model never sees "
            "it."
        )
        return Finding("error", "the template drops a message that is a number", message, None, fixes, kind="number")
    return None


def _needs_tools(batch: Batch) -> bool:
    without = (chat for chat in batch.example.chats[:1] if not chat.tools)
    return any(batch.tokenizer.attempt(whole(replace(chat, tools=[]))) is not None for chat in without)


def _fails_on_parts(batch: Batch) -> bool:
    """Whether the template takes the row once each list of parts is a text."""
    for chat in batch.example.chats:
        messages = tuple(
            Message({**message.fields, "content": "text"})
            if isinstance(message.fields.get("content"), list)
            else message
            for message in chat.messages
        )
        if messages != chat.messages:
            return batch.tokenizer.attempt(whole(replace(chat, messages=messages))) is not None
    return False


def _vanished_number(document: Document) -> int | None:
    chat = document.sequence.chat
    for turn, message in enumerate(chat.messages if chat and not document.sequence.own_format else ()):
        if chat and isinstance(message.fields.get("content"), int | float):
            marked = Message({**message.fields, "content": _UNUSUAL_NUMBER})
            probe = replace(chat, messages=(*chat.messages[:turn], marked, *chat.messages[turn + 1 :]))
            if str(_UNUSUAL_NUMBER) not in (document.tokenizer.attempt(whole(probe)) or ""):
                return turn
    return None


def _unusual_roles(chats: Iterable[Chat]) -> str:
    """A sentence on the roles that no template expects, or nothing."""
    roles = dict.fromkeys(message.role for chat in chats for message in chat.messages)
    unusual = [quote(role, 20) for role in roles if role not in USUAL_ROLES]
    names = f"role{'s' * (len(unusual) > 1)} {listing(unusual)}"
    return f"The row has the {names}, and chat templates expect `user` and `assistant`." if unusual else ""


def _owner(document: Document, chunk: Chunk) -> str:
    if chunk.turn is None or document.sequence.chat is None:
        return "Text in `tools`"
    role = document.sequence.chat.messages[chunk.turn].role
    return f"Text in `{field_name(chunk.path[:1])}` of message {chunk.turn + 1} ({quote(role, 20)})"


@document_rule(
    "tool-args-encoding",
    Explanation(
        what="A tool call's arguments come out as a quoted string or in Python's syntax, where a JSON object belongs, "
        "or "
        "with escapes in place of their characters.",
        why="The model learns to write calls that the server's parser rejects.",
        fine="The template checks the type itself, or its format is not JSON.",
        fix="Pass the type that the template expects: usually an object, sometimes JSON text.",
        example={
            "messages": [
                {"role": "user", "content": "Dim the lamp."},
                {
                    "role": "assistant",
                    "content": "",
                    "tool_calls": [{"type": "function", "function": {"name": "dim", "arguments": '{"level": 3}'}}],
                },
            ]
        },
        lane={"template": samples.chatml("{{ m.tool_calls[0].function | tojson if m.tool_calls else m.content }}")},
    ),
)
def tool_args_encoding(document: Document) -> Finding | None:
    sequence = document.sequence
    replies = {reply.turn: reply for reply in sequence.layout.replies}
    for turn, _, arguments in common_fixes.tool_arguments(sequence.chat) if sequence.chat else ():
        if turn not in replies:
            continue
        for written, how in _wrong_spellings(arguments):
            if (start := sequence.text.find(written, replies[turn].start, replies[turn].end)) >= 0:
                message = (
                    f"The arguments in message {turn + 1} are written {how}: {quote(written)}. They do not parse as a "
                    "JSON object."
                )
                tokens = sequence.overlapping(start, start + len(written))
                headline = "a tool call's arguments are not a JSON object"
                return Finding(
                    "error", headline, message, tokens, lambda: common_fixes.retype_arguments(document.example)
                )
        if escape := _escaped_character(document, replies[turn], arguments):
            message = (
                f"The arguments in message {turn + 1} are trained as {quote(escape[0])} and the like, in place of the "
                "characters themselves. The model learns to spell such text in escapes, which it does badly."
            )
            tokens, example = sequence.overlapping(*escape.span()), document.example
            return Finding(
                "warning",
                "a tool call's arguments are escaped",
                message,
                tokens,
                partial(_unescaped, example),
                kind="escaped",
            )
    return None


def _escaped_character(document: Document, reply: Reply, arguments: object) -> re.Match[str] | None:
    """An escape that the values themselves do not spell out."""
    values = common_fixes.json_object(arguments) or arguments
    characters = {
        f"\\u{code:04x}"
        for _, text in strings(values)
        for (code,) in struct.iter_unpack(">H", text.encode("utf-16-be", "replace"))
        if code > 127
    }
    found = _ESCAPE.finditer(document.sequence.text, reply.start, reply.end) if characters else ()
    return next((escape for escape in found if escape[0].lower() in characters), None)


def _unescaped(example: Example) -> Iterator[Fix]:
    calls = (
        (field, common_fixes.json_object(value))
        for chat in example.chats
        for _, field, value in common_fixes.tool_arguments(chat)
    )
    if edits := {field: json.dumps(parsed, ensure_ascii=False) for field, parsed in calls if field and parsed}:
        code = 'function["arguments"] = json.dumps(json.loads(function["arguments"]), ensure_ascii=False)'
        yield Fix("write the arguments with their own characters", code, fields=edits, repairs=True)
    yield from common_fixes.retype_arguments(example)


def _wrong_spellings(arguments: object) -> Iterator[tuple[str, str]]:
    if isinstance(arguments, dict) and arguments:
        yield repr(arguments), "in Python's syntax"
    elif common_fixes.json_object(arguments) is not None:
        for written in (json.dumps(arguments, ensure_ascii=False), json.dumps(arguments), f'"{arguments}"'):
            yield written, "as a quoted string"
    elif isinstance(arguments, str) and arguments.lstrip().startswith(("{", '"{')):
        yield json.dumps(arguments, ensure_ascii=False), "as a quoted string"
        yield arguments, "as the row has them"
