"""Makes any token or text safe and legible, in messages and in every view."""

import re
import unicodedata

# Unicode has a picture for each control character, but few fonts draw them.
_STAND_INS = {" ": "·", "\n": "↵", "\t": "⇥", "\r": "‹CR›", "\0": "‹NUL›", "\x1b": "‹ESC›", "\x7f": "‹DEL›"}
_ESCAPED_BYTES = range(0xDC80, 0xDD00)
_UNSEEN_CATEGORIES = {"Cc", "Cf", "Cs", "Co", "Zs", "Zl", "Zp"}
_UNSEEN_LETTERS = re.compile("[\u034f\u115f\u1160\u3164\uffa0\ufe00-\ufe0f]")
_NOT_PLAIN = re.compile(r"[^!-~]")
CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`) ?(.+?) ?(?<!`)\1(?!`)")
"""Finds what `quote` wrote in a message; group 2 is the quoted text."""


def stand_in(character: str) -> str | None:
    """What to draw for a character that shows nothing by itself."""
    if character in _STAND_INS:
        return _STAND_INS[character]
    code = ord(character)
    if code in _ESCAPED_BYTES:
        return f"‹{code - 0xDC00:02X}›"
    if unicodedata.category(character) in _UNSEEN_CATEGORIES or _UNSEEN_LETTERS.match(character):
        return f"‹U+{code:04X}›"
    return None


def as_text(token: bytes) -> str:
    """Bytes that are no whole character become escapes, which `visible` draws in hex."""
    return token.decode("utf-8", "surrogateescape")


def visible(text: str) -> str:
    r"""visible(" a\n") == "·a↵" """
    return _NOT_PLAIN.sub(lambda match: stand_in(match[0]) or match[0], text)


def harmless(prose: str) -> str:
    """Keeps spaces and line breaks, but nothing that could drive a terminal or reorder a line."""
    return _NOT_PLAIN.sub(lambda match: match[0] if match[0] in " \n" else stand_in(match[0]) or match[0], prose)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def quote(text: str, limit: int = 60) -> str:
    """Evidence for a message: visible, bounded, and fenced as a Markdown code span."""
    shown = visible(shorten(text, limit)) or "∅"
    if "`" not in shown:
        return f"`{shown}`"
    fence = "`" * (1 + max(map(len, re.findall("`+", shown))))
    return f"{fence} {shown} {fence}"


def count(number: int, noun: str, plural: str | None = None) -> str:
    """count(2, "token") == "2 tokens" """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(items: list[str], limit: int = 12) -> str:
    """listing(["a", "b", "c"]) == "a, b and c" """
    if len(items) > limit:
        items = [*items[:limit], f"{len(items) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
