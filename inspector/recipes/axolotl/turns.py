"""A row → the turns that Axolotl gives the chat template."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from inspector.core.example import Example, Message
from inspector.core.fields import FieldPath, field_name, kind_of
from inspector.core.fix import Fix
from inspector.recipes.axolotl.options import TRAINER, AxolotlOptions
from inspector.recipes.common_fixes import as_exchange, option
from inspector.recipes.trainer_rows import crash, its_keys, json_at

_ROLES = {"human": "user", "gpt": "assistant"}
_SHAREGPT = {"role": "from", "content": "value"}


class Span(NamedTuple):
    first: int
    last: int
    is_trained: bool


class FlaggedMessage(NamedTuple):
    message: Message
    flag: bool | None = None
    spans: list[Span] | None = None


def role_names(options: AxolotlOptions) -> dict[str, str]:
    return {name: role for role, names in options.roles.items() for name in names} if options.roles else _ROLES


def listed_messages(example: Example, column: str) -> list[Any]:
    items = json_at(TRAINER, example.row.get(column), (column,))
    if not isinstance(items, list) or not items:
        found = "empty" if items == [] else kind_of(items)
        evidence = f"`{column}` is {found}, and it must hold the conversation. {its_keys(example.row)}"
        raise crash(TRAINER, f"no conversation in `{column}`", evidence, _mappings(example))
    return items


def conversation(example: Example, options: AxolotlOptions, template: str) -> list[FlaggedMessage]:
    column, row = options.field_messages, example.row
    items = listed_messages(example, column)
    is_in_row = isinstance(row[column], list)
    turns = [turn_of(example, options, item, (column, at), template, is_in_row) for at, item in enumerate(items)]
    if turns[0].message.role != "system" and row.get("system") is not None:
        system = Message({"role": "system", "content": row["system"]}, None, ("system",))
        turns.insert(0, FlaggedMessage(system))
    return turns[1:] if options.drop_system_message and turns[0].message.role == "system" else turns


def turn_of(
    example: Example, options: AxolotlOptions, item: Any, path: FieldPath, template: str, is_in_row: bool = True
) -> FlaggedMessage:
    keys = {"role": "role", "content": "content", **options.message_property_mappings}
    if not isinstance(item, dict) or not isinstance(item.get(keys["role"]), str):
        evidence = f"`{field_name(path)}` has no `{keys['role']}`."
        raise crash(TRAINER, "a message has no role", evidence, _mappings(example))
    item = without_nulls(item)
    unmapped = (item.keys() - keys.values()) & _keys_read_by(template)
    fields = {key: item[key] for key in item if key in unmapped}
    fields |= {key: item[source] for key, source in keys.items() if source in item}
    fields["role"] = role_names(options).get(fields["role"], fields["role"])
    if isinstance(fields.get("tool_calls"), list):
        fields["tool_calls"] = [with_parsed(call, "arguments", path) for call in fields["tool_calls"]]
    spans = _spans(item.get(options.message_field_training_detail), path)
    if isinstance(fields.get("content"), list):
        fields["content"], weighted = _joined(fields["content"])
        spans, is_in_row = weighted if weighted is not None else spans, False
    is_as_written = is_in_row and all(item.get(key) == value for key, value in fields.items() if key != "role")
    message = Message(fields, path if is_as_written else None, (*path, keys["content"]) if is_in_row else None)
    flag = item.get(options.message_field_training)
    return FlaggedMessage(message, None if flag is None else bool(flag), spans)


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [*map(without_nulls, value)] if isinstance(value, list) else value


def with_parsed(item: Any, key: str, path: FieldPath) -> Any:
    """A tool or a call, with JSON text under its function's `key` parsed."""
    function = item.get("function") if isinstance(item, dict) else None
    if not isinstance(function, dict) or key not in function:
        return item
    return {**item, "function": {**function, key: json_at(TRAINER, function[key], path)}}


@lru_cache(maxsize=32)
def _keys_read_by(template: str) -> frozenset[str]:
    """Axolotl keeps a key only where it sees `message.key` or `message["key"]`, so not for `message.get("key")`."""
    found = re.findall(r"""\b(?:message|messages\[[^\]]{1,40}\])(?:\.(\w+)|\[["'](\w+)["']\])""", template)
    return frozenset({"reasoning_content", *(attribute or item for attribute, item in found)})


def _joined(content: list[Any]) -> tuple[str, list[Span] | None]:
    given = [part for part in content if isinstance(part, dict)]
    texts, spans, done = (
        [str(part.get("text") or part.get("content") or part.get("value") or "") for part in given],
        [],
        0,
    )
    for part, text in zip(given, texts, strict=True):
        if text:
            spans.append(Span(done, done + len(text) - 1, bool(part.get("train", part.get("weight", True)))))
        done += len(text)
    return "".join(texts), spans if any("train" in part or "weight" in part for part in given) else None


def _spans(details: Any, path: FieldPath) -> list[Span] | None:
    try:
        return (
            None
            if details is None
            else [Span(int(one["begin_offset"]), int(one["end_offset"]), one["train"]) for one in details]
        )
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        evidence = f"Each span of `{field_name(path)}` needs `begin_offset`, `end_offset` and `train`."
        raise crash(TRAINER, "a malformed span", evidence) from error


def _mappings(example: Example) -> Iterator[Fix]:
    column = "conversations" if "conversations" in example.row else "messages"
    if column in example.row:
        code = f"field_messages: {column}\nmessage_property_mappings:\n  role: from\n  content: value"
        yield option("map ShareGPT's keys", code, field_messages=column, message_property_mappings=_SHAREGPT)
        yield option(f"read the column `{column}`", f"field_messages: {column}", field_messages=column)
    yield from as_exchange(example)
