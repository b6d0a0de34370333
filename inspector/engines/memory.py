"""Keeps loaded engines in memory, up to a number of bytes."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache
from typing import Any, Concatenate, ParamSpec, TypeVar, cast
from weakref import WeakKeyDictionary, WeakValueDictionary, ref

from cachetools import Cache, LRUCache, cached

from inspector.core.access import MB, Limits
from inspector.core.engine import Engine

T = TypeVar("T")
P = ParamSpec("P")

# One lane's two readings and the link between them. Without these, each keystroke would load a large one again.
_ALWAYS_KEPT = 3
_MOST_ENTRIES = 1000
# The limit is for the lanes in use, and a server would fill it with those of earlier jobs.
_IDLE_BYTES, _IDLE_SECONDS = 400 * MB, 10
# Fitted to the resident size of real vocabularies. Unigram's trie has a node for each character.
_BYTES_PER_ID, _BYTES_PER_CHARACTER, _BYTES_PER_UNIGRAM_CHARACTER = 300, 40, 140
_BYTES_PER_ADDED_TOKEN, _BYTES_PER_ENGINE, _BYTES_PER_BORROWED_ID = 1000, MB // 2, 40


class _Engines(LRUCache[Hashable, object]):
    """An engine counts once, however many entries hold it. A key that holds one keeps it alive too."""

    most_bytes = Limits().engine_bytes

    def __init__(self) -> None:
        super().__init__(_MOST_ENTRIES)
        self._sizes = WeakKeyDictionary[Engine, tuple[int, int]]()
        self._used: dict[Hashable, float] = {}
        self.alive = WeakValueDictionary[Hashable, Engine]()

    def clear(self) -> None:
        super().clear()
        self.alive.clear()

    def __getitem__(self, key: Hashable, *_: Any) -> object:
        value = super().__getitem__(key)
        self._used[key] = time.monotonic()
        return value

    def __delitem__(self, key: Hashable, *_: Any) -> None:
        super().__delitem__(key)
        del self._used[key]

    def __setitem__(self, key: Hashable, value: object, *_: Any) -> None:
        super().__setitem__(key, value)
        self._used[key] = time.monotonic()
        while len(self) > _ALWAYS_KEPT and self.held_bytes() > self._room():
            self.popitem()

    def _room(self) -> int:
        has_idle = time.monotonic() - min(self._used.values()) > _IDLE_SECONDS
        return min(self.most_bytes, _IDLE_BYTES) if has_idle else self.most_bytes

    def held_bytes(self) -> int:
        return self.bytes_of(set(self._engines()))

    def bytes_of(self, engines: set[Engine]) -> int:
        models = {id(_model_holder(it)): self._sizes[it][0] for it in engines if it in self._sizes}
        for engine in engines.difference(self._sizes):
            key = id(_model_holder(engine))
            models[key] = models.get(key) or _codec_bytes(engine)
            self._sizes[engine] = models[key], _own_bytes(engine)
        return sum(models.values()) + sum(self._sizes[engine][1] for engine in engines)

    def _engines(self) -> Iterator[Engine]:
        for key in self:
            # The class's own look-up would count as a use.
            held = (*(key if isinstance(key, tuple) else ()), Cache.__getitem__(self, key))
            yield from (item for item in held if isinstance(item, Engine))


def _model_holder(engine: Engine) -> object:
    return getattr(engine.codec, "lender", None) or engine.codec


def _codec_bytes(engine: Engine) -> int:
    codec = engine.codec
    characters = sum(len(codec.piece(token) or "") for token in range(codec.size))
    has_trie = "Unigram" in engine.algorithm and engine.library != "sentencepiece"
    return codec.size * _BYTES_PER_ID + characters * (
        _BYTES_PER_UNIGRAM_CHARACTER if has_trie else _BYTES_PER_CHARACTER
    )


def _own_bytes(engine: Engine) -> int:
    texts = len(repr((engine.config, engine.templates, engine.other_templates)))
    tables = engine.codec.size * _BYTES_PER_BORROWED_ID * (_model_holder(engine) is not engine.codec)
    return _BYTES_PER_ENGINE + tables + len(engine.added) * _BYTES_PER_ADDED_TOKEN + 8 * texts


ENGINES = _Engines()


def remembered(key: Hashable, build: Callable[[], T]) -> T:
    return cast(T, _built_once(key, build))


def read_once(key: Hashable, read: Callable[[], Engine]) -> Engine:
    """An engine whose entry was let go may live on in another's, and reading it again would double its memory."""
    return remembered(key, lambda: ENGINES.alive.get(key) or ENGINES.alive.setdefault(key, read()))


@cached(ENGINES, key=lambda key, build: key, condition=threading.Condition())
def _built_once(key: Hashable, build: Callable[[], object]) -> object:
    return build()


def per_engine(function: Callable[Concatenate[Engine, P], T]) -> Callable[Concatenate[Engine, P], T]:
    """Remembers small answers about an engine, as `lru_cache` would, without keeping the engine in memory."""

    @lru_cache(maxsize=32)
    def answer(reference: Any, *arguments: Any, **named: Any) -> T:
        return function(reference(), *arguments, **named)

    return lambda engine, /, *arguments, **named: answer(ref(engine), *arguments, **named)
