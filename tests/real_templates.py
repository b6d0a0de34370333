"""The shared collection of real chat templates, and healthy chats to put through them."""

import re
from functools import cache

import pytest

from tests.support import SHARED, chat

TEMPLATES = (
    [
        pytest.param(path, id=f"{path.parent.name}/{path.stem}")
        for path in sorted(SHARED.glob("data/templates/*/*.jinja"))
    ]
    if SHARED
    else [pytest.param(None, id="no-data")]
)

SPECIAL = {"bos_token": "<s>", "eos_token": "</s>"}
_CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "Its name"}}, "required": ["city"]}
_WEATHER = {
    "type": "function",
    "function": {"name": "get_weather", "description": "Today's weather", "parameters": _CITY},
}
_CALL = {"id": "call12345", "type": "function", "function": {"name": "get_weather", "arguments": {"city": "Lima"}}}

HEALTHY = {
    "one reply": chat("What is the capital of Peru?", "Lima."),
    "chinese": chat("请用一句话介绍北京。", "北京是中国的首都。", system="你是一位导游。"),
    "code": chat("Write `add` in Python.", 'def add(a, b):\n    """<sum> & more"""\n    return a + b'),
    "emoji": chat("React 👩‍👩‍👧", "🎉🎉 We made it!"),
    "repeated": chat("assistant", "assistant", "assistant", "user", "Again", "user"),
    "tool call": {
        "tools": [_WEATHER],
        "messages": [
            {"role": "user", "content": "Is it raining in Lima?"},
            {"role": "assistant", "content": "", "tool_calls": [_CALL]},
            {"role": "tool", "name": "get_weather", "tool_call_id": "call12345", "content": "Dry, 19 degrees"},
            {"role": "assistant", "content": "No, it is dry."},
        ],
    },
}

# Written apart from the product's own pattern: anything bracketed that a tokenizer of that family would declare.
_BRACKETED = re.compile(r"<[^\s<>'\"{}=+]{1,40}>|\[/?[A-Z_]{3,30}\]|\[[gs]MASK\]|\[\|\w+\|\]|\]~!?b\]|\[e~\[")


def lane_for(path):
    """The built-in vocabulary with the template's markers registered."""
    source = path.read_text(encoding="utf-8")
    assembled = [f"<|{role}|>" for role in ("system", "user", "assistant", "tool")]
    assembled += [marker.format(":opensource") for marker in re.findall(r"'(<[^'\s]*\{\}[^'\s]*>)'", source)]
    markers = sorted({*_BRACKETED.findall(source), *assembled} - {"<sum>"})
    tokens = [{"content": marker, "special": True} for marker in markers]
    return {"tokenizer": "builtin", "template": source, "overrides": {"added_tokens": tokens}}


@cache
def real_tokenizer():
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.WordLevel({"?": 0}, unk_token="?")), **SPECIAL)


def as_transformers(template, row, add_generation_prompt):
    try:
        return real_tokenizer().apply_chat_template(
            row["messages"],
            row.get("tools"),
            chat_template=template,
            tokenize=False,
            add_generation_prompt=add_generation_prompt,
        )
    except Exception:
        return None
