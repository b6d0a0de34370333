"""Puts an example's own texts into another of the page's forms."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from inspector.core.access import Access
from inspector.core.case import Settings, validate_known
from inspector.core.example import Chat, Pieces, TokenList
from inspector.inputs.pasted import read_pasted
from inspector.recipes import read_row
from inspector.web.inspect_tab import example_text


class _Request(Settings):
    example: str
    form: Literal["text", "prompt", "chat", "preference", "choices", "pair", "tokens"]


class _Texts(NamedTuple):
    prompt: str = ""
    answer: str = ""


def reshape(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    """`same` is the row itself as JSON, which the form may be able to hold. `reshaped` always has the form's keys."""
    request = validate_known(_Request, data, "request field")
    example = read_row(read_pasted(request.example), access.limits)
    texts = [*map(_texts, example.variants)] or [_Texts()]
    prompt, answers = texts[0].prompt, [each.answer for each in texts]
    exchange = [{"role": "user", "content": prompt}, {"role": "assistant", "content": answers[0]}]
    chat = next(iter(example.chats), None)
    rows: dict[str, dict[str, Any]] = {
        "text": {"text": prompt + answers[0]},
        "prompt": {"prompt": prompt, "completion": answers[0]},
        "chat": {"messages": [dict(message.fields) for message in chat.messages] if chat else exchange}
        | ({"tools": chat.tools} if chat and chat.tools else {}),
        "preference": {"prompt": prompt, "chosen": answers[0], "rejected": "".join(answers[1:2])},
        "choices": {"input": prompt, "output": answers, "target": 0},
        "pair": {"text": prompt, "text_pair": answers[0]},
        "tokens": {"tokens": f"{prompt} {answers[0]}".split() or [""]},
    }
    return {"same": example_text(example.row), "reshaped": example_text(rows[request.form])}


def _texts(variant: object) -> _Texts:
    match variant:
        case Pieces():
            return _Texts(variant.text_of("text", "prompt", "template"), variant.text_of("answer", "pair"))
        case TokenList():
            return _Texts(" ".join(variant.tokens), " ".join(variant.pair or ()))
        case Chat():
            last = {message.role: message.fields.get("content") for message in variant.messages}
            return _Texts(*(text if isinstance(text, str) else "" for text in map(last.get, ("user", "assistant"))))
    return _Texts()
