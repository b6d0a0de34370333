"""Stores on disk what was built from a folder, so that the next process need not import transformers.

An entry is two lines of JSON: the engine's fields, and its `tokenizers` pipeline. A public server stores none and
reads none.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from inspector.core.access import MB, Access
from inspector.core.case import AddedToken
from inspector.core.disk import trim
from inspector.core.engine import Engine, Wrapping
from inspector.core.errors import InspectorError, LoadError
from inspector.core.writing import whole_or_absent
from inspector.engines.sources import Files

_MOST_BYTES = 500 * MB
_LIBRARIES = ("transformers", "tokenizers", "sentencepiece", "protobuf", "tiktoken", "mistral-common")


class AutoCannotLoad(LoadError):
    """Its message is a clause: the reason."""

    def __init__(self, reason: str, *, is_lasting: bool = False) -> None:
        super().__init__(reason)
        self.is_lasting = is_lasting
        """The same files will fail in the same way."""


def folder() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "tokenization-inspector", "stored")


def entry(*key: object) -> Path:
    """Another release of a library, or of this package, has other entries."""
    return folder() / hashlib.sha256(ascii((key, _releases())).encode()).hexdigest()


def store(path: Path, content: bytes) -> None:
    with suppress(OSError, InspectorError):  # The cache may be read-only or full.
        path.parent.mkdir(parents=True, exist_ok=True)
        trim(path.parent, _MOST_BYTES)
        with whole_or_absent(path) as draft:
            draft.write_bytes(content)


def stored_engine(source: Files, reading: str, access: Access, build: Callable[[], Engine]) -> Engine:
    """`reading` is all that decides the engine besides the files."""
    if not access.policy.trusts_caches or access.runs_repo_code or not source.has_two_readings:
        return build()
    before = source.file_versions()
    path = entry(source.path, source.name, source.repo, before, reading)
    try:
        return _restored(path.read_bytes())
    except AutoCannotLoad:
        raise
    except Exception:  # Absent or damaged, and `tokenizers` raises nothing narrower.
        pass
    try:
        engine = build()
    except AutoCannotLoad as refusal:
        if refusal.is_lasting:
            store(path, json.dumps(str(refusal)).encode())
        raise
    if source.file_versions() == before and (content := _written(engine)):
        store(path, content)
    return engine


@cache
def _releases() -> tuple[object, ...]:
    def release(library: str) -> str | None:
        with suppress(PackageNotFoundError):
            return version(library)
        return None

    package = Path(__file__).parents[1]
    ours = sorted(file for part in ("core", "engines") for file in (package / part).rglob("*.py"))
    return *map(release, _LIBRARIES), *((file.name, file.stat().st_mtime_ns) for file in ours)


def _written(engine: Engine) -> bytes | None:
    """None unless it comes back the same."""
    from inspector.engines.pipeline_json import compacted
    from inspector.engines.tokenizers_backend import TokenizersCodec

    if not isinstance(engine.codec, TokenizersCodec):
        return None
    with suppress(Exception):  # A stage written in Python has no JSON.
        pipeline, settings = engine.codec.to_data()
        added = {token: flags.model_dump() for token, flags in engine.added.items()}
        plain = {"codec": settings, "added": added, "wrapping": engine.wrapping._asdict(), "new_ids": [*engine.new_ids]}
        content = f"{json.dumps(_fields(engine) | plain)}\n{compacted(pipeline)}".encode()
        again = _restored(content)
        if isinstance(again.codec, TokenizersCodec) and again.codec.to_data() == (pipeline, settings):
            return content if _fields(again) == _fields(engine) else None
    return None


def _restored(content: bytes) -> Engine:
    from inspector.engines.tokenizers_backend import TokenizersCodec

    first_line, _, pipeline = content.decode().partition("\n")
    if isinstance(found := json.loads(first_line), str):
        raise AutoCannotLoad(found)
    found = {name: _frozen(value) for name, value in found.items()}
    found["codec"] = TokenizersCodec.from_data(pipeline, found["codec"])
    found["added"] = {int(token): AddedToken(**flags) for token, flags in found["added"].items()}
    found["wrapping"] = Wrapping(**{name: _frozen(value) for name, value in found["wrapping"].items()})
    found["new_ids"] = frozenset(found["new_ids"])
    return Engine(**found)


def _fields(engine: Engine) -> dict[str, Any]:
    return {field.name: getattr(engine, field.name) for field in fields(engine) if field.name != "codec"}


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
