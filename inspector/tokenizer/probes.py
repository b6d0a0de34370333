"""The texts and conversations that stand in for a user's rows."""

import json
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from inspector.core.engine import any_of
from inspector.engines import Engine

TEXTS = {
    "a sentence": "The quick brown fox doesn't jump; it WALKS over 3 lazy dogs.",
    "a leading space": " Name a knot.",
    "runs of spaces": "one  two   three        four",
    "a trailing space": "The answer is: ",
    "a blank line before a digit": "List the steps.\n\n1. Rinse\n\n2. Dry",
    "indented code": 'def area(r):\n    if r < 0:\n\t\treturn {"error": None}\n    return 3.14 * r**2\n',
    "Windows line ends": "first\r\nsecond\r\n",
    "numbers": "In 2024, 1234567 people paid $1,299.50.",
    "accents": "Crème brûlée für Señor Dvořák",
    "a combining accent": "cafe\u0301 au lait",
    "Chinese": "你好，世界！今天天气很好。",
    "Arabic and Hindi": "مرحبا بالعالم नमस्ते दुनिया",
    "emoji": "Well done 👍🏽 🦜",
}
SPLITS = {
    "contractions": "I'm sure THEY'RE O'Neil's; we'll've 'tis l'été d'Ankara'da",
    "mixed case": "parseHTTPResponse XMLHttpRequest iPhone McDonald getÉtat ПриветМир",
    "long numbers": "1 12 123 1234 12345 123456 1000000 3.14159 2024-01-31 v10 x86_64 ٢٠٢٤ 10²",
    "signs before line breaks": "end.\n\nNext:\n- a;\r\n}\n/path/to\n```\n<br/>\n// done?!\n",
    "signs beside words": 'f(x)=>[a_b] "quoted" #tag @you $HOME ~/.bashrc a--b ... `code` |cell|',
    "blank lines and tabs": "a \n b\n\n\n  c\t\td \t\n \n" + " " * 20 + "e\n" * 2 + "\n" * 8,
    "unusual spaces": "10\u00a0km a \u00a0b 全\u3000角 x\u2003y zero\u200bwidth",
    "Japanese and Korean": "東京タワーへ行きます。GPUは3台、안녕하세요 세계",
    "Thai": "สวัสดีครับ วันนี้อากาศดี",
    "compatibility letters": "ﬁve ＡＢＣ ①™ ½…",
}
"""For a diff: where rules for splitting and normalising part ways."""
_MOST_ADDED_TOKENS = 12


class Conversation(NamedTuple):
    name: str
    spellings: tuple[dict[str, Any], ...]
    """Templates differ in how they take the same thing. The first spelling that one handles counts."""
    feature: Literal["tools", "reasoning"] | None = None
    """What a sound template may lack."""


def _turn(role: str, content: str, **fields: Any) -> dict[str, Any]:
    return {"role": role, "content": content, **fields}


_QUESTION, _ANSWER = _turn("user", "Which tool tightens a bolt?"), _turn("assistant", "A spanner does.")
_TOOL = {
    "type": "function",
    "function": {
        "name": "find_shelf",
        "description": "Finds the shelf that holds an item.",
        "parameters": {
            "type": "object",
            "properties": {"item": {"type": "string", "description": "What to look for."}},
            "required": ["item"],
        },
    },
}
_CALL_ID = "call12345"  # Mistral's templates insist on nine letters or digits.


def _tool_use(arguments: object) -> dict[str, Any]:
    call = {"id": _CALL_ID, "type": "function", "function": {"name": "find_shelf", "arguments": arguments}}
    messages = [
        _turn("user", "Where is the spanner?"),
        _turn("assistant", "", tool_calls=[call]),
        _turn("tool", "Shelf four", name="find_shelf", tool_call_id=_CALL_ID),
        _turn("assistant", "It is on the fourth shelf."),
    ]
    return {"messages": messages, "tools": [_TOOL]}


def _reasoning(field: str) -> dict[str, Any]:
    return {"messages": [_QUESTION, _ANSWER | {field: "Bolts have flat sides, so it needs jaws."}]}


_FOLLOW_UP = [_turn("user", "And a screw?"), _turn("assistant", "Use a screwdriver.")]
CONVERSATIONS = [
    Conversation("one turn", ({"messages": [_QUESTION, _ANSWER]},)),
    Conversation("system", ({"messages": [_turn("system", "Keep it short."), _QUESTION, _ANSWER]},)),
    Conversation("multi-turn", ({"messages": [_QUESTION, _ANSWER, *_FOLLOW_UP]},)),
    Conversation("tools", (_tool_use({"item": "spanner"}), _tool_use(json.dumps({"item": "spanner"}))), "tools"),
    Conversation("reasoning", tuple(map(_reasoning, ("reasoning_content", "thinking", "reasoning"))), "reasoning"),
]
PROMPT_AND_ANSWER = {"prompt": "Question: Which tool tightens a bolt?\nAnswer:", "completion": " A spanner does."}


def around(tokens: Iterable[str]) -> dict[str, str]:
    """Text on each side of each added token, with and without spaces."""
    chosen = [token for token in dict.fromkeys(tokens) if token.strip()][:_MOST_ADDED_TOKENS]
    return {f"text around {token}": surrounded(token) for token in chosen}


def surrounded(token: str) -> str:
    return f"one{token}two {token} three{token}\nfour"


def added_in_use(engine: Engine) -> list[str]:
    """Added tokens, those first that a row is likely to hold: some vocabularies reserve thousands."""
    templates, named = "".join(engine.templates.values()), set(engine.special.values())
    return sorted(engine.added_ids, key=lambda text: text not in named and text not in templates)


def host_words(engine: Engine) -> dict[str, str]:
    """For each added token that is spelt like ordinary text, a word of the vocabulary that contains it."""
    wordlike = [flags.content for flags in engine.added.values() if flags.content.isalpha() and not flags.single_word]
    if not wordlike:
        return {}
    pattern, hosts = any_of(wordlike), dict[str, str]()
    # Pieces that start a word come first, and among them the frequent ones, which have low ids.
    for text in sorted(map(engine.text, range(engine.codec.size)), key=lambda text: not text.startswith(" ")):
        word = text.strip().removeprefix("##")
        if word.isalpha() and (found := pattern.search(word)) and found[0] != word:
            hosts.setdefault(found[0], word)
            if len(hosts) == _MOST_ADDED_TOKENS:
                break
    return {f"the word {word}": word for word in hosts.values()}
