"""Finds a model's two tables of token rows, and measures each once."""

import json
import re
from array import array
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from contextlib import suppress

from inspector.core.access import MB, Access
from inspector.core.engine import MOST_IDS, Engine
from inspector.core.weights import Role, Table
from inspector.engines import stored
from inspector.engines.weights.tensors import ITEM_BYTES, ModelFolder, Tensor, UnreadWeights, tensors

MODULES: Mapping[Role, str] = {
    "input": r"embed_tokens|wte|word_embeddings|embed_in|tok_embeddings|tokens_embed|shared|embeddings?|embed",
    "output": r"lm_head|unembed|embed_out|output_layer|proj_out|"
    r"(lm_head|predictions)\.decoder|vocab_projector|^output|^head",
}
_TABLE = {role: re.compile(rf"(^|\.)({modules})\.weight$") for role, modules in MODULES.items()}
_EITHER = re.compile("|".join(pattern.pattern for pattern in _TABLE.values()))
_NOT_TEXT = re.compile(r"vision|visual|audio|image|speech|codec|mtp|\.(layers?|h|blocks?)\.\d")
# About two seconds' work, the first time.
_SMALL_BYTES = 1000 * MB
_WIDEST = 100_000


def model_tensors(place: ModelFolder, size: int) -> dict[Role, Tensor]:
    """Without an output table of its own, a model uses the input's. `size` is the tokenizer's."""
    found = tensors(place, _EITHER)
    inputs, outputs = (closest((one for one in found if _TABLE[role].search(one.name)), size) for role in MODULES)
    if inputs is None:
        raise UnreadWeights(f"no tensor of {place.name} has the name of a table of token embeddings")
    # A classifier's head can have an output table's name.
    return {"input": inputs, "output": outputs if outputs and 2 * outputs.shape[0] > inputs.shape[0] else inputs}


def closest(candidates: Iterable[Tensor], size: int) -> Tensor | None:
    of_text = (tensor for tensor in candidates if not _NOT_TEXT.search(tensor.name))
    return min(of_text, key=lambda tensor: abs(tensor.shape[0] - size), default=None)


def read_tables(by_role: Mapping[Role, Tensor], engine: Engine, access: Access) -> tuple[Table, ...]:
    markers, size = sorted(engine.marker_ids), engine.codec.size
    paths = {
        tensor: stored.entry(tensor.place.version(tensor.file), tensor.name, markers, size)
        for tensor in by_role.values()
    }
    if access.weights == "small" and sum(one.size for one, path in paths.items() if not path.exists()) > _SMALL_BYTES:
        raise UnreadWeights("the embeddings are large; `inspector check` reads them once, for later commands too")

    def table(tensor: Tensor) -> Table:
        roles = tuple(role for role, chosen in by_role.items() if chosen == tensor)
        with suppress(OSError, ValueError, KeyError, TypeError):
            return _restored(tensor, roles, paths[tensor].read_bytes())
        stored.store(paths[tensor], content := _measured(tensor, markers, size))
        return _restored(tensor, roles, content)

    return tuple(map(table, paths))


def _measured(tensor: Tensor, markers: list[int], size: int) -> bytes:
    if tensor.dtype not in ITEM_BYTES:
        raise UnreadWeights(f"{tensor.name} is quantised ({tensor.dtype})")
    if tensor.shape[0] > MOST_IDS or tensor.shape[1] > _WIDEST:
        raise UnreadWeights(f"{tensor.name} is larger than any table of token embeddings")
    from inspector.engines.weights.untrained import measured

    norms, untrained = measured(tensor, markers, size)
    return json.dumps({"norms": b64encode(norms.astype("f").tobytes()).decode(), "untrained": untrained}).encode()


def _restored(tensor: Tensor, roles: tuple[Role, ...], content: bytes) -> Table:
    found = json.loads(content)
    untrained = {int(token): cause for token, cause in found["untrained"].items()}
    name = f"{tensor.name} in {tensor.place.name}"
    return Table(name, roles, tensor.shape[1], array("f", b64decode(found["norms"])), untrained)
