"""Proposals that several rules make."""

import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from inspector.core.batch import Batch, Tokenizer
from inspector.core.case import AddedToken
from inspector.core.example import Chat, Example, Pieces
from inspector.core.fields import FieldPath, value_at, with_values
from inspector.core.fix import Fix
from inspector.core.intent import is_rendered_twice, is_stray_closer
from inspector.core.prerendered import goes_on_at, rendered_turns, trailing_closer, without_closers
from inspector.core.printable import listing, quote
from inspector.core.row_fixes import unrendering
from inspector.rules.document import REPLY_ROLES


def move_space(example: Example) -> Iterator[Fix]:
    """From the end of the prompt to the start of every answer."""
    variants = [variant.pieces for variant in example.variants if isinstance(variant, Pieces)]
    for blanks, name in ((" ", "space"), (None, "whitespace")):
        edits: dict[FieldPath, str] = {}
        for pieces in variants:
            for prompt, answer in pairwise(pieces):
                kept = prompt.text.rstrip(blanks)
                is_seam = (prompt.role, answer.role) == ("prompt", "answer") and prompt.field != answer.field
                if is_seam and prompt.field and answer.field and kept != prompt.text:
                    edits |= {prompt.field: kept, answer.field: prompt.text[len(kept) :] + answer.text}
        if edits:
            yield Fix(f"move the {name} to the start of the answer", moving_space(blanks), fields=edits, repairs=True)


def moving_space(blanks: str | None) -> str:
    return f"kept = prompt.rstrip({repr(blanks) if blanks else ''})\nprompt, answer = kept, prompt[len(kept):] + answer"


def shipped_template(tokenizer: Tokenizer) -> Iterator[Fix]:
    if tokenizer.lane.template is not None and tokenizer.shipped_template() is not None:
        code = "# Remove: tokenizer.chat_template = ..."
        yield Fix("use the tokenizer's own template", code, {"template": None})


def with_tokens(tokenizer: Tokenizer, tokens: list[AddedToken], summary: str) -> Fix:
    """Adds the tokens, or sets the flags of those that exist."""
    changed = {token.content: token for token in (*tokenizer.lane.overrides.added_tokens, *tokens)}
    listed = [token.model_dump(exclude_defaults=True) for token in changed.values()]
    calls = []
    for token in tokens:
        flags = [
            f"{name}={value}" for name, value in token.model_dump(exclude_defaults=True, exclude={"content"}).items()
        ]
        calls.append(f"    AddedToken({', '.join([repr(token.content), *flags])}),\n")
    code = f"tokenizer.add_tokens([\n{''.join(calls)}])"
    # With the table's size known, id-out-of-range adds this step where it is needed.
    knows_rows = tokenizer.lane.model.embedding_rows or tokenizer.engine.embedding_rows
    if not knows_rows and any(tokenizer.engine.token_id(token.content) is None for token in tokens):
        code += "\nif len(tokenizer) > model.config.vocab_size:\n    model.resize_token_embeddings(len(tokenizer))"
    return Fix(summary, code, {"overrides": {"added_tokens": listed}})


def register_markers(tokenizer: Tokenizer, markers: list[str]) -> Iterator[Fix]:
    if tokenizer.engine.split_special:
        code = "tokenizer.split_special_tokens = False"
        yield Fix("stop splitting special tokens", code, {"overrides": {"split_special_tokens": False}})
    if markers:
        tokens = [AddedToken(content=marker, special=True, normalized=False) for marker in markers]
        noun = "a special token" if len(markers) == 1 else "special tokens"
        yield with_tokens(tokenizer, tokens, f"register {listing([*map(quote, markers)])} as {noun}")


def raise_limit(line: str, length: int) -> Iterator[Fix]:
    yield Fix(f"raise the limit to {length:,}", line.format(length), {"max_length": length})


def answers(batch: Batch) -> Iterator[tuple[FieldPath, str]]:
    """The field and the whole text of every answer and reply."""
    for segment in (segment for sequence in batch.sequences for segment in sequence.layout.segments):
        if segment.field and segment.role in REPLY_ROLES and segment.part == "content":
            yield segment.field, value_at(batch.example.row, segment.field)


def merge_system(example: Example) -> Iterator[Fix]:
    edits: dict[FieldPath, Any] = {}
    for chat in example.chats:
        if [message.role for message in chat.messages[:2]] != ["system", "user"]:
            return
        system, user = (message.content_field for message in chat.messages[:2])
        texts = [message.fields.get("content") for message in chat.messages[:2]]
        if system is None or user is None or not all(isinstance(text, str) for text in texts):
            return
        merged = f"{texts[0]}\n\n{texts[1]}"
        if len(system) == 1:
            edits |= {system: "", user: merged}
        elif system[:-2] == user[:-2]:
            first, *rest = value_at(example.row, system[:-2])[1:]
            edits[system[:-2]] = [{**first, user[-1]: merged}, *rest]
    if edits:
        code = (
            'system = messages.pop(0)\nmessages[0]["content"] = system["content"] + "\\n\\n" + messages[0]["content"]'
        )
        yield Fix("put the system text at the start of the first user message", code, fields=edits)


