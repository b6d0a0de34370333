"""Encodes the same texts and chats with two tokenizers."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from inspector.core.example import Chat
from inspector.core.rendering import RenderError, whole
from inspector.engines import Engine, other_reading
from inspector.inputs.rows import read_example
from inspector.templates.lane_tokenizer import LaneTokenizer
from inspector.tokenizer import probes

_TEXTS_AT_ONCE = 200
# Enough for the largest vocabularies in use. Of a larger one, every nth piece is tried.
_MOST_SWEPT_CHARACTERS = 2_500_000


class ProbeChange(NamedTuple):
    name: str
    texts: tuple[str, str]
    ids: tuple[list[int], list[int]]


@dataclass(frozen=True)
class Probing:
    changed: list[ProbeChange]
    count: int
    alike_as_written: int
    """Of those that differ, how many do so only because of what `AutoTokenizer` makes of the files."""
    not_compared: list[str]
    """The chats that only one side renders."""


def probe(old: LaneTokenizer, new: LaneTokenizer, changed_tokens: Collection[str], *, sweeps: bool) -> Probing:
    """`sweeps` adds the text of every piece, which finds a single lost merge."""
    engines = old.engine, new.engine
    markers = [*changed_tokens, *probes.added_in_use(old.engine)]
    texts = probes.TEXTS | probes.SPLITS | probes.around(markers)
    tried = [_encoded(name, (text, text), engines) for name, text in texts.items()]
    if changed_tokens:
        spellings = (spelling for token in changed_tokens for spelling in (token, token.lower(), token.upper()))
        tried.append(_swept("every changed token", [*map(probes.surrounded, dict.fromkeys(spellings))], engines))
    if sweeps:
        tried.append(_swept("every piece of the vocabulary", _piece_texts(old.engine), engines))
    not_compared = []
    for name, (before, after) in _chats(old, new):
        if before is not None and after is not None:
            tried.append(_encoded(name, (before, after), engines))
        elif before is not None or after is not None:
            not_compared.append(name)
    changed = [found for found in tried if _differs(found)]
    written = (_as_written(old), _as_written(new)) if changed else engines
    alike = sum(not _differs(_encoded(found.name, found.texts, written)) for found in changed)
    return Probing(changed, len(tried), alike, not_compared)


def _encoded(name: str, texts: tuple[str, str], engines: tuple[Engine, Engine]) -> ProbeChange:
    return ProbeChange(name, texts, (engines[0].codec.encode(texts[0]).ids, engines[1].codec.encode(texts[1]).ids))


def _differs(found: ProbeChange) -> bool:
    return found.ids[0] != found.ids[1]


def _swept(name: str, texts: Sequence[str], engines: tuple[Engine, Engine]) -> ProbeChange:
    """One probe for many texts: the first that differs, if any does."""
    texts = texts[:: sum(map(len, texts)) // _MOST_SWEPT_CHARACTERS + 1]
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        group = texts[start : start + _TEXTS_AT_ONCE]
        joined = "\n".join(group)
        if _differs(together := _encoded(name, (joined, joined), engines)):
            return next(filter(_differs, (_encoded(name, (text, text), engines) for text in group)), together)
    return ProbeChange(name, ("", ""), ([], []))


def _piece_texts(engine: Engine) -> list[str]:
    codec = engine.codec
    ordinary = (token for token in range(codec.size) if token not in engine.added and codec.piece(token))
    return [codec.token_bytes(token).decode(errors="ignore") for token in ordinary]


def _chats(old: LaneTokenizer, new: LaneTokenizer) -> Iterator[tuple[str, tuple[str | None, str | None]]]:
    for conversation in probes.CONVERSATIONS:
        (chat,) = read_example(conversation.spellings[0], old.access.limits).variants
        assert isinstance(chat, Chat)
        yield f"chat: {conversation.name}", (_rendered(old, chat), _rendered(new, chat))


def _rendered(tokenizer: LaneTokenizer, chat: Chat) -> str | None:
    try:
        return tokenizer.renderer(chat).text(whole(chat))
    except RenderError:
        return None


def _as_written(tokenizer: LaneTokenizer) -> Engine:
    written = other_reading(tokenizer.lane, tokenizer.access) if tokenizer.engine.loader == "auto" else None
    return written or tokenizer.engine
