"""Lays declarations and a lane's overrides over an engine, for every format alike."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from inspector.core.case import AddedToken, Overrides
from inspector.core.engine import Engine, Wrapping
from inspector.core.errors import LoadError
from inspector.engines.declared import Declared

_MEDIA_TOKENS = ("image_token", "audio_token", "video_token")


def with_declared(engine: Engine, declared: Declared) -> Engine:
    """Declared ids hold, gaps included; one that names an existing piece renames it."""
    renamed = {token.content for token in declared.added.values()}
    kept = {token_id: token for token_id, token in engine.added.items() if token.content not in renamed}
    added = {**kept, **declared.added}
    named = {name: token.content for name, token in declared.special.items()}
    # GPT-2, RoBERTa and T5 leave the names to their tokenizer class. Only the model's config has them, as ids.
    numbered = {name: added[token].content for name, token in declared.model_token_ids.items() if token in added}
    engine = replace(
        engine,
        added=added,
        special={**engine.special, **named} if named else {**numbered, **engine.special},
        templates=declared.templates or engine.templates,
    )
    specials = [*declared.special.values(), *declared.other_special]
    engine = _with_tokens(
        engine,
        [token for token in specials if token.content not in engine.added_ids],
        split_special=declared.config.get("split_special_tokens") is True,
    )
    engine = replace(engine, unk_id=engine.special_id("unk_token") if engine.unk_id is None else engine.unk_id)
    # A post-processor in the file wins over these two keys, as in transformers.
    if engine.wrapping.pair is None:
        add_bos, add_eos = declared.config.get("add_bos_token"), declared.config.get("add_eos_token")
        engine = _with_wrapping(engine, add_bos if engine.bos_id is not None else None, add_eos)
    return engine


def with_facts(engine: Engine, declared: Declared) -> Engine:
    """Adds what the folder says beyond the encoding, which holds under either loader."""
    if declared.templates and not engine.templates:
        note = "AutoTokenizer does not read this chat template: it is the processor's."
        engine = replace(engine, templates=declared.templates).noting(note)
    if declared.architecture:
        engine = declared.architecture.laid_over(engine)
    in_use = engine.templates.get("default")
    return replace(
        with_table_rows(engine, declared.embedding_rows),
        config=declared.config,
        other_templates={file: text for file, text in declared.template_copies.items() if text != in_use},
        declared_ids={token.content: token_id for token_id, token in declared.added.items()},
        stop_ids=declared.stop_ids or engine.stop_ids,
    )


def with_table_rows(engine: Engine, rows: int | None) -> Engine:
    """Added tokens past the table are new. Gemma 3's text models were published with an image token there."""
    if rows is None:
        return engine
    media = {text for name, text in engine.special.items() if name in _MEDIA_TOKENS}
    new_ids = frozenset(token for token, flags in engine.added.items() if token >= rows and flags.content not in media)
    return replace(engine, embedding_rows=rows, new_ids=new_ids)


def with_overrides(engine: Engine, overrides: Overrides) -> Engine:
    """As `add_tokens` followed by `add_special_tokens` would change a loaded tokenizer."""
    named: Mapping[str, str] = overrides.model_dump(include={"bos_token", "eos_token", "pad_token"}, exclude_none=True)
    split_special = engine.split_special if overrides.split_special_tokens is None else overrides.split_special_tokens
    changed = engine
    if named or overrides.added_tokens or split_special != engine.split_special:
        flags = {token.content: token for token in (*engine.added.values(), *overrides.added_tokens)}
        specials = [
            flags.get(text, AddedToken(content=text)).model_copy(update={"special": True}) for text in named.values()
        ]
        changed = _with_tokens(engine, [*overrides.added_tokens, *specials], split_special=split_special)
        created = {token_id for token_id in changed.added if token_id >= engine.codec.size}
        changed = replace(changed, special={**engine.special, **named}, new_ids=engine.new_ids | created)
    return _with_wrapping(changed, overrides.add_bos_token, overrides.add_eos_token)


def _with_tokens(engine: Engine, tokens: Iterable[AddedToken], *, split_special: bool) -> Engine:
    added, ids = dict(engine.added), dict(engine.added_ids)
    next_id = max(engine.codec.size, max(added, default=-1) + 1)
    for token in tokens:
        token_id = ids.get(token.content, engine.codec.token_id(token.content))
        if token_id is None:
            token_id, next_id = next_id, next_id + 1
        added[token_id], ids[token.content] = token, token_id
    codec = engine.codec.with_added(added, split_special=split_special)
    return replace(engine, codec=codec, added=added, split_special=split_special)


def _with_wrapping(engine: Engine, add_bos: bool | None, add_eos: bool | None) -> Engine:
    def side(current: tuple[int, ...], wanted: bool | None, name: str) -> tuple[int, ...]:
        token = engine.special_id(name)
        if wanted is None:
            return current
        if not wanted:
            return tuple(other for other in current if other != token)
        if token is None:
            raise LoadError(f"add_{name} is on, but this tokenizer has no {name}. Set the override {name} too.")
        return current if token in current else (token,)

    old = engine.wrapping
    prefix, suffix = side(old.prefix, add_bos, "bos_token"), side(old.suffix, add_eos, "eos_token")
    return (
        engine if (prefix, suffix) == (old.prefix, old.suffix) else replace(engine, wrapping=Wrapping(prefix, suffix))
    )
