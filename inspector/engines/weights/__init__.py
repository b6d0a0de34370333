"""Adds to an engine what the weights beside its files say. Only the tables of token rows are read."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from inspector.core.access import Access
from inspector.core.controls import worded
from inspector.core.engine import Engine
from inspector.core.errors import InspectorError, LoadError
from inspector.core.printable import harmless, shorten
from inspector.core.weights import Role, Weights
from inspector.engines.configure import with_table_rows
from inspector.engines.declared import read_declared, read_model_config
from inspector.engines.memory import remembered
from inspector.engines.sources import Files, Source, resolve
from inspector.engines.weights import adapter
from inspector.engines.weights.tables import model_tensors, read_tables
from inspector.engines.weights.tensors import ModelFolder, Tensor, UnreadWeights

Load = Callable[[Source], Engine]


class _Base(NamedTuple):
    """The model that an adapter was trained on."""

    rows: int | None = None
    new_ids: frozenset[int] = frozenset()
    is_tied: bool = True
    tensors: Mapping[Role, Tensor] = {}
    unread: str | None = None


def with_weights(engine: Engine, source: Source, access: Access, load: Load) -> Engine:
    """Weights that cannot be read are no error: the result says why. `load` reads an adapter's base model."""
    if not access.policy.reads_weights or access.weights == "none" or not isinstance(source, Files):
        return engine
    if source.folder is None or (source.commit and access.weights != "any"):
        return engine
    versions: Hashable = None
    if not source.commit:
        with suppress(FileNotFoundError):  # A running job may be replacing them.
            versions = tuple(
                ModelFolder("", source.folder).version(path.name) for path in source.folder.glob("*.safetensors")
            )
        if not versions:
            return engine
    return remembered((engine, versions, access.weights), lambda: _read(engine, source, access, load))


def _read(engine: Engine, source: Files, access: Access, load: Load) -> Engine:
    try:
        place = _place(source, access)
        names = place.file_names()
        if adapter.CONFIG in names and not any(name.startswith("model") and ".safetensors" in name for name in names):
            return _of_adapter(engine, place, access, load)
        found = model_tensors(place, engine.codec.size)
        engine = with_table_rows(engine, min(tensor.shape[0] for tensor in found.values()))
        return replace(engine, weights=Weights(read_tables(found, engine, access)))
    except (InspectorError, OSError) as error:
        return replace(engine, weights=Weights(unread=_reason(error)))


def _place(source: Files, access: Access) -> ModelFolder:
    folder = source.folder or source.path.parent
    if not (source.hub_repo and source.commit):
        return ModelFolder(source.name, folder)
    from inspector.engines.hub import Repo

    return ModelFolder(source.name, folder, Repo(source.hub_repo, source.commit, access))


def _of_adapter(engine: Engine, place: ModelFolder, access: Access, load: Load) -> Engine:
    try:
        config = place.json(adapter.CONFIG)
        saved = adapter.saved_tables(place, config, engine.codec.size)
    except (TypeError, ValueError, AttributeError) as error:
        raise UnreadWeights(f"{adapter.CONFIG} has a value of the wrong type") from error
    needs_base = not all(table.whole for table in saved.values())
    base = _base(str(config.get("base_model_name_or_path") or ""), engine, access, load) if needs_base else _Base()
    if base.is_tied and not any(saved["output"]) and not adapter.unties(config):
        saved["output"] = saved["input"]
    unsaved = {role: base.new_ids - table.rows for role, table in saved.items() if not table.whole}
    own = saved["input"]
    rows = own.whole.shape[0] if own.whole else base.rows and max(base.rows, max(own.rows, default=-1) + 1)
    engine = replace(engine, embedding_rows=rows)
    # A low-rank change may have taught any row, so such a table says nothing.
    judged = {role: table for role, table in saved.items() if not table.has_low_rank_change}
    found = {role: tensor for role, table in judged.items() if (tensor := table.whole or base.tensors.get(role))}
    unread = None
    if len(found) < len(saved):
        unread = "the adapter has LoRA matrices for the embeddings" if len(judged) < len(saved) else base.unread
    try:
        tables = read_tables(found, engine, access)
    except (InspectorError, OSError) as error:
        tables, unread = (), _reason(error)
    taught = frozenset[int]().union(*(table.rows for table in saved.values()))
    tables = tuple(
        table._replace(untrained={token: cause for token, cause in table.untrained.items() if token not in taught})
        for table in tables
    )
    return replace(engine, weights=Weights(tables, unsaved, is_adapter=True, unread=unread))


def _base(name: str, engine: Engine, access: Access, load: Load) -> _Base:
    """Of a base model on the Hub, the tokenizer files are fetched as for any lane."""
    base = _Base()
    try:
        source = resolve(name, access)
        if not isinstance(source, Files) or not source.path.is_dir():
            raise LoadError("It is not a model's folder.")
        place = _place(source, access)
        rows, config = read_declared(place.folder).embedding_rows, read_model_config(place.folder)
        lacking = set[int]()
        with suppress(LoadError):
            original = load(source)
            lacking = {token for text, token in engine.added_ids.items() if original.token_id(text) is None}
        base = _sized(_Base(None, frozenset(lacking), config.get("tie_word_embeddings") is not False), rows, engine)
        if source.commit and access.weights != "any":
            check = worded(command="`check --weights`", page="the Tokenizer tab's check")
            raise UnreadWeights(f"it is on the Hub, from which only {check} reads weights")
        found = model_tensors(place, engine.codec.size)
        base = base._replace(tensors=found, is_tied=found["input"] == found["output"])
        return _sized(base, found["input"].shape[0], engine)
    except (InspectorError, OSError) as error:
        return base._replace(
            unread=f"the adapter's base model {_shown(Path(name).name)} was not read: {_reason(error)}"
        )


def _sized(base: _Base, rows: int | None, engine: Engine) -> _Base:
    return base._replace(rows=rows, new_ids=base.new_ids | with_table_rows(engine, rows).new_ids)


def _reason(error: Exception) -> str:
    return _shown(error.strerror or "" if isinstance(error, OSError) else str(error)).rstrip(".")


def _shown(text: str) -> str:
    return shorten(harmless(text), 300)
