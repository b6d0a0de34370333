"""Changes of a setting, or of the row's shape, that several trainers' recipes propose."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from inspector.core.example import Chat, Example, Pieces
from inspector.core.fix import Fix
from inspector.core.printable import listing
from inspector.core.sequence import TokenSequence
from inspector.recipes.trainer_rows import SIDES, Row


def option(summary: str, code: str, **options: Any) -> Fix:
    return Fix(summary, code, {"options": options})


def higher_limit(sequences: Iterable[TokenSequence], line: str, at_least: int = 0) -> Fix:
    """`line` is the trainer's config line, with {} for the number."""
    longest = max(at_least, *map(len, sequences))
    return Fix(f"raise the limit to {longest:,}", line.format(longest), {"max_length": longest})


def without_automatic(name: Literal["add_bos_token", "add_eos_token"]) -> Fix:
    code = f"AutoTokenizer.from_pretrained(model, {name}=False).save_pretrained(folder)"
    return Fix(f"use the tokenizer with {name} off", code, {"overrides": {name: False}})


def in_standard_shape(example: Example) -> Iterator[Fix]:
    """Rewrites the row with the keys and roles that most trainers read."""
    row: dict[str, Any]
    match example.shape, example.variants:
        case "chat", [Chat() as chat]:
            row = {"messages": _plain_messages(chat), "tools": chat.tools}
        case "preference", [Chat() as chosen, Chat() as rejected]:
            shared, whole = chosen.first_target, [_plain_messages(chosen), _plain_messages(rejected)]
            row = {"prompt": whole[0][:shared], "chosen": whole[0][shared:], "rejected": whole[1][shared:]}
            row["tools"] = chosen.tools
        case "prompt", [Pieces() as text]:
            row = {"prompt": text.text_of("prompt", "template"), "completion": text.text_of("answer")}
        case "preference", [Pieces() as chosen, Pieces() as rejected]:
            row = {"prompt": chosen.text_of("prompt", "template")}
            row |= {"chosen": chosen.text_of("answer"), "rejected": rejected.text_of("answer")}
        case _:
            return
    yield from _rewritten(example, {key: value for key, value in row.items() if value is not None})


def as_exchange(example: Example) -> Iterator[Fix]:
    """As `in_standard_shape`, for a trainer that reads only chats: a prompt and its answer become two messages."""
    match example.shape, example.variants:
        case "prompt" | "preference", [Pieces() as first, *_] as sides:
            question = {"role": "user", "content": first.text_of("prompt", "template")}
            answers = [{"role": "assistant", "content": s.text_of("answer")} for s in sides if isinstance(s, Pieces)]
        case "preference", [Chat() as chosen, Chat() as rejected]:
            (*history, one), other = _plain_messages(chosen), _plain_messages(rejected)[-1]
            yield from _rewritten(example, {"messages": history, "chosen": one, "rejected": other})
            return
        case _:
            yield from in_standard_shape(example)
            return
    if example.shape == "prompt":
        yield from _rewritten(example, {"messages": [question, *answers]})
    else:
        yield from _rewritten(example, {"messages": [question], **dict(zip(SIDES, answers, strict=True))})


def as_instruction(example: Example) -> Iterator[Fix]:
    match example.shape, example.variants:
        case "prompt", [Pieces() as text]:
            yield from _rewritten(example, {"instruction": text.text_of("prompt"), "output": text.text_of("answer")})


def _rewritten(example: Example, row: Row) -> Iterator[Fix]:
    if row != example.row:
        roles = " with the roles user and assistant" * isinstance(next(iter(row.values())), list)
        code = f"# Map each row to these columns, and remove the others: {', '.join(row)}"
        yield Fix(f"write the row as {listing([f'`{key}`' for key in row])}{roles}", code, fields={(): row})


def _plain_messages(chat: Chat) -> list[dict[str, Any]]:
    return [dict(message.fields) for message in chat.messages]
