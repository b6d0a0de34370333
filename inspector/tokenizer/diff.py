"""What changed between two tokenizers, and on which probes that changes the ids."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from rapidfuzz.distance import Indel

from inspector.core.access import LOCAL, Access
from inspector.core.case import SCHEMA, Lane
from inspector.core.engine import BYTE_PIECE
from inspector.core.printable import quote
from inspector.engines import Engine
from inspector.templates.lane_tokenizer import LaneTokenizer
from inspector.tokenizer.probing import Probing, probe
from inspector.tokenizer.summary import Overview, flags_of, summarize

# Shown under other headings, or different for any two copies of one tokenizer.
_NO_SETTING = re.compile(r"(?!add_[be]os).*_tokens?|.*_file|_?name_or_path|chat_template|is_local|local_files_only")
_SIDES = ((0, "before"), (1, "after"))
_WORD_OR_CHARACTER = re.compile(r"\w+|.", re.DOTALL)
_LONGEST_TEMPLATE_TO_ALIGN = 200_000


class Numbered(NamedTuple):
    id: int
    flags: tuple[str, ...] = ()


class TokenChange(NamedTuple):
    text: str
    before: Numbered | None
    after: Numbered | None

    @property
    def kind(self) -> Literal["new", "removed", "renumbered", "flags"]:
        if self.before is None or self.after is None:
            return "new" if self.after else "removed"
        return "flags" if self.before.id == self.after.id else "renumbered"


class SettingChange(NamedTuple):
    """Values are quoted as in a finding's message."""

    name: str
    before: str
    after: str


class Stretch(NamedTuple):
    kind: Literal["same", "removed", "inserted"]
    text: str


class TemplateChange(NamedTuple):
    name: str
    stretches: list[Stretch]


@dataclass(frozen=True)
class TokenizerDiff:
    sides: tuple[Overview, Overview]
    vocabulary: list[TokenChange]
    added_tokens: list[TokenChange]
    settings: list[SettingChange]
    templates: list[TemplateChange]
    probes: Probing

    @property
    def changes_automatic_tokens(self) -> bool:
        return len({(side.engine.wrapping.prefix, side.engine.wrapping.suffix) for side in self.sides}) > 1

    @property
    def loses_template(self) -> bool:
        """A server then falls back on a format of its own, or refuses every chat."""
        return bool(self.sides[0].template) and not self.sides[1].template

    @property
    def changes_ids(self) -> bool:
        """Whether text that one side encodes can reach the model as other ids from the other.

        A token whose flags alone changed has been probed, so its effect, if any, is among the probes.
        """
        moves_tokens = any(change.kind != "flags" for change in (*self.vocabulary, *self.added_tokens))
        return bool(self.probes.changed) or moves_tokens or self.changes_automatic_tokens or self.loses_template

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "tokenizers": [side.to_dict() for side in self.sides],
            "changes_ids": self.changes_ids,
            "vocabulary": list(map(_token_json, self.vocabulary)),
            "added_tokens": list(map(_token_json, self.added_tokens)),
            "settings": [change._asdict() for change in self.settings],
            "templates": [
                {"name": name, "stretches": [stretch._asdict() for stretch in stretches]}
                for name, stretches in self.templates
            ],
            "probes": [
                {"name": name, **{side: {"text": texts[at], "input_ids": ids[at]} for at, side in _SIDES}}
                for name, texts, ids in self.probes.changed
            ],
            "not_compared": self.probes.not_compared,
        }


def diff(before: Lane, after: Lane, access: Access = LOCAL) -> TokenizerDiff:
    access = replace(access, weights="none")
    old, new = LaneTokenizer(before, access), LaneTokenizer(after, access)
    sides = summarize(old), summarize(new)
    is_added = old.engine.added_ids.keys() | new.engine.added_ids.keys()
    added = _changes(_entries(old.engine, is_added), _entries(new.engine, is_added))
    vocabulary = [
        change for change in _changes(_pieces(old.engine), _pieces(new.engine)) if change.text not in is_added
    ]
    inner = old.engine.codec.settings(), new.engine.codec.settings()
    is_one_pipeline = inner[0] == inner[1] and old.engine.algorithm == new.engine.algorithm and not vocabulary
    found = probe(old, new, [change.text for change in added], sweeps=not is_one_pipeline)
    return TokenizerDiff(sides, vocabulary, added, _settings(*sides, inner), _templates(*sides), found)