def join_parts(example: Example) -> Iterator[Fix]:
    edits, is_certain = {}, True
    for message in (message for chat in example.chats for message in chat.messages):
        parts = message.fields.get("content")
        if isinstance(parts, list) and message.content_field:
            texts = [part.get("text", part.get("value")) if isinstance(part, dict) else part for part in parts]
            if not all(isinstance(text, str) for text in texts):
                return
            edits[message.content_field] = "".join(map(str, texts))
            # Nothing says what stands between two parts.
            is_certain &= len(parts) == 1 and _is_only_text(parts[0], texts[0])
        elif parts is None and message.content_field:
            edits[message.content_field] = ""
            is_certain &= bool(message.fields.get("tool_calls"))
    if edits:
        code = 'message["content"] = "".join(part["text"] for part in message.get("content") or [])'
        yield Fix("give each message's content as plain text", code, fields=edits, repairs=is_certain)


def _is_only_text(part: object, text: object) -> bool:
    return not isinstance(part, dict) or all(value in (None, "text", text) for value in part.values())


def tool_arguments(chat: Chat) -> Iterator[tuple[int, FieldPath | None, Any]]:
    """Each tool call's turn, the place of its arguments in the row, and their value."""
    for turn, message in enumerate(chat.messages):
        calls = message.fields.get("tool_calls")
        for index, call in enumerate(calls if isinstance(calls, list) else []):
            inner = ("function",) if isinstance(call, dict) and "function" in call else ()
            function = value_at(call, inner)
            if isinstance(function, dict) and "arguments" in function:
                yield turn, message.row_field(("tool_calls", index, *inner, "arguments")), function["arguments"]


def retype_arguments(example: Example) -> Iterator[Fix]:
    calls = [(field, value) for chat in example.chats for _, field, value in tool_arguments(chat) if field]
    if parsed := {field: found for field, value in calls if (found := json_object(value)) is not None}:
        code = 'function["arguments"] = json.loads(function["arguments"])'
        yield Fix("give tool arguments as objects", code, fields=parsed, repairs=True)
    if written := {field: json.dumps(value, ensure_ascii=False) for field, value in calls if isinstance(value, dict)}:
        code = 'function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False)'
        yield Fix("give tool arguments as JSON text", code, fields=written, repairs=True)


def json_object(text: object) -> dict[str, Any] | None:
    try:
        value = json.loads(text) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def unrendered(batch: Batch) -> Iterator[Fix]:
    """Takes a template's text out of every message that holds some."""
    row = batch.example.row
    segments = (segment for sequence in batch.sequences for segment in sequence.layout.segments)
    roles = {s.field: s.role for s in segments if s.field and s.part == "content" and s.role != "text"}
    edits: dict[FieldPath, Any] = {}
    chats: dict[FieldPath, dict[int, list[tuple[str, str]]]] = {}
    for field, role in roles.items():
        text = value_at(row, field)
        turns = rendered_turns(text) if isinstance(text, str) else None
        if turns and len(turns) > 1 and len(field) > 2 and isinstance(field[-2], int):
            chats.setdefault(field[:-2], {})[field[-2]] = turns
        elif turns and len(turns) == 1:
            edits[field] = turns[0][1]
        elif isinstance(text, str) and not turns:
            end = goes_on_at(text) if role in REPLY_ROLES else None
            end = trailing_closer(text) if end is None else end
            edits |= {} if end is None else {field: without_closers(text[:end])}
    edited = with_values(row, edits)
    for path, rendered in chats.items():
        edited = with_values(edited, {path: [*_spliced(value_at(edited, path), rendered)]})
    is_certain = _is_templated_twice(batch.example) and len(edits) + sum(map(len, chats.values())) == 1
    if chats:
        yield unrendering({(): edited}, repairs=is_certain)
    elif edits:
        code = "# Remove the template's markers from each message, or store the text before it is rendered."
        is_stray = all(roles[field] in REPLY_ROLES for field in edits) and is_stray_closer(batch.example, edits)
        yield Fix("remove the template's text from the message", code, fields=edits, repairs=is_certain or is_stray)


def _is_templated_twice(example: Example) -> bool:
    match example.chats:
        case [Chat(messages=(first, *others))] if first.role == "user" and first.content_field:
            is_bare = len(first.content_field) > 2 and len(value_at(example.row, first.content_field[:-1])) == 2
            texts = [message.fields.get("content") or "" for message in others]
            return is_bare and is_rendered_twice(example, first.content_field, texts)
    return False


def _spliced(messages: list[Any], rendered: dict[int, list[tuple[str, str]]]) -> Iterator[Any]:
    """A rendered turn that the row also has as a message of its own is not written twice."""
    is_sharegpt = "from" in messages[0]
    role_key, text_key = ("from", "value") if is_sharegpt else ("role", "content")
    names = {"user": "human", "assistant": "gpt"} if is_sharegpt else {}
    own = [(item.get(role_key), item.get(text_key)) for item in messages]
    for at, item in enumerate(messages):
        if at not in rendered:
            yield item
        for role, text in ((names.get(role, role), text) for role, text in rendered.get(at, ())):
            if (role, text) not in own[max(at - 1, 0) : at + 2]:
                yield {role_key: role, text_key: text}


def reasoning_switches(template: str) -> Iterator[Fix]:
    for switch in ("enable_thinking", "thinking"):
        for value in (True, False) if switch in template else ():
            code = f"tokenizer.apply_chat_template(messages, {switch}={value})  # in training and serving"
            yield Fix(f"set {switch} to {str(value).lower()}", code, {"template_args": {switch: value}})
