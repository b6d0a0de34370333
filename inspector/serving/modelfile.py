"""Reads an Ollama Modelfile as `ollama create` does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from inspector.core.errors import InspectorError
from inspector.core.printable import quote

_KEYWORDS = "FROM TEMPLATE SYSTEM PARAMETER MESSAGE ADAPTER LICENSE RENDERER PARSER REQUIRES DRAFT"
_SKIPPED = re.compile(r"(?:[ \t\r\n]|#[^\r\n]*)*+")
_HEAD = re.compile(r"(?:(?i:(parameter|message))[ \t](\w*)|([a-z]+))[ \t]", re.ASCII | re.IGNORECASE)
_LINE = re.compile(r"([^\r\n]*)([\r\n]?)")
_KEYWORD_LINE = re.compile(r"(?:FROM|TEMPLATE|SYSTEM|PARAMETER|ADAPTER|RENDERER)[ \t]", re.IGNORECASE)


@dataclass(frozen=True)
class Instruction:
    keyword: str
    """In upper case."""
    name: str
    """Of a PARAMETER, or the role of a MESSAGE."""
    value: str
    start: int
    end: int
    """Its place in the file, with its line end."""


@dataclass(frozen=True)
class Modelfile:
    text: str
    instructions: tuple[Instruction, ...]

    def values(self, keyword: str, name: str = "") -> list[str]:
        return [each.value for each in self.instructions if (each.keyword, each.name) == (keyword, name)]

    def value(self, keyword: str, name: str = "") -> str:
        """The last one wins, and an empty one is as good as none."""
        return "".join(self.values(keyword, name)[-1:])

    @property
    def stop_strings(self) -> list[str]:
        return self.values("PARAMETER", "stop")

    @property
    def messages(self) -> list[dict[str, str]]:
        """They stand before every chat."""
        return [{"role": each.name, "content": each.value} for each in self.instructions if each.keyword == "MESSAGE"]

    @property
    def context_length(self) -> int | None:
        written = self.value("PARAMETER", "num_ctx")
        return int(written) or None if re.fullmatch(r"[0-9]{1,18}", written) else None


def is_modelfile(text: str) -> bool:
    """Two of three signs: it begins with a keyword, it has a FROM line, and it has no statement of Jinja."""
    first = _SKIPPED.match(text).end()  # type: ignore[union-attr]
    signs = (_KEYWORD_LINE.match(text, first), re.search(r"(?im)^[ \t]*FROM[ \t]+\S+[ \t\r]*$", text), "{%" not in text)
    return sum(map(bool, signs)) >= 2


def instruction(head: str, value: str) -> str:
    r"""instruction("SYSTEM", "Be brief.") == 'SYSTEM "Be brief."\n'"""
    is_bare = head.split()[0] not in ("TEMPLATE", "SYSTEM", "MESSAGE") and head != "PARAMETER stop"
    quotes = "" if is_bare else '"""' if head == "TEMPLATE" or re.search(r'["\r\n]', value) else '"'
    return f"{head} {quotes}{value}{quotes}\n"


@lru_cache(maxsize=16)
def read_modelfile(text: str) -> Modelfile:
    modelfile = Modelfile(text, tuple(_instructions(text)))
    if not modelfile.values("FROM"):
        raise InspectorError(
            "The Modelfile has no FROM line, so Ollama refuses it. Add one, such as `FROM ./model.gguf`."
        )
    return modelfile


def _instructions(text: str) -> Iterator[Instruction]:
    at = 0
    while (start := _SKIPPED.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        head = _HEAD.match(text, start)
        keyword = (head[1] or head[3]).upper() if head else ""
        if not head or keyword not in _KEYWORDS.split():
            problem = f"It must begin with one of {', '.join(_KEYWORDS.split())}, or stand inside triple quotes"
            raise _refused(text, start, problem)
        if keyword in ("PARAMETER", "MESSAGE") and not head[2]:
            raise _refused(text, start, f"Write {keyword}, a name and a value, with one space after {keyword}")
        if keyword == "MESSAGE" and head[2] not in ("system", "user", "assistant"):
            raise _refused(text, start, "The role must be system, user or assistant")
        value, at = _value(text, head.end())
        if value is None:
            raise _refused(text, start, "Its quotes are never closed at the end of a line")
        yield Instruction(keyword, head[2] or "", value, start, at)


def _value(text: str, start: int) -> tuple[str | None, int]:
    """It ends with the first line that closes its quotes. Ollama drops each character that Go does not print."""
    lines: list[str] = []
    quotes = ""
    for found in _LINE.finditer(text, start):
        line = "".join(character for character in found[1] if character.isprintable() or character == "\t")
        if not lines:
            line = line.lstrip()
            if not (quotes := '"""' if line.startswith('"""') else '"' * line.startswith('"')):
                return line.rstrip(), found.end()
            line = line.removeprefix(quotes)
        if line.rstrip().endswith(quotes):
            return "".join(lines) + line.rstrip().removesuffix(quotes), found.end()
        lines.append(line + found[2])
    return None, len(text)


def _refused(text: str, at: int, problem: str) -> InspectorError:
    number, line = text.count("\n", 0, at) + 1, text[at:].splitlines()[0]
    return InspectorError(f"Ollama refuses line {number} of the Modelfile, {quote(line, 40)}. {problem}.")