def _entries(engine: Engine, texts: Iterable[str]) -> set[tuple[str, Numbered]]:
    """An ordinary piece counts too: one that becomes an added token is not new."""

    def flags(token: int) -> tuple[str, ...]:
        return ("added", *flags_of(engine.added[token])) if token in engine.added else ()

    ids = {text: engine.token_id(text) for text in texts}
    return {(text, Numbered(i, flags(i))) for text, i in ids.items() if i is not None and engine.text(i) == text}


def _pieces(engine: Engine) -> set[tuple[str, Numbered]]:
    """By the text that they stand for, since libraries spell it differently. `<0x41>` is still not `A`."""
    spelt = ((token, engine.piece(token)) for token in range(engine.codec.size))
    return {(piece if BYTE_PIECE.fullmatch(piece) else engine.text(i), Numbered(i)) for i, piece in spelt if piece}


def _changes(old: set[tuple[str, Numbered]], new: set[tuple[str, Numbered]]) -> list[TokenChange]:
    before, after = dict(old - new), dict(new - old)
    changes = [TokenChange(text, before.get(text), after.get(text)) for text in before.keys() | after.keys()]
    changes = [change for change in changes if not _is_filler(change)]
    return sorted(changes, key=lambda change: (change.after or change.before or Numbered(0), change.text))


def _is_filler(change: TokenChange) -> bool:
    """A GGUF has a piece for each embedding row, so its converter makes some up."""
    entry = change.before or change.after
    return change.kind in ("new", "removed") and entry is not None and change.text == f"[PAD{entry.id}]"


def _settings(old: Overview, new: Overview, inner: tuple[Mapping[str, str], Mapping[str, str]]) -> list[SettingChange]:
    before, after = old.facts, new.facts
    # Two formats or libraries describe one pipeline in different terms, and a term that one lacks is no change.
    if old.engine.config and new.engine.config:
        before, after = before | _configured(old.engine), after | _configured(new.engine)
    for name in (name for name in inner[0] if name in inner[1]):
        before[name], after[name] = (quote(side[name], 2000) for side in inner)
    return [
        SettingChange(name, before.get(name, "not set"), after.get(name, "not set"))
        for name in before | after
        if before.get(name) != after.get(name)
    ]


def _configured(engine: Engine) -> dict[str, str]:
    return {
        key: quote(json.dumps(value, ensure_ascii=False), 2000)
        for key, value in engine.config.items()
        if isinstance(value, bool | int | float | str) and not _NO_SETTING.fullmatch(key)
    }


def _templates(old: Overview, new: Overview) -> list[TemplateChange]:
    def named(side: Overview) -> Mapping[str, str]:
        return {**side.engine.templates, "default": side.template or ""}

    before, after = named(old), named(new)
    pairs = {name: (before.get(name, ""), after.get(name, "")) for name in {**before, **after}}
    return [TemplateChange(name, _stretches(*pair)) for name, pair in pairs.items() if pair[0] != pair[1]]


def _stretches(before: str, after: str) -> list[Stretch]:
    """By words, and by single characters between them, so that one space stands out."""
    old, new = _WORD_OR_CHARACTER.findall(before), _WORD_OR_CHARACTER.findall(after)
    # Two unrelated templates share only punctuation, which would read as noise.
    if len(before + after) > _LONGEST_TEMPLATE_TO_ALIGN or Indel.normalized_similarity(old, new) < 0.5:
        return [stretch for stretch in (Stretch("removed", before), Stretch("inserted", after)) if stretch.text]
    return [
        Stretch("inserted", "".join(new[block.dest_start : block.dest_end]))
        if block.tag == "insert"
        else Stretch("same" if block.tag == "equal" else "removed", "".join(old[block.src_start : block.src_end]))
        for block in Indel.opcodes(old, new)
    ]


def _token_json(change: TokenChange) -> dict[str, Any]:
    sides = {"before": change.before, "after": change.after}
    return {
        "text": change.text.encode(errors="surrogateescape").decode(errors="backslashreplace"),
        "change": change.kind,
        **{side: entry and {"id": entry.id, "flags": list(entry.flags)} for side, entry in sides.items()},
    }
