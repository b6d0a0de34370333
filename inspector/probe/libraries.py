"""Looks at the training code's libraries, without importing any."""

from __future__ import annotations

import gc
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing import TypeGuard


class _Torch:
    def __getattr__(self, name: str) -> Any:
        return getattr(sys.modules.get("torch"), name)


torch: Any = _Torch()
"""The module, once the training code has imported it."""


def computed_in(states: Any) -> set[Any]:
    """The types of number that went into them: their own, and autocast's."""
    device = states.device.type
    if hasattr(torch, "get_autocast_dtype"):
        cast = (
            torch.get_autocast_dtype(device)
            if device in ("cpu", "cuda") and torch.is_autocast_enabled(device)
            else None
        )
    else:  # Before torch 2.4.
        cast = torch.get_autocast_gpu_dtype() if states.is_cuda and torch.is_autocast_enabled() else None
    return {states.dtype, cast or states.dtype}


def is_table(value: Any) -> TypeGuard[Any]:
    """Of ids: one row of whole numbers for each sequence."""
    return isinstance(value, torch.Tensor) and value.dim() == 2 and value.dtype in (torch.int64, torch.int32)


def is_states(value: Any) -> TypeGuard[Any]:
    """One vector for each position of each sequence."""
    return isinstance(value, torch.Tensor) and value.dim() == 3 and value.is_floating_point()


def model_part(model: Any, getter: str) -> Any:
    """Such as `get_output_embeddings`, which a model may lack or refuse."""
    with suppress(AttributeError, NotImplementedError):
        return getattr(model, getter)()
    return None


def table_rows(table: Any) -> int:
    """A sharded weight has no shape of its own, and an adapter's wrapper no size."""
    if is_whole(weight := getattr(table, "weight", None)):
        return len(weight)
    sizes = (getattr(part, name, None) for part in table.modules() for name in ("num_embeddings", "out_features"))
    return next(filter(None, sizes), sys.maxsize)


def is_whole(weight: Any) -> TypeGuard[Any]:
    is_plain = type(weight) in (torch.Tensor, torch.nn.Parameter)
    return is_plain and weight.dim() == 2 and weight.is_floating_point() and not weight.is_meta


def is_sharded(model: Any) -> bool:
    """By DeepSpeed's stage 3, FSDP or tensor parallelism: each call then needs all ranks."""
    return any(
        hasattr(weight, "ds_id") or hasattr(weight, "device_mesh") or hasattr(weight, "_fsdp_flattened")
        for weight in model.parameters()
    ) or any(type(part).__name__.startswith(("FSDP", "FullySharded")) for part in model.modules())


def alive(kind: Any) -> list[Any]:
    # isinstance would wake lazy objects, which ask for their class by an attribute.
    return [thing for thing in gc.get_objects() if issubclass(type(thing), kind)]


def loaded_class(module: str, name: str) -> Any:
    """For isinstance, without importing anything: nothing is an instance of a class that is not loaded."""
    return getattr(sys.modules.get(module), name, ())
