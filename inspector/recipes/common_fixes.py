"""Changes of a setting, or of the row's shape, that several trainers' recipes propose."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from inspector.core.example import Chat, Example, Pieces
from inspector.core.fix import Fix
from inspector.core.row_fixes import in_standard_shape, plain_messages, rewritten
from inspector.recipes.draft import Draft
from inspector.recipes.trainer_rows import SIDES


def option(summary: str, code: str, **options: Any) -> Fix:
    return Fix(summary, code, {"options": options})


def higher_limit(sequences: Iterable[Draft], line: str, at_least: int = 0) -> Fix:
    """`line` is the trainer's config line, with {} for the number."""
    longest = max(at_least, *map(len, sequences))
    return Fix(f"raise the limit to {longest:,}", line.format(longest), {"max_length": longest})


def without_automatic(name: Literal["add_bos_token", "add_eos_token"]) -> Fix:
    code = f"AutoTokenizer.from_pretrained(model, {name}=False).save_pretrained(folder)"
    return Fix(f"use the tokenizer with {name} off", code, {"overrides": {name: False}})


def as_exchange(example: Example) -> Iterator[Fix]:
    """As `in_standard_shape`, for a trainer that reads only chats: a prompt and its answer become two messages."""
    match example.shape, example.variants:
        case "prompt" | "preference", [Pieces() as first, *_] as sides:
            question = {"role": "user", "content": first.text_of("prompt", "template")}
            answers = [{"role": "assistant", "content": s.text_of("answer")} for s in sides if isinstance(s, Pieces)]
        case "preference", [Chat() as chosen, Chat() as rejected]:
            (*history, one), other = plain_messages(example, chosen), plain_messages(example, rejected)[-1]
            yield from rewritten(example, {"messages": history, "chosen": one, "rejected": other})
            return
        case _:
            yield from in_standard_shape(example)
            return
    if example.shape == "prompt":
        yield from rewritten(example, {"messages": [question, *answers]})
    else:
        yield from rewritten(example, {"messages": [question], **dict(zip(SIDES, answers, strict=True))})


def as_instruction(example: Example) -> Iterator[Fix]:
    match example.shape, example.variants:
        case "prompt", [Pieces() as text]:
            yield from rewritten(
                example, {"instruction": text.text_of("prompt", "template"), "output": text.text_of("answer")}
            )
