"""What a PEFT adapter holds of the two tables: whole copies, single rows, a low-rank change, or nothing."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from inspector.core.weights import Role
from inspector.engines.weights.tables import MODULES, closest
from inspector.engines.weights.tensors import ModelFolder, Tensor, tensors

CONFIG = "adapter_config.json"
_WITHIN = {role: re.compile(rf"(?:^|\.)(?P<module>{modules})\.(?P<part>.+)") for role, modules in MODULES.items()}
# A trained copy comes before the frozen table, which may be saved beside it.
_WHOLE = ("modules_to_save.weight", "weight", "base_layer.weight", "token_adapter.base_layer.weight")


class Saved(NamedTuple):
    whole: Tensor | None
    rows: frozenset[int]
    """The tokens of `trainable_token_indices`."""
    has_low_rank_change: bool


def unties(config: Mapping[str, Any]) -> bool:
    """PEFT trains a copy of the embeddings, and a tied output layer goes on using the frozen original."""
    is_copied = any(_WITHIN["input"].search(f"{module}.x") for module in config.get("modules_to_save") or ())
    return is_copied and not config.get("ensure_weight_tying")


def saved_tables(place: ModelFolder, config: Mapping[str, Any], size: int) -> dict[Role, Saved]:
    found = tensors(place, re.compile("|".join(MODULES.values())), of_adapter=True)

    def saved(role: Role) -> Saved:
        parts = [(match["part"], tensor) for tensor in found if (match := _WITHIN[role].search(tensor.name))]
        wholes = (closest((tensor for part, tensor in parts if part == name), size) for name in _WHOLE)
        indices = config.get("trainable_token_indices") or config.get("token_indices") or []
        if isinstance(indices, Mapping):
            indices = [
                token for module, listed in indices.items() if _WITHIN[role].search(f"{module}.x") for token in listed
            ]
        has_rows = any(part.endswith("trainable_tokens_delta") for part, _ in parts)
        has_change = any(part.startswith("lora_") and size <= max(tensor.shape) for part, tensor in parts)
        return Saved(next(filter(None, wholes), None), frozenset(map(int, indices) if has_rows else ()), has_change)

    return {role: saved(role) for role in MODULES}
