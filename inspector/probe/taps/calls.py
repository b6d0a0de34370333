"""Reads a torch module's call: its arguments, its layout of documents, and who made it."""

from __future__ import annotations

import functools
import inspect
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from inspector.probe.libraries import computed_in, is_sharded, is_table, loaded_class, torch
from inspector.probe.records import CHOICES
from inspector.probe.taps.lines import user_line


class Call:
    """A call of a torch module that is under way."""

    __slots__ = ("args", "holds_pass", "kwargs", "module")

    def __init__(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.module, self.args, self.kwargs, self.holds_pass = module, args, kwargs, False

    @property
    def named(self) -> dict[str, Any]:
        kind: Any = type(self.module)
        named = {**dict(zip(_positional_names(kind), self.args)), **self.kwargs}
        if self.args and "input_ids" not in named and is_table(self.args[0]):
            named["input_ids"] = self.args[0]
        return named

    def with_argument(self, old: Any, new: Any) -> tuple[list[Any], dict[str, Any]]:
        kwargs = {name: new if value is old else value for name, value in self.kwargs.items()}
        return [new if value is old else value for value in self.args], kwargs


@functools.cache
def _positional_names(kind: Any) -> list[str]:
    with suppress(TypeError, ValueError, AttributeError):
        parameters = [*inspect.signature(kind.forward).parameters.values()][1:]
        return [parameter.name for parameter in parameters if parameter.kind == parameter.POSITIONAL_OR_KEYWORD]
    return []


@contextmanager
def direct_calls_routed(calls: list[Call]) -> Iterator[None]:
    """Sentence-transformers and some wrappers call their model's `forward`, which goes past every tap."""
    base, outer = loaded_class("transformers.modeling_utils", "PreTrainedModel"), calls[-1].module

    def routed(model: Any, forward: Any, /, *args: Any, **kwargs: Any) -> Any:
        return (forward if calls and calls[-1].module is model else model)(*args, **kwargs)

    # DataParallel copies its `module` during the call, and a hook must not run where it would not have.
    parts = () if isinstance(outer, base) else (it for name, it in outer._modules.items() if name != "module")
    models = [it for it in parts if isinstance(it, base) and it.base_model is it and "forward" not in vars(it)]
    models = [it for it in models if not (it._forward_hooks or it._forward_pre_hooks)]
    for model in models:
        vars(model)["forward"] = functools.wraps(model.forward)(functools.partial(routed, model, model.forward))
    try:
        yield
    finally:
        for model in models:
            vars(model).pop("forward", None)


def nearest_argument(calls: list[Call], name: str, shape: Any) -> Any:
    """The tensor of this name and shape that the innermost call was given."""
    values = (call.named.get(name) for call in reversed(calls))
    return next((value for value in values if isinstance(value, torch.Tensor) and value.shape == shape), None)


def per_row_targets(named: Mapping[str, Any], ids: Any) -> dict[str, list[int]]:
    """Of a call's arguments or a loader's batch. `ids` has a third axis where a question has several choices."""
    found = {CHOICES: [ids.shape[1]]} if ids.dim() == 3 else {}
    for name in ("start_positions", "end_positions", "label", "labels"):
        value = named.get(name)
        if isinstance(value, torch.Tensor) and value.numel() == len(ids) and not value.is_floating_point():
            found["labels" if name == "label" else name] = value.long().flatten().tolist()
    return found


def hidden_states(module: Any, output: Any) -> Any:
    if isinstance(output, tuple) and output and hasattr(module, "get_input_embeddings"):
        return output[0]
    return output.get("last_hidden_state") if isinstance(output, Mapping) else None


def batch_layout(calls: list[Any], shape: Any) -> dict[str, Any]:
    """The attention mask, the positions, and where each document after a row's first one starts."""
    rows, width = shape
    named = calls[-1].named
    mask, positions = nearest_argument(calls, "attention_mask", shape), nearest_argument(calls, "position_ids", shape)
    starts = torch.zeros(shape, dtype=torch.bool)
    square = named.get("attention_mask")
    if mask is None and isinstance(square, torch.Tensor):
        if square.dim() == 4 and square.shape[-2:] == (width, width):
            sees = (square[:, 0] == 0 if square.is_floating_point() else square[:, 0] != 0).cpu().expand(rows, -1, -1)
            mask = sees.diagonal(dim1=1, dim2=2)
            starts[:, 1:] = ~sees.diagonal(-1, dim1=1, dim2=2)
        elif square.dim() == 2 and square.shape[1] > width:  # It also covers virtual tokens.
            mask = square[:, -width:]
    mask = None if mask is None else mask.long().cpu()
    if mask is not None:
        starts[:, 1:] |= mask[:, 1:] != mask[:, :-1]
    if positions is None and getattr(named.get("position_ids"), "shape", None) == (4, rows, width):
        positions = named["position_ids"][0]  # The other three are an image's time, height and width.
    if positions is not None:
        positions = positions.long().cpu()
        starts[:, 1:] |= positions[:, 1:] <= positions[:, :-1]
    if rows == 1:
        lengths, bounds = named.get("packed_seq_lengths"), named.get("cu_seq_lens_q")
        if (bounds := bounds if lengths is None else lengths.cumsum(0)) is not None:
            starts[0, bounds[bounds < width].long().cpu()] = True
    attended = torch.ones(shape, dtype=torch.bool) if mask is None else mask != 0
    # Padding without a mask restarts at each token, and is no document.
    goes_on = torch.nn.functional.pad(~starts[:, 1:], (0, 1))
    starts &= attended & (attended.cumsum(1) > 1) & goes_on
    return {
        "attention_mask": None if mask is None else attended.long().tolist(),
        "position_ids": None if positions is None else positions.tolist(),
        "document_starts": [row.nonzero()[:, 0].tolist() for row in starts],
    }


def documents_attend(call: Call, hidden: Any, starts: list[list[int]], vocabulary: int) -> bool | None:
    """Changes a row's first document, and sees whether the second one's hidden states change.

    The model stays in training mode, because its mode decides whether it keeps a cache, and so which mask it builds.
    """
    named = call.named
    if named.get("past_key_values") is not None or is_sharded(call.module):
        return None
    row = next(at for at, found in enumerate(starts) if found)
    start = starts[row][0]
    given = named["input_ids"] if is_table(named.get("input_ids")) else named["inputs_embeds"]
    changed = given.detach().clone()
    changed[row, :start] = -changed[row, :start] if given.is_floating_point() else (given[row, :start] + 1) % vocabulary

    def second_document(inputs: Any) -> Any:
        args, kwargs = call.with_argument(given, inputs)
        with torch.random.fork_rng([hidden.device] * hidden.is_cuda):
            return hidden_states(call.module, call.module(*args, **kwargs))[row, start : start + 2].float()

    with torch.no_grad(), warnings.catch_warnings(), ExitStack() as undo:
        warnings.simplefilter("ignore")
        for part in call.module.modules():
            if isinstance(part, torch.nn.Dropout):
                undo.callback(setattr, part, "training", part.training)
                part.training = False
        after = second_document(changed)
        if torch.equal(after, hidden[row, start : start + 2].float()):
            return False
        before = second_document(given.detach().clone())
    change = float((after - before).norm() / before.norm())
    # Experts get other batches when a token changes, and so round differently. That shows only in half precision.
    has_experts = any("expert" in name for name, _ in call.module.named_modules())
    is_exact = computed_in(hidden) == {torch.float32} and not (hidden.is_cuda and torch.backends.cuda.matmul.allow_tf32)
    return False if change < 1e-5 else True if change > (1e-4 if is_exact else 0.03 if has_experts else 1e-3) else None


def find_callers() -> dict[str, Any]:
    """The trainer object, and the packages whose code is running, outermost first."""
    frames = [frame for frame, _ in traceback.walk_stack(inspect.currentframe())][::-1]
    owners = (frame.f_locals.get("self") for frame in frames if frame.f_code.co_varnames[:1] == ("self",))
    trainer = next((it for it in owners if any(kind.__name__.endswith("Trainer") for kind in type(it).__mro__)), None)
    modules = [str(frame.f_globals.get("__name__")) for frame in frames]
    modules += [kind.__module__ for kind in type(trainer).__mro__]
    packages = [*dict.fromkeys(module.partition(".")[0] for module in modules)]
    return {"trainer": trainer, "packages": packages, "where": user_line()}
