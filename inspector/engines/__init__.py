"""Text → tokens. `load` is the one way in."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from inspector.core.access import Access
from inspector.core.case import Lane, Overrides, check_lane_size
from inspector.core.engine import Encoded, Engine
from inspector.core.errors import InspectorError, LoadError
from inspector.engines.configure import with_overrides
from inspector.engines.declared import read_declared
from inspector.engines.files import load_files
from inspector.engines.greedy import greedy_over
from inspector.engines.memory import ENGINES, read_once, remembered
from inspector.engines.sources import TIKTOKEN_PREFIX, Files, Greedy, Source, resolve
from inspector.engines.stored import AutoCannotLoad, stored_engine
from inspector.engines.weights import with_weights

__all__ = ["Encoded", "Engine", "Source", "derive", "generic_reading", "load", "other_reading"]

# These change how the files are read; the other overrides apply to a loaded engine.
_READING_OVERRIDES = {"legacy", "add_bos_token", "add_eos_token", "unescape"}


def load(lane: Lane, access: Access) -> tuple[Engine, Source | None]:
    """The lane's engine, and its files unless it holds a live tokenizer."""
    check_lane_size(lane, access.limits)
    ENGINES.most_bytes = access.limits.engine_bytes
    if lane.live_tokenizer is not None:
        return derive(_live(lane.live_tokenizer, lane.overrides, access), lane.overrides), None
    try:
        source = resolve(lane.tokenizer, access)
        reading = Overrides(**lane.overrides.model_dump(include=_READING_OVERRIDES))
        engine = _loaded(source, lane.loader, reading, access)
        engine = with_weights(engine, source, access, lambda base: _loaded(base, lane.loader, Overrides(), access))
    except OSError as error:
        raise LoadError(f"Cannot read {lane.tokenizer}: {error.strerror}.") from error
    except LoadError:
        raise
    except InspectorError as error:
        raise LoadError(str(error)) from error
    return derive(engine, lane.overrides), source


def other_reading(lane: Lane, access: Access) -> Engine | None:
    """The lane's source and overrides under the other loader; None where it can be read in one way only."""
    engine, source = load(lane, access)
    if not isinstance(source, Files) or not source.has_two_readings or engine.loader != lane.loader:
        return None

    def read() -> Engine | None:
        try:
            edited = lane.edited({"loader": "files" if lane.loader == "auto" else "auto"})
            other = load(edited, replace(access, weights="none"))[0]
        except InspectorError:
            return None
        # Tokens that a repo's code adds are no fault of the files.
        if access.runs_repo_code and "auto_map" in read_declared(source.folder).config:
            return None
        return other if other.loader != engine.loader and _are_comparable(engine, other) else None

    return remembered((engine, "other reading"), read)


def generic_reading(lane: Lane, access: Access) -> Engine | None:
    """The lane's folder under `PreTrainedTokenizerFast`: the usual way around a repo's own code."""
    source = load(lane, access)[1]
    if not isinstance(source, Files) or not source.has_two_readings:
        return None
    from inspector.engines.auto import load_generic

    try:
        return remembered((source.fingerprint(), "generic", access), lambda: load_generic(source, access))
    except InspectorError:
        return None


def derive(engine: Engine, overrides: Overrides) -> Engine:
    """`engine` with more overrides, such as those that a trainer makes."""
    key = overrides.model_dump_json(exclude_defaults=True)
    return engine if key == "{}" else remembered((engine, key), lambda: with_overrides(engine, overrides))


def _loaded(source: Source, loader: str, overrides: Overrides, access: Access) -> Engine:
    loader = loader if source.has_two_readings or isinstance(source, Greedy) else "files"
    key = (source.fingerprint(), loader, overrides.model_dump_json(), access.apart_from_visit)
    return read_once(key, lambda: _read(source, loader, overrides, access))


def _read(source: Source, loader: str, overrides: Overrides, access: Access) -> Engine:
    if isinstance(source, Greedy):
        return greedy_over(_loaded(source.inner, loader, overrides, access))
    if not isinstance(source, Files):
        from inspector.engines.tiktoken_ranks import read_named

        return read_named(source.name.removeprefix(TIKTOKEN_PREFIX))
    reading = f"{loader} {overrides.model_dump_json()}"
    if loader == "files":
        return stored_engine(source, reading, access, lambda: load_files(source, overrides))

    def load_auto() -> Engine:
        from inspector.engines import auto, vocab_merges

        if source.folder:
            vocab_merges.check_pair(source.folder)
        return auto.load_auto(source, overrides, access)

    try:
        return stored_engine(source, reading, access, load_auto)
    except AutoCannotLoad as reason:
        refusal = f"AutoTokenizer cannot load this source ({reason})"
    engine = _loaded(source, "files", overrides, access)
    note = f"{refusal}, so the files are read as written, with the vocabulary in {engine.file_name}."
    return replace(engine, approximations=(note, *engine.approximations))


def _are_comparable(first: Engine, second: Engine) -> bool:
    """Some classes, such as XLM-R's, number a SentencePiece model's pieces anew on purpose."""
    middle = min(first.codec.size, second.codec.size) // 2
    return "sentencepiece" not in (first.library, second.library) or first.piece(middle) == second.piece(middle)


def _live(tokenizer: Any, overrides: Overrides, access: Access) -> Engine:
    from inspector.engines.auto import live_state, load_live, origin

    if overrides.legacy is not None:
        raise InspectorError("legacy is chosen when a tokenizer loads. Pass it to from_pretrained, or give a source.")

    def read() -> Engine:
        engine = load_live(tokenizer)
        if (source := origin(tokenizer)) and engine.added:
            with suppress(InspectorError, OSError):
                original = _loaded(source, "auto", Overrides(), access)
                # Without its own code, a repo's tokenizer lacks the tokens that the code adds.
                if original.loader == "auto":
                    new = {token for text, token in engine.added_ids.items() if original.token_id(text) is None}
                    return replace(engine, new_ids=original.new_ids | new)
        return engine

    return remembered((tokenizer, live_state(tokenizer)), read)
