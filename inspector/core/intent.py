"""Whether a sensible author could have meant a row's text as it is. A repair edits it only where none could."""

import re
from collections.abc import Mapping

from inspector.core.example import Example, Pieces
from inspector.core.fields import FieldPath, strings
from inspector.core.markers import MARKER_SHAPE
from inspector.core.prerendered import CLOSER, CODE, rendered_turns

_FULL_STOP = re.compile(r"[.!?…。！？؟।][\"'”’»)*]*\Z")
_ABOUT_MARKERS = re.compile(
    r"\b(?:tokens?|tokeni[sz]\w+|markers?|tags?|delimiters?|terminators?|templates?|eos|chatml|html|xml|verbatim)\b",
    re.I,
)
_ABOUT_PROMPTS = re.compile(r"\b(?:prompts?|format\w*|transcripts?|(?:un)?safe|llama|mistral|gemma|qwen)\b", re.I)
_ABOUT_ENCODINGS = re.compile(
    r"\b(?:(?:en|d[eé])cod\w+|codifi\w+|kodier\w+|utf-?\d*|unicode|ascii|latin-?1|\w*1252|8859|charsets?|mojibake|ftfy"
    r"|garbl\w+|mangl\w+|misread|(?:broken|damaged|corrupt\w*) (?:text|characters?))\b|кодировк|编码|乱码|文字化け",
    re.I,
)
_ASKS_ABOUT_TEXT = re.compile(
    r"\b(?:fix|repair|correct|clean|mend|restore|proofread|repeat|copy|broken|corrupt|damage|accent|wrong|strange|weird"
    r"|odd|character|symbol|spell|typo|mean|display|print|appear|show|instead|why)(?:s|e?d|ing)?\b",
    re.I,
)
_QUOTED_WORD = re.compile(r"""(?<!\S)["'“‘]\S*?[^\0-\x7f]\S*["'”’]""")
_OPEN_REPLY = re.compile(r"(?:\[/INST\]|(?:assistant|model|chatbot_token)(?:[|｜]>|<\|\w+\|>)?)\s*\Z", re.I)


def read_columns(example: Example) -> set[str]:
    """Those that hold the row's prompt, turns and answers."""
    paths = [message.origin or message.content_field for chat in example.chats for message in chat.messages]
    if any(m.role == "user" and not m.content_field for chat in example.chats for m in chat.messages):  # Made of both.
        paths += [(name,) for name in example.row if name.strip().lower() in ("instruction", "input")]
    paths += [piece.field for variant in example.variants if isinstance(variant, Pieces) for piece in variant.pieces]
    return {str(path[0]) for path in paths if path}


def _texts(example: Example) -> dict[FieldPath, str]:
    columns = read_columns(example) or example.row.keys()
    return {path: text for path, text in strings(dict(example.row)) if path[0] in columns}


def is_stray_closer(example: Example, edits: Mapping[FieldPath, str]) -> bool:
    """Only end tokens go, each after a last full stop, in a row that neither has other markers nor speaks of them."""
    texts = _texts(example)
    return not _mentions(texts | {**edits}, MARKER_SHAPE, _ABOUT_MARKERS) and all(
        texts[field].startswith(kept)
        and not MARKER_SHAPE.sub("", CLOSER.sub("", texts[field][len(kept) :])).strip()
        and _FULL_STOP.search(kept.rstrip()[-20:])
        and not kept.count("```") % 2
        for field, kept in edits.items()
    )


def is_rendered_twice(example: Example, field: FieldPath, others: list[str]) -> bool:
    """The chat's first message is a rendering and nothing else, and the `others` do not take it for a quotation."""
    texts = _texts(example)
    turns = rendered_turns(text := texts.get(field, "")) or []
    roles = [role for role, _ in turns[bool(turns) and turns[0][0] == "system" :]]
    alternate = all(role == ("user", "assistant")[at % 2] for at, role in enumerate(roles))
    if not roles or not alternate or "### " in text or "<<SYS>>" in text or "```" in text:
        return False
    if roles[-1] == "assistant":
        return others in ([], [turns[-1][1]]) and bool(CLOSER.fullmatch(text, _last_closer(text), len(text.rstrip())))
    is_talked_about = _mentions(texts | {field: turns[-1][1]}, MARKER_SHAPE, _ABOUT_MARKERS, _ABOUT_PROMPTS)
    return len(roles) == len(others) == 1 and bool(_OPEN_REPLY.search(text[-60:])) and not is_talked_about


def _last_closer(text: str) -> int:
    return max((closer.start() for closer in CLOSER.finditer(text)), default=0)


def is_plain_mojibake(example: Example, mended: Mapping[FieldPath, str]) -> bool:
    """The damage is not set off as a specimen, spelt rightly elsewhere in the row, spoken of or asked about."""
    texts = _texts(example)
    prompts = {m.content_field for chat in example.chats for m in chat.messages if m.role not in ("assistant", "gpt")}
    prompts |= {
        p.field for one in example.variants if isinstance(one, Pieces) for p in one.pieces if p.role == "prompt"
    }
    intact = {character for field, text in texts.items() if field not in mended for character in text}
    restored = {character for text in mended.values() for character in text if not character.isascii()}
    specimens = [found for field in mended for found in CODE.findall(texts[field]) + _QUOTED_WORD.findall(texts[field])]
    return (
        intact.isdisjoint(restored)
        and all(map(str.isascii, specimens))
        and not _mentions(texts, _ABOUT_ENCODINGS)
        and not ((None in prompts or prompts & mended.keys()) and _mentions(texts, _ASKS_ABOUT_TEXT))
    )


def _mentions(texts: Mapping[FieldPath, str], *patterns: re.Pattern[str]) -> bool:
    return any(pattern.search(text) for pattern in patterns for text in texts.values())
