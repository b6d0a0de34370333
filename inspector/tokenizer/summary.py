"""What a loaded tokenizer is, in the words that the terminal, the page and a diff all use."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from inspector.core.case import AddedToken
from inspector.core.markers import family
from inspector.core.printable import listing, quote
from inspector.engines import Engine
from inspector.rules.document import named
from inspector.templates.lane_tokenizer import LaneTokenizer

_FLAGS = ("special", "normalized", "lstrip", "rstrip", "single_word")


@dataclass(frozen=True)
class Overview:
    name: str
    engine: Engine
    template: str | None
    """The one that the lane uses."""

    @property
    def template_family(self) -> str | None:
        return family(self.template) if self.template else None

    @property
    def facts(self) -> dict[str, str]:
        """By label. Tokens are quoted as in a finding's message."""
        engine, wrapping = self.engine, self.engine.wrapping
        sides = {"before": wrapping.prefix, "after": wrapping.suffix}
        automatic = [f"{self._spelt(ids)} {side} the text" for side, ids in sides.items() if ids]
        special = {name: engine.special_id(name) for name in sorted(engine.special)}
        return {
            "Read by": engine.library + (f", from {engine.file_name}" if engine.file_name else ""),
            "Algorithm": engine.algorithm,
            "Size": f"{engine.codec.size:,} ids, {len(engine.added):,} of them added tokens",
            "Embedding rows": f"{engine.embedding_rows:,}" if engine.embedding_rows else "not declared",
            **({"New tokens": self._spelt(sorted(engine.new_ids))} if engine.new_ids else {}),
            **{name: named(engine, token) for name, token in special.items() if token is not None},
            "Automatic tokens": "; ".join(automatic) or "none",
            "Stop ids": self._spelt(engine.stop_ids) if engine.stop_ids else "not declared",
            "Template family": self._template_fact(),
        }

    def to_dict(self) -> dict[str, Any]:
        engine = self.engine
        return {
            "name": self.name,
            "engine": engine.description,
            "approximations": list(engine.approximations),
            "size": engine.codec.size,
            "embedding_rows": engine.embedding_rows,
            "new_ids": sorted(engine.new_ids),
            "max_positions": engine.max_positions,
            "special_tokens": {
                name: {"content": text, "id": engine.token_id(text)} for name, text in engine.special.items()
            },
            "added_tokens": [{"id": token, **flags.model_dump()} for token, flags in sorted(engine.added.items())],
            "automatic_tokens": {"before": list(engine.wrapping.prefix), "after": list(engine.wrapping.suffix)},
            "stop_ids": None if engine.stop_ids is None else list(engine.stop_ids),
            "template": self.template,
            "template_family": self.template_family,
        }

    def _spelt(self, ids: Iterable[int]) -> str:
        return listing([named(self.engine, token) for token in ids])

    def _template_fact(self) -> str:
        others = [quote(name) for name in self.engine.templates if name != "default"]
        kind = "no template" if self.template is None else self.template_family or "none that is known"
        return f"{kind}; further templates: {listing(others)}" if others else kind


def summarize(tokenizer: LaneTokenizer) -> Overview:
    lane = tokenizer.lane
    return Overview(
        lane.name or (tokenizer.source.name if tokenizer.source else lane.tokenizer),
        tokenizer.engine,
        tokenizer.template(),
    )


def flags_of(token: AddedToken) -> list[str]:
    """The flags that are on. Left unsaid, `normalized` is on for all but special tokens, as in `tokenizers`."""
    stated = token.model_dump() | ({"normalized": not token.special} if token.normalized is None else {})
    return [flag for flag in _FLAGS if stated[flag]]
