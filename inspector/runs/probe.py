"""The Tokenization Inspector's probe: it measures what a training run trains, and writes a saved run.

Keep this file as `inspector_probe.py` beside your code. In a notebook:

    import inspector_probe
    with inspector_probe.measure("run.json"): trainer.train()

Around a script, in place of `python train.py ARGS`:

    python inspector_probe.py [--no-weights] [--steps N] [--save run.json] train.py ARGS

Then open `run.json` with `inspector show`, or on the inspector's page. It holds the measured batches and the tokenizer.
The probe stops the run before any weight changes. Whatever the code does before its first step still happens.

It needs Python 3.9 and nothing that the training code does not have. That is why it is one file.
"""

# ruff: noqa: B905 (zip has no `strict` in Python 3.9)
from __future__ import annotations

import argparse
import atexit
import base64
import copy
import functools
import gc
import importlib
import inspect
import json
import os
import random
import re
import runpy
import sys
import tempfile
import threading
import time
import traceback
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from typing import TypeGuard

FORMAT, VERSION = "inspector-run", 1
NO_GRADIENT, NO_SINGLE_TARGET = -100, -1
FOLDER_VARIABLE = "INSPECTOR_PROBE"
"""Names the folder through which `inspector run` and the probe talk."""
MASK_NAMES = ("labels", "shift_labels", "loss_mask", "completion_mask", "assistant_masks", "response_mask")

_SPARE_STEPS = 2
"""How many steps with nothing to measure are passed over."""
_TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "COMET_START_ONLINE": "0",
    "COMET_MODE": "DISABLED",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "DISABLE_MLFLOW_INTEGRATION": "TRUE",
}

torch: Any = None
"""The module, once the training code has imported it."""


# ---- Patching ----


class Patches:
    """Changes to libraries, each made just after the library is imported. All can be undone."""

    def __init__(self) -> None:
        self.undo = ExitStack()
        self.is_active = True
        self._waiting: dict[str, list[Callable[[Any], object]]] = {}
        sys.meta_path.insert(0, self)
        self.undo.callback(sys.meta_path.remove, self)
        self.undo.callback(setattr, self, "is_active", False)

    def after_import(self, name: str, patch: Callable[[Any], object]) -> None:
        if sys.modules.get(name) is not None:
            patch(sys.modules[name])
        else:
            self._waiting.setdefault(name, []).append(patch)

    def wrap(self, target: str, around: Callable[..., Any]) -> None:
        """Calls `around(original, ...)` in place of `module:Class.function`, if this release has it."""
        module, _, path = target.partition(":")
        *owners, name = path.split(".")

        def patch(owner: Any) -> None:
            for step in owners:
                owner = getattr(owner, step, None)
            if (before := inspect.getattr_static(owner, name, None)) is None:
                return
            original = before.__func__ if isinstance(before, classmethod) else before

            @functools.wraps(original)
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                # Code that imported the wrapper by name keeps it after the patches are undone.
                return around(original, *args, **kwargs) if self.is_active else original(*args, **kwargs)

            if name in vars(owner):
                self.undo.callback(setattr, owner, name, before)
            else:
                self.undo.callback(delattr, owner, name)
            setattr(owner, name, classmethod(wrapper) if isinstance(before, classmethod) else wrapper)

        self.after_import(module, patch)

    def skip(self, *targets: str) -> None:
        for target in targets:
            self.wrap(target, lambda *_, **__: None)

    def set_variables(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            if name in os.environ:
                self.undo.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                self.undo.callback(os.environ.pop, name, None)
            os.environ[name] = value

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Libraries also call this to ask whether a package exists, so nothing happens until the module runs."""
        if name not in self._waiting:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _PatchingLoader(spec.loader, self._patch)
        return spec

    def _patch(self, name: str) -> None:
        for patch in self._waiting.pop(name, []) if self.is_active else []:
            patch(sys.modules[name])


class _PatchingLoader:
    def __init__(self, loader: Any, patch: Callable[[str], None]) -> None:
        self._loader, self._patch = loader, patch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._patch(module.__spec__.name)


# ---- Reading a module's call ----


class Call:
    """A call of a torch module that is under way."""

    __slots__ = ("args", "holds_pass", "kwargs", "module")

    def __init__(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.module, self.args, self.kwargs, self.holds_pass = module, args, kwargs, False

    @property
    def named(self) -> dict[str, Any]:
        kind: Any = type(self.module)
        named = {**dict(zip(_positional_names(kind), self.args)), **self.kwargs}
        if self.args and "input_ids" not in named and _is_table(self.args[0]):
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


def _is_table(value: Any) -> TypeGuard[Any]:
    """Of ids: one row of whole numbers for each sequence."""
    return isinstance(value, torch.Tensor) and value.dim() == 2 and value.dtype in (torch.int64, torch.int32)


def _is_states(value: Any) -> TypeGuard[Any]:
    """One vector for each position of each sequence."""
    return isinstance(value, torch.Tensor) and value.dim() == 3 and value.is_floating_point()


def _nearest(calls: list[Call], name: str, shape: Any) -> Any:
    """The tensor of this name and shape that the innermost call was given."""
    values = (call.named.get(name) for call in reversed(calls))
    return next((value for value in values if isinstance(value, torch.Tensor) and value.shape == shape), None)


def _hidden_states(module: Any, output: Any) -> Any:
    if isinstance(output, tuple) and output and hasattr(module, "get_input_embeddings"):
        return output[0]
    return output.get("last_hidden_state") if isinstance(output, Mapping) else None


def _part(model: Any, getter: str) -> Any:
    """Such as `get_output_embeddings`, which a model may lack or refuse."""
    with suppress(AttributeError, NotImplementedError):
        return getattr(model, getter)()
    return None


def _row_count(table: Any) -> int:
    """A sharded weight has no shape of its own, and an adapter's wrapper no size."""
    if _is_whole(weight := getattr(table, "weight", None)):
        return len(weight)
    sizes = (getattr(part, name, None) for part in table.modules() for name in ("num_embeddings", "out_features"))
    return next(filter(None, sizes), sys.maxsize)


def _is_whole(weight: Any) -> TypeGuard[Any]:
    is_plain = type(weight) in (torch.Tensor, torch.nn.Parameter)
    return is_plain and weight.dim() == 2 and weight.is_floating_point() and not weight.is_meta


def _is_sharded(model: Any) -> bool:
    """By DeepSpeed's stage 3, FSDP or tensor parallelism: each call then needs all ranks."""
    return any(
        hasattr(weight, "ds_id") or hasattr(weight, "device_mesh") or hasattr(weight, "_fsdp_flattened")
        for weight in model.parameters()
    ) or any(type(part).__name__.startswith(("FSDP", "FullySharded")) for part in model.modules())


def _alive(kind: Any) -> list[Any]:
    # isinstance would wake lazy objects, which ask for their class by an attribute.
    return [thing for thing in gc.get_objects() if issubclass(type(thing), kind)]


def _class(module: str, name: str) -> Any:
    """For isinstance, without importing anything: nothing is an instance of a class that is not loaded."""
    return getattr(sys.modules.get(module), name, ())


# ---- Measuring one forward pass ----


class Pass:
    """One batch's way through the model, and the gradient that came back."""

    def __init__(self, calls: list[Call], ids: Any, table: Any) -> None:
        self.root, self.backbone, self.table = calls[0].module, calls[-1].module, table
        self.ids, self.rows = ids.detach().cpu().clone(), _row_count(table)
        self.record: dict[str, Any] = {"input_ids": self.ids.tolist(), **_layout(calls, ids.shape)}
        self.masks = {name: _nearest(calls, name, ids.shape) for name in MASK_NAMES}
        self.masks = {name: mask.long().tolist() for name, mask in self.masks.items() if mask is not None}
        self.callers = _callers()
        self.model: Any = None
        self.reached: Any = None
        """Where gradient arrived at the last hidden state."""
        self.is_finite = True
        self.called_head = self.head_was_reached = False
        self.pulls: Pulls | None = None
        self.sums: Any = None
        """Of each row's hidden gradient."""

    def watch(self, hidden: Any) -> None:
        """Virtual tokens of prompt tuning stand before the ids. The last of them predicts the first id."""
        self._shape, states = hidden.shape[:2], hidden.detach()[:, -self.ids.shape[1] :]
        kinds = {hidden.dtype, *[torch.get_autocast_gpu_dtype()] * (hidden.is_cuda and torch.is_autocast_enabled())}
        # Cut cross-entropy leaves out small gradients on purpose.
        self.record["may_underflow"] = torch.float16 in kinds or "cut_cross_entropy" in sys.modules
        hidden.register_hook(lambda gradient: self._at_hidden(states, gradient))

    def watch_logits(self, logits: Any) -> None:
        """Of nested output layers the outermost comes last, and counts."""
        self.called_head = True
        self._logits = mark = object()
        is_aligned = logits.shape[:-1] == self._shape

        def arrived(gradient: Any) -> None:
            self.head_was_reached = True
            if is_aligned and gradient is not None and self._logits is mark:
                self.record["may_underflow"] |= gradient.dtype == torch.float16
                self._add(Pulls.from_logits(gradient.detach()[:, -self.ids.shape[1] :]))

        if logits.requires_grad:
            logits.register_hook(arrived)

    def _at_hidden(self, states: Any, gradient: Any) -> None:
        """The gradient is read at once, because fused kernels write over it."""
        if gradient is None:
            return
        gradient = gradient.detach()[:, -self.ids.shape[1] :]
        reached = gradient.ne(0).any(-1).cpu()
        self.reached = reached if self.reached is None else self.reached | reached
        self.is_finite &= bool(gradient.isfinite().all())
        self.sums = gradient.sum(1).float().cpu()
        head = _part(self.model, "get_output_embeddings")
        if (self.pulls is None or self.pulls.is_solved) and head is not None:
            self._add(Pulls.from_hidden(states, gradient, head))

    def _add(self, pulls: Pulls) -> None:
        """A loss that is applied in parts sends several gradients."""
        if self.pulls is not None:
            pulls.targets = torch.where(pulls.targets == NO_GRADIENT, self.pulls.targets, pulls.targets)
        self.pulls = pulls

    @property
    def trains_tokens(self) -> bool:
        """A classifier has no output layer, and a reward head on a language model leaves that layer unused."""
        if self.pulls is None:
            return False
        if self.head_was_reached or (self.pulls.targets >= 0).any():
            return True
        return not self.called_head and int(self.reached.sum(1).max()) != 1

    @property
    def says_nothing(self) -> bool:
        """A batch whose own labels are all masked is a finding. Other steps without gradient may be chance."""
        labels = self.masks.get("labels")
        is_masked = labels is not None and all(label == NO_GRADIENT for row in labels for label in row[1:])
        return not self.is_finite or not (self.reached.any() or is_masked)

    def result(self) -> dict[str, Any]:
        record = {**self.record, "masks": self.masks}
        if self.reached is None or not self.is_finite:
            return {**record, "trains": "unknown"}
        if self.pulls is None or not self.trains_tokens:
            return {**record, "trains": "scores"}
        pulls, ids = self.pulls, self.ids
        # Label smoothing pushes away from a rival of the target, which no loss does on purpose.
        is_near = torch.stack([pulls.targets == ids.roll(-step, 1) for step in range(3)]).any(0)
        targets = pulls.targets.masked_fill((pulls.signs < 0) & ~is_near, NO_SINGLE_TARGET)
        record.update(targets=targets.tolist(), directions=pulls.signs.sum(1).sign().tolist(), is_exact=pulls.is_exact)
        return {**record, "trains": "tokens", "is_sampled": pulls.is_solved}


def _are_ranked(passes: list[Pass]) -> bool:
    """A ranking loss pushes the scores of the first half of the rows up by as much as those of the second half down."""
    if any(seen.reached is None or seen.trains_tokens or seen.backbone is not passes[0].backbone for seen in passes):
        return False
    sums = torch.cat([seen.sums for seen in passes])
    first, second = sums[: len(sums) // 2], sums[len(sums) // 2 :]
    # A value head on a language model has dropout before it.
    tolerance = 0.7 if passes[0].called_head else 0.02
    return first.shape == second.shape and bool(((first + second).norm(dim=1) < tolerance * first.norm(dim=1)).all())


class Pulls:
    """For each position, the id that the loss pulls its prediction towards, or pushes it away from."""

    _CHUNK = 2**22
    """Numbers that are worked on at once."""
    _MOST_SOLVED, _FEWEST_SOLVED, _SOLVING_PRODUCTS = 256, 32, 2e9

    def __init__(self, reached: Any, is_solved: bool) -> None:
        self.targets = torch.where(reached.cpu(), NO_SINGLE_TARGET, NO_GRADIENT)
        self.signs = torch.zeros_like(self.targets)
        self.is_solved = is_solved
        self.is_exact = True
        """False under label smoothing or distillation, where a target is only the likeliest one."""

    @classmethod
    def from_logits(cls, gradient: Any) -> Pulls:
        """Cross-entropy's gradient is `p - onehot`, times a weight: the target has half of it, with the odd sign."""
        parts = [part for row in gradient for part in row.split(max(1, cls._CHUNK // row.shape[-1]))]
        columns = zip(*((*part.max(-1), *part.min(-1), part.abs().sum(-1, dtype=torch.float32)) for part in parts))
        high, highest, low, lowest, total = (torch.cat(column).view(gradient.shape[:2]).cpu() for column in columns)
        pulls = cls(total != 0, is_solved=False)
        high, low = high.float(), -low.float()
        top, is_pulled = torch.maximum(high, low), low >= high
        share = top / total
        # Rounding spoils the small gradient of a token that is predicted well.
        is_large = top > top.nan_to_num(0, 0, 0).max() / 1000
        # Where the model hesitates between two tokens, a pull to one looks like a push from the other.
        is_clear = is_large & (share > 0.4) & (share < 0.6) & (torch.minimum(high, low) < 0.9 * top)
        pulls.targets = torch.where(is_clear, torch.where(is_pulled, lowest, highest), pulls.targets)
        pulls.signs = torch.where(is_pulled, 1, -1) * is_clear
        pulls.is_exact = bool(is_large.any()) and float((share[is_large] - 0.5).abs().median()) < 0.01
        pulls._settle_last(lowest[:, -1])
        return pulls

    @classmethod
    def from_hidden(cls, states: Any, gradient: Any, head: Any) -> Pulls:
        """A fused loss makes no logits. The hidden gradient is then parallel to `p @ W - W[target]`.

        That is solved at a sample of positions, since each costs more than the output layer does.
        """
        pulls = cls(gradient.ne(0).any(-1), is_solved=True)
        weight = getattr(head, "weight", None)
        places = (pulls.targets != NO_GRADIENT).nonzero()
        if not len(places) or not _is_whole(weight) or weight.shape[1] != gradient.shape[-1]:
            return pulls
        count = int(min(cls._MOST_SOLVED, max(cls._FEWEST_SOLVED, cls._SOLVING_PRODUCTS / weight.numel())))
        is_sampled = places[:, 1] == gradient.shape[1] - 1
        is_sampled[torch.linspace(0, len(places) - 1, count).long()] = True
        rows, columns = places[is_sampled].T
        with torch.no_grad(), torch.autocast(weight.device.type, enabled=False):
            cosines = cls._cosines(states[rows, columns], gradient[rows, columns], weight, getattr(head, "bias", None))
            (best, second), order = (part.T.cpu() for part in cosines.abs().topk(2))
            signs = cosines.gather(1, order[0][:, None].to(cosines.device))[:, 0].sign().long().cpu()
        is_clear = (best > 0.99) & (second < 0.97)
        pulls.targets[rows, columns] = torch.where(is_clear, order[0], NO_SINGLE_TARGET)
        pulls.signs[rows, columns] = signs * is_clear
        last = torch.full_like(pulls.targets[:, -1], NO_SINGLE_TARGET)
        is_last = (columns == gradient.shape[1] - 1) & (best > 0.99)
        last[rows[is_last]] = cosines[is_last].argmax(-1).cpu()
        pulls._settle_last(last)
        return pulls

    @classmethod
    def _cosines(cls, states: Any, gradient: Any, weight: Any, bias: Any) -> Any:
        states, gradient = (part.to(weight.device, torch.float32) for part in (states, gradient))
        # Squares of a tiny gradient would underflow.
        gradient = torch.nn.functional.normalize(gradient / gradient.abs().amax(-1, keepdim=True), dim=-1)
        size = max(1, cls._CHUNK // weight.shape[1])
        blocks = weight.detach().split(size)
        logits = torch.cat([states @ block.float().T for block in blocks], 1)
        chances = (logits if bias is None else logits + bias).softmax(-1).split(size, 1)
        mean: Any = sum(chance @ block.float() for chance, block in zip(chances, blocks))
        along = (gradient * mean).sum(-1, keepdim=True)
        cosines = [(along - gradient @ block.float().T) / torch.cdist(mean, block.float()) for block in blocks]
        # The distance to a token that is predicted with certainty is rounding noise.
        return (joined := torch.cat(cosines, 1).nan_to_num_(0, 0, 0)).masked_fill_(joined.abs() > 1.01, 0)

    def _settle_last(self, pulled: Any) -> None:
        """No id follows the last position to say what it predicts, so the likelier reading is taken."""
        last = self.targets[:, -1]
        self.targets[:, -1] = torch.where((last == NO_SINGLE_TARGET) & (self.signs.sum(1) >= 0), pulled, last)


def _layout(calls: list[Call], shape: Any) -> dict[str, Any]:
    """The attention mask, the positions, and where each document after a row's first one starts."""
    rows, width = shape
    named = calls[-1].named
    mask, positions = _nearest(calls, "attention_mask", shape), _nearest(calls, "position_ids", shape)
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
    if named.get("past_key_values") is not None or _is_sharded(call.module):
        return None
    row = next(at for at, found in enumerate(starts) if found)
    start = starts[row][0]
    given = named["input_ids"] if _is_table(named.get("input_ids")) else named["inputs_embeds"]
    changed = given.detach().clone()
    changed[row, :start] = -changed[row, :start] if given.is_floating_point() else (given[row, :start] + 1) % vocabulary

    def second_document(inputs: Any) -> Any:
        args, kwargs = call.with_argument(given, inputs)
        with torch.random.fork_rng([hidden.device] * hidden.is_cuda):
            return _hidden_states(call.module, call.module(*args, **kwargs))[row, start : start + 2].float()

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
    # Experts get other batches when a token changes, and so round differently.
    has_experts = any("expert" in name for name, _ in call.module.named_modules())
    return False if change < 1e-4 else True if change > (0.03 if has_experts else 1e-3) else None


def _callers() -> dict[str, Any]:
    """The trainer object, and the packages whose code is running, outermost first."""
    frames = [frame for frame, _ in traceback.walk_stack(inspect.currentframe())][::-1]
    owners = (frame.f_locals.get("self") for frame in frames if frame.f_code.co_varnames[:1] == ("self",))
    trainer = next((it for it in owners if any(kind.__name__.endswith("Trainer") for kind in type(it).__mro__)), None)
    modules = [str(frame.f_globals.get("__name__")) for frame in frames]
    modules += [kind.__module__ for kind in type(trainer).__mro__]
    return {"trainer": trainer, "packages": [*dict.fromkeys(module.partition(".")[0] for module in modules)]}


# ---- What the run holds: tables, tokenizer and config ----


def table_facts(table: Any, optimized: set[int] | None, used: Any = None) -> dict[str, Any]:
    """Which rows a step can change: all or none, but for the `exceptions`. `used` ids were sent gradient."""
    trainable = {
        name: weight
        for name, weight in table.named_parameters()
        if weight.requires_grad and not name.endswith("bias") and (optimized is None or id(weight) in optimized)
    }
    if trainable and all("trainable_tokens" in name for name in trainable):
        chosen = [vars(part).get("token_indices", {}) for part in table.modules()]
        return {"trains": False, "exceptions": sorted({int(i) for ids in chosen for v in ids.values() for i in v})}
    exceptions: list[int] = []
    gradient = next(iter(trainable.values())).grad if len(trainable) == 1 else None
    if used is not None and _is_whole(gradient) and not gradient.is_sparse and len(gradient) == _row_count(table):
        used = used.unique()
        is_silent = ~gradient[used.to(gradient.device)].ne(0).any(-1).cpu()
        exceptions = used[is_silent].tolist() if gradient.dtype != torch.float16 else []
    return {"trains": bool(trainable), "exceptions": exceptions}


def tokenizer_files(tokenizer: Any) -> dict[str, Any]:
    """As the object is, with its changes. None of the files is code."""
    if not hasattr(tokenizer, "added_tokens_decoder"):
        return {"tokenizer.json": tokenizer.to_str()}
    files: dict[str, Any] = {}
    if hasattr(tokenizer, "backend_tokenizer"):
        # The truncation and padding of the last call stay in the backend, and are no part of the tokenizer.
        text = tokenizer.backend_tokenizer.to_str()
        files["tokenizer.json"] = re.sub(r'"(truncation|padding)":\{([^{}]|\{[^{}]*\})*\}', r'"\1":null', text, count=2)
    else:
        with tempfile.TemporaryDirectory() as folder:
            tokenizer.save_vocabulary(folder)
            for path in Path(folder).iterdir():
                files[path.name] = {"base64": base64.b64encode(path.read_bytes()).decode()}
    switches = ("add_bos_token", "add_eos_token", "legacy", "split_special_tokens", "do_lower_case")
    config = {name: value for name in switches if isinstance(value := getattr(tokenizer, name, None), bool)}
    flags = ("content", "special", "normalized", "lstrip", "rstrip", "single_word")
    added = {i: {flag: getattr(token, flag) for flag in flags} for i, token in tokenizer.added_tokens_decoder.items()}
    files["tokenizer_config.json"] = json.dumps(
        {
            **config,
            **{name: text for name, text in tokenizer.special_tokens_map.items() if isinstance(text, str)},
            **{name: getattr(tokenizer, name) for name in ("chat_template", "model_max_length", "padding_side")},
            "added_tokens_decoder": added,
        }
    )
    return files


def model_files(model: Any, rows: int) -> dict[str, str]:
    """Of the config's texts, only those that bear on tokens: others may be paths."""
    config = model.config.to_dict() if hasattr(getattr(model, "config", None), "to_dict") else {}
    config = {**config, **(config.get("text_config") or {})}
    pattern = r"token_id$|position|^rope_|^model_type$"
    kept = {name: value for name, value in config.items() if isinstance(value, int) or re.search(pattern, name)}
    files = {"config.json": json.dumps({**kept, "vocab_size": rows}, default=str)}
    if (stop := getattr(getattr(model, "generation_config", None), "eos_token_id", None)) is not None:
        files["generation_config.json"] = json.dumps({"eos_token_id": stop})
    return files


def _published_rows(model: Any) -> int | None:
    with suppress(Exception):  # The model was made in code, or its files are in another cache.
        find = importlib.import_module("transformers.utils").cached_file
        config = json.loads(Path(find(model.name_or_path, "config.json", local_files_only=True)).read_bytes())
        return int({**config, **(config.get("text_config") or {})}["vocab_size"])
    return None


class Tokenizers:
    """Finds the tokenizer that the run uses, and the tokens that its code added."""

    def __init__(self, patches: Patches, given: Any) -> None:
        self._given = given
        self._loaded: list[tuple[Any, Callable[[], int]]] = []
        self._loaded_rows: dict[str, int] = {}
        patches.wrap("transformers.tokenization_utils_base:PreTrainedTokenizerBase.from_pretrained", self._load)
        patches.wrap("transformers.modeling_utils:PreTrainedModel.resize_token_embeddings", self._resize)

    def _load(self, original: Any, kind: Any, *args: Any, **kwargs: Any) -> Any:
        tokenizer = original(kind, *args, **kwargs)
        plain = {name: value for name, value in kwargs.items() if not re.search(r"(?<!auth)_tokens?$", name)}
        size = len(tokenizer)
        self._loaded.append((tokenizer, lambda: size if plain == kwargs else len(original(kind, *args, **plain))))
        return tokenizer

    def _resize(self, original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        self._loaded_rows.setdefault(model.name_or_path, _row_count(model.get_input_embeddings()))
        return original(model, *args, **kwargs)

    def describe(self, seen: Pass, ids: set[int], needs_new_ids: bool) -> dict[str, Any] | None:
        tokenizer, name = self._held(seen), getattr(seen.model, "name_or_path", "")
        is_held = tokenizer is not None
        if not is_held:
            try:
                auto = importlib.import_module("transformers").AutoTokenizer
                tokenizer = auto.from_pretrained(name, trust_remote_code=False)
                tokenizer_files(tokenizer)
            except Exception:  # Each tokenizer class fails in its own way.
                return None
        record = {"is_held": is_held, "files": tokenizer_files(tokenizer)}
        if hasattr(tokenizer, "added_tokens_decoder"):
            record["name"] = _short_name(tokenizer.name_or_path)
            record["new_ids"] = self._new_ids(tokenizer, seen.model) if needs_new_ids else None
            if not hasattr(tokenizer, "backend_tokenizer"):
                # A Python class may number its file's pieces in its own way, which the reader must notice.
                record["pieces"] = {i: str(tokenizer.convert_ids_to_tokens(i)) for i in ids if i < len(tokenizer)}
        return record

    def _held(self, seen: Pass) -> Any:
        base = _class("transformers.tokenization_utils_base", "PreTrainedTokenizerBase")
        trainer = seen.callers["trainer"]
        for holder in (
            self._given,
            getattr(trainer, "processing_class", None),
            getattr(trainer, "data_collator", None),
        ):
            for found in (holder, getattr(holder, "tokenizer", None)):
                if isinstance(found, base):
                    # A processor renders chats by its own template.
                    if template := getattr(holder, "chat_template", None):
                        found = copy.copy(found)
                        vars(found)["chat_template"] = template
                    return found
        candidates = [tokenizer for tokenizer, _ in self._loaded] or _alive(base)
        named = [id(value) for value in vars(sys.modules["__main__"]).values()]

        def fit(tokenizer: Any) -> tuple[bool, bool, bool, int]:
            is_models = tokenizer.name_or_path == getattr(seen.model, "name_or_path", None)
            distance = abs(len(tokenizer) - seen.rows)
            return len(tokenizer) > int(seen.ids.max()), is_models, id(tokenizer) in named, -distance

        if candidates:
            return max(reversed(candidates), key=fit)
        raw = [it for it in vars(sys.modules["__main__"]).values() if isinstance(it, _class("tokenizers", "Tokenizer"))]
        return raw[0] if len(raw) == 1 else None

    def _new_ids(self, tokenizer: Any, model: Any) -> list[int] | None:
        """Added tokens that the tokenizer's files, or the model's weights, did not have."""
        sizes = [size for it, size in self._loaded if vars(it).get("init_kwargs") is tokenizer.init_kwargs]
        try:
            size = (
                sizes[0]() if sizes else len(tokenizer.from_pretrained(tokenizer.name_or_path, local_files_only=True))
            )
        except Exception:  # It was made in code, or its files are in another cache.
            return None
        rows = self._loaded_rows.get(getattr(model, "name_or_path", "")) or _published_rows(model) or size
        return sorted(token for token in tokenizer.added_tokens_decoder if token >= min(size, rows))


def _short_name(source: Any) -> str:
    """A Hub id stays, and a path keeps only its last part."""
    return Path(source).resolve().name if source and Path(source).exists() else str(source or "")


# ---- A stand-in for the weights ----

_WIDTHS = r"(\w+_)?(hidden_size|embed_dim|embedding_size)|d_model|n_embd|n_embed|dim|hidden_dim|word_embed_proj_dim"
_HEADS = r"(\w+_)?(attention|key_value|kv|query)_heads|(num|n)_heads?(_kv)?|multi_query_group_num"
_SMALL = {
    r"(\w+_)?(intermediate_size|ffn_dim|ffn_hidden_size)(_mlp)?|d_ff|dff|n_inner|\w+_lora_rank": 32,
    r"num_(local_)?experts|n_routed_experts|moe_num_experts": 4,
    r"num_experts_per_tok(en)?|experts_per_token|moe_(top)?k|top_k_experts": 2,
    r"n_group|topk_group": 1,
    r"hidden_size_per_layer_input": 2,
    r"mamba_d_state|(ssm_)?state_size|linear_(key|value)_head_dim": 16,
}
_HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "token", "revision", "subfolder")
_MOST_STAND_IN_WEIGHTS = 400_000_000


class StandIn:
    """Builds a narrow model with random weights wherever the code loads one, and lets it run without a GPU.

    All layers stay, because code freezes and adapts layers by their number.
    """

    def __init__(self, patches: Patches) -> None:
        self.dropped: set[str] = set()
        """The settings that were taken out."""
        self.is_building = False
        patches.wrap("transformers.modeling_utils:PreTrainedModel.from_pretrained", self._build)
        patches.wrap("transformers.training_args:TrainingArguments.__post_init__", self._without_gpu)
        patches.wrap("transformers.trainer:Trainer.train", self._from_the_start)
        patches.skip("transformers.utils.quantization_config:BitsAndBytesConfig.post_init")
        patches.wrap("peft.peft_model:load_peft_weights", lambda *_, **__: {})
        loaded = SimpleNamespace(missing_keys=[], unexpected_keys=[])
        patches.wrap("peft.peft_model:set_peft_model_state_dict", lambda *_, **__: loaded)
        patches.after_import("torch", lambda module: self._stay_on_cpu(patches, module))

    def _build(self, _: Any, kind: Any, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        source = pretrained_model_name_or_path
        hub = {name: kwargs[name] for name in _HUB_ARGUMENTS if name in kwargs}
        config = kwargs.pop("config", None)
        self.dropped |= {name for name in ("device_map", "load_in_4bit", "load_in_8bit") if kwargs.get(name)}
        is_quantized = kwargs.pop("quantization_config", None)
        if not hasattr(config, "to_dict"):
            settings = {name: value for name, value in kwargs.items() if "dtype" not in name}
            config = kind.config_class.from_pretrained(config or source, return_unused_kwargs=True, **settings)[0]
        config = copy.deepcopy(config)
        if vars(config).pop("quantization_config", None) or is_quantized:
            self.dropped.add("quantization_config")
        attention = kwargs.get("attn_implementation") or getattr(config, "_attn_implementation_internal", None)
        if attention not in (None, "eager", "sdpa") or kwargs.get("use_flash_attention_2"):
            self.dropped.add("attn_implementation")
            attention = None
        config._name_or_path = str(source)
        own = {name: kwargs[name] for name in inspect.signature(kind.__init__).parameters if name in kwargs}
        # The run's random numbers decide the order of its rows.
        with torch.random.fork_rng([]), ExitStack() as undo:
            self.is_building = True
            undo.callback(setattr, self, "is_building", False)
            model = _narrow_model(lambda narrow: kind(narrow, *args, **own), config, attention)
        if model.can_generate():
            with suppress(OSError):  # The model has no such file.
                model.generation_config = type(model.generation_config).from_pretrained(source, **hub)
        if kwargs.get("output_loading_info"):
            return model, {"missing_keys": [], "unexpected_keys": [], "mismatched_keys": [], "error_msgs": []}
        return model

    def _without_gpu(self, original: Any, settings: Any) -> None:
        off = {"deepspeed": None, "fsdp": "", "fsdp_config": None, "use_vllm": False, "resume_from_checkpoint": None}
        if not importlib.import_module("torch").cuda.is_available():
            settings.use_cpu = True
            off.update(fp16=False, tf32=None, use_liger_kernel=False, ddp_backend=None, activation_offloading=False)
        for name, value in off.items():
            if getattr(settings, name, None):
                setattr(settings, name, value)
                self.dropped.add(name)
        settings.optim, settings.optim_args = "adamw_torch", None
        original(settings)

    def _from_the_start(self, original: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.pop("resume_from_checkpoint", None) or any(args[:1]):
            self.dropped.add("resume_from_checkpoint")
        return original(trainer, *[None][: len(args)], *args[1:], **kwargs)

    def _stay_on_cpu(self, patches: Patches, module: Any) -> None:
        if module.cuda.is_available():
            return

        def moved(value: Any) -> Any:
            return "cpu" if isinstance(value, (str, torch.device)) and str(value).startswith("cuda") else value

        def to(original: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
            return original(tensor, *map(moved, args), **{name: moved(value) for name, value in kwargs.items()})

        patches.wrap("torch:Tensor.to", to)
        patches.wrap("torch:Tensor.cuda", lambda _, tensor, *args, **kwargs: tensor)
        patches.skip("torch.cuda:set_device")


def _narrow_model(build: Callable[[Any], Any], config: Any, attention: str | None) -> Any:
    """The narrowest model that runs. Some kinds of position encoding are tied to the size of a head."""
    built, problem = None, None
    for keeps_head_size in (False, True):
        narrow = copy.deepcopy(config)
        try:
            _narrow(narrow, keeps_head_size, attention)
            with torch.device("meta"):
                size = sum(weight.numel() for weight in build(copy.deepcopy(narrow)).parameters())
            if size > _MOST_STAND_IN_WEIGHTS:
                raise ValueError(f"it would still have {size:,} weights")
            built = build(narrow).eval()
            ids = torch.arange(4, 12)[None]
            with torch.no_grad():
                decoder = {"decoder_input_ids": ids} if config.is_encoder_decoder else {}
                built(input_ids=ids, attention_mask=torch.ones_like(ids), **decoder)
            return built
        except Exception as error:  # Each architecture fails in its own way.
            problem = error
    if built is None:
        raise RuntimeError(f"--no-weights cannot make a small {config.model_type}: {problem}") from problem
    return built  # It may need more than ids, such as an image.


def _narrow(config: Any, keeps_head_size: bool, attention: str | None, width: int | None = None) -> None:
    sizes = {name: value for name, value in vars(config).items() if type(value) is int and value > 0}
    if width is None:
        text = config.get_text_config() if not config.is_encoder_decoder else config
        head_size = 16
        if keeps_head_size:
            head_size = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
        width = 2 * head_size
    for name, value in sizes.items():
        if re.fullmatch(_HEADS, name):
            value = min(value, 2)
        elif small := [most for pattern, most in _SMALL.items() if re.fullmatch(pattern, name)]:
            value = min(value, small[0])
        elif re.fullmatch(_WIDTHS, name):
            value = width
        elif name in ("head_dim", "d_kv", "kv_channels", "rotary_dim") and not keeps_head_size:
            value = min(value, width // 2)
        vars(config)[name] = value
    if "mamba_n_heads" in sizes:  # The heads of a state-space layer must fill its inner width.
        inner = width * sizes.get("mamba_expand", 2)
        vars(config).update(mamba_n_heads=2, mamba_d_head=inner // 2, mamba_n_groups=1, mamba_d_ssm=inner)
    elif config.model_type == "mamba2":
        vars(config).update(num_heads=2, head_dim=width * config.expand // 2, n_groups=1)
    for name in {"dtype", "torch_dtype"} & vars(config).keys():
        vars(config)[name] = torch.float32
    config._attn_implementation = attention
    for part in vars(config).values():
        if hasattr(part, "get_text_config"):
            _narrow(part, keeps_head_size, attention, width)


# ---- Watching the run ----


class _Stop(BaseException):
    """Ends the training code. It is no Exception, so that the code's own handlers let it pass."""


class Probe:
    def __init__(self, steps: int, on_end: Callable[[], NoReturn], tokenizer: Any = None) -> None:
        self.patches = Patches()
        self.stand_in: StandIn | None = None
        self.results: list[dict[str, Any]] = []
        self.steps = self.passed_over = self.unrecognised = 0
        self.crashed = False
        self.on_progress: Callable[[str], object] = lambda stage: None
        self._wanted, self._on_end = steps, on_end
        self._tokenizers = Tokenizers(self.patches, tokenizer)
        self._thread = threading.local()
        self._pending: deque[Pass] = deque(maxlen=64)
        self._shown: Pass | None = None
        self._silent: list[Pass] = []
        self._tables: dict[str, Any] = {}
        self._attends: dict[tuple[int, bool], bool | None] = {}
        self._lookups: dict[int, Any] = {}
        self._batches: deque[dict[str, Any]] = deque(maxlen=1024)
        self._openings: deque[list[int]] = deque(maxlen=4096)
        """Of what the model generated: each prompt, with the first token that followed."""
        self._roots: weakref.WeakSet[Any] = weakref.WeakSet()
        self._optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        self._backward_depth = 0
        self._has_stepped = self._has_new_call = self._is_paused = False
        self.patches.after_import("torch", self._watch_torch)
        self.patches.wrap("transformers.generation.utils:GenerationMixin.generate", self._generate)
        self._keep_harmless()

    def _watch_torch(self, module: Any) -> None:
        global torch
        torch = module
        wrap = self.patches.wrap
        wrap("torch.nn:Module.__call__", self._call)
        wrap("torch.autograd:backward", self._backward)
        wrap("torch.utils.data.dataloader:_BaseDataLoaderIter.__next__", self._next_batch)
        wrap("torch.optim:Optimizer.add_param_group", self._add_to_optimizer)
        optimizers = importlib.import_module("torch.optim.optimizer")
        self.patches.undo.callback(optimizers.register_optimizer_step_pre_hook(self._before_step).remove)

    def _keep_harmless(self) -> None:
        patches = self.patches
        patches.set_variables(_TRACKERS_OFF)
        patches.wrap("wandb:init", lambda init, *args, **kwargs: init(*args, **{**kwargs, "mode": "disabled"}))
        patches.skip("accelerate.accelerator:Accelerator.init_trackers", "accelerate.accelerator:Accelerator.log")
        for name in ("_maybe_log_save_evaluate", "_save_checkpoint", "save_model", "push_to_hub", "init_hf_repo"):
            patches.skip(f"transformers.trainer:Trainer.{name}")
        patches.wrap("transformers.trainer:Trainer.train", self._train_untracked)
        patches.wrap("transformers.trainer_callback:CallbackHandler.on_train_end", lambda *_, **__: self.end())
        patches.skip(
            "transformers.utils.hub:PushToHubMixin.push_to_hub",
            "datasets.arrow_dataset:Dataset.push_to_hub",
            "datasets.dataset_dict:DatasetDict.push_to_hub",
        )
        for name in ("create_repo", "create_commit", "upload_file", "upload_folder", "upload_large_folder"):
            for target in (f"huggingface_hub.hf_api:HfApi.{name}", f"huggingface_hub.hf_api:{name}"):
                patches.wrap(target, _no_push)
        for target in ("torch:save", "safetensors.torch:save_file", "accelerate.accelerator:Accelerator.save_state"):
            patches.wrap(target, self._save)
        for target in ("transformers.modeling_utils:PreTrainedModel", "peft.peft_model:PeftModel"):
            patches.wrap(f"{target}.save_pretrained", self._save_model)

    def _train_untracked(self, original: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
        handler, before = trainer.callback_handler, trainer.callback_handler.callbacks
        handler.callbacks = [
            callback
            for callback in before
            if not any(kind.__module__.startswith("transformers.integrations") for kind in type(callback).__mro__)
        ]
        try:
            return original(trainer, *args, **kwargs)
        finally:
            handler.callbacks = before

    def _save(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """After a step this is a checkpoint, and what follows one is not safe to run. Ranks also talk by it."""
        is_in_memory = any(hasattr(value, "getbuffer") for value in args[1:2])
        if self._has_stepped and not is_in_memory:
            self.end()
        return original(*args, **kwargs)

    def _save_model(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """A stand-in must never replace real weights."""
        return self._save(original if self.stand_in is None else lambda *_, **__: None, *args, **kwargs)

    # Forward

    def _call(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._is_paused:
            return original(module, *args, **kwargs)
        calls: list[Call] = vars(self._thread).setdefault("calls", [])
        calls.append(Call(module, args, kwargs))
        try:
            if isinstance(module, torch.nn.Embedding) and args and isinstance(args[0], torch.Tensor):
                self._look_up(calls, args[0])
            output = original(module, *args, **kwargs)
            if torch.is_grad_enabled():
                self._returned(calls, output)
            return output
        finally:
            calls.pop()

    def _look_up(self, calls: list[Call], ids: Any) -> None:
        """An id past the table raises, and on a GPU it breaks every later call, so the run ends before it."""
        table = calls[-1].module
        self._lookups[id(table)] = ids
        if not ids.numel() or ids.is_meta or int(ids.max()) < _row_count(table):
            return
        holders = [at for at, call in enumerate(calls[:-1]) if _is_table(call.named.get("input_ids"))]
        inner = [at for at in holders if _part(calls[at].module, "get_input_embeddings") is not None] or holders[:1]
        if inner and not (self.stand_in and self.stand_in.is_building):
            calls = calls[: inner[-1] + 1]
            self._take([self._new_pass(calls, calls[-1].named["input_ids"])])
            self.crashed = True
            self.end()

    def _returned(self, calls: list[Call], output: Any) -> None:
        call = calls[-1]
        if len(calls) == 1 and not self._backward_depth:
            self._roots.add(call.module)
            self._has_new_call = True
        if isinstance(output, torch.Tensor):
            if output.is_floating_point() and output.dim() > 1 and call.args:
                self._maybe_logits(calls, output)
        elif not call.holds_pass and _is_states(hidden := _hidden_states(call.module, output)):
            ids = self._ids_of(calls, hidden)
            if ids is not None:
                self._start_pass(calls, ids, hidden, is_backbone=True)

    def _ids_of(self, calls: list[Call], hidden: Any) -> Any:
        named = calls[-1].named
        if _is_table(ids := named.get("input_ids")):
            return ids if ids.shape == hidden.shape[:2] else None
        table = _part(calls[-1].module, "get_input_embeddings")
        if named.get("inputs_embeds") is None or not isinstance(table, torch.nn.Module):
            return None
        # A model with images, or prompt tuning, looks the ids up before it calls the text model.
        tuning = (getattr(call.module, "active_peft_config", None) for call in calls)
        virtual = max(getattr(config, "num_virtual_tokens", 0) or 0 for config in tuning)
        shape = (hidden.shape[0], hidden.shape[1] - virtual)
        given = None if named.get("encoder_hidden_states") is not None else _nearest(calls, "input_ids", shape)
        found = [given, *(self._lookups.get(id(part)) for part in table.modules())]
        return next((ids for ids in found if _is_table(ids) and ids.shape == shape), None)

    def _maybe_logits(self, calls: list[Call], output: Any) -> None:
        states = calls[-1].args[0]
        if not isinstance(states, torch.Tensor) or not states.is_floating_point():
            return
        seen = getattr(self._thread, "latest", None)
        seen = seen and seen()
        is_other_model = seen is None or (len(calls) > 1 and not calls[0].holds_pass)
        if is_other_model and len(calls) > 1 and _is_states(output) and not hasattr(calls[0].module, "base_model"):
            # A model that is not from `transformers`: its output layer is as wide as the table that its ids went to.
            ids = calls[0].named.get("input_ids")
            if not _is_table(ids) or ids.shape != output.shape[:2] or not isinstance(calls[-1].module, torch.nn.Linear):
                return
            table = self._table_of(calls[0].module, ids)
            if table is None or _row_count(table) != output.shape[-1] or not states.requires_grad:
                return
            seen = self._start_pass(calls[:1], ids, states, is_backbone=False)
        if seen is None or output.shape[-1] == states.shape[-1]:
            return
        if output.shape[-1] == seen.rows or calls[-1].module is _part(seen.model, "get_output_embeddings"):
            seen.watch_logits(output)

    def _table_of(self, model: Any, ids: Any) -> Any:
        if (table := _part(model, "get_input_embeddings")) is not None:
            return table
        looked_up = ((part, self._lookups.get(id(part))) for part in model.modules())
        return next((part for part, found in looked_up if found is not None and torch.equal(found, ids)), None)

    def _new_pass(self, calls: list[Call], ids: Any) -> Pass:
        seen = Pass(calls, ids, self._table_of(calls[-1].module, ids))
        seen.model = _model_around(seen.root, seen.backbone)
        named, encoded = calls[-1].named, getattr(self._thread, "encoded", None)
        if named.get("encoder_hidden_states") is not None:
            seen.record["source"] = encoded or {"input_ids": None, "attention_mask": None}
            labels = _nearest(calls, "labels", ids.shape)
            seen.masks = {} if labels is None else {"labels": labels.tolist()}
        else:
            # A trainer may have taken the labels out of the batch, or have made others.
            for name, mask in self._loaded_masks(seen.ids).items():
                seen.masks[f"batch.{name}" if name in seen.masks else name] = mask
            seen.record["prompt_ends"] = self._prompt_ends(seen)
        return seen

    def _start_pass(self, calls: list[Call], ids: Any, hidden: Any, is_backbone: bool) -> Pass | None:
        for call in calls:
            call.holds_pass = True
        self._thread.latest = None
        if self._table_of(calls[-1].module, ids) is None:
            return None
        seen = self._new_pass(calls, ids)
        if _part(seen.model, "get_encoder") is seen.backbone and seen.model.config.is_encoder_decoder:
            self._thread.encoded = {name: seen.record[name] for name in ("input_ids", "attention_mask")}
            return None
        if not hidden.requires_grad:
            if not any(weight.requires_grad for weight in seen.root.parameters()):
                return None  # A reference model.
            hidden.requires_grad_()  # Only a layer on top is trained.
        if is_backbone and any(seen.record["document_starts"]) and hidden.shape[:2] == ids.shape:
            seen.record["documents_attend"] = self._documents_attend(calls[-1], hidden, seen)
        seen.watch(hidden)
        self._thread.latest = weakref.ref(seen)
        self._pending.append(seen)
        self.on_progress("model")
        return seen

    def _documents_attend(self, call: Call, hidden: Any, seen: Pass) -> bool | None:
        key = (id(call.module), call.module.training)
        if key not in self._attends:
            self._is_paused = True
            try:
                self._attends[key] = documents_attend(call, hidden, seen.record["document_starts"], seen.rows)
            except Exception:  # Such as a lack of memory. The step itself can still be measured.
                self._attends[key] = None
            finally:
                self._is_paused = False
        return self._attends[key]

    # What the run says of its own batches

    def _next_batch(self, original: Any, loader: Any) -> Any:
        batch = original(loader)
        if isinstance(batch, Mapping) and _is_table(ids := batch.get("input_ids")):
            masks = {name: batch.get(name) for name in MASK_NAMES}
            masks = {name: mask for name, mask in masks.items() if getattr(mask, "shape", None) == ids.shape}
            if masks:
                self._batches.append({name: it.long().cpu().clone() for name, it in {"ids": ids, **masks}.items()})
        return batch

    def _loaded_masks(self, ids: Any) -> dict[str, Any]:
        """Of the DataLoader's batch that has these ids. A loop that shifts by itself drops the last one."""
        width = ids.shape[1]
        for at, batch in enumerate(self._batches):
            if batch["ids"].shape[1] - width in (0, 1) and torch.equal(batch["ids"][:, :width], ids.long()):
                del self._batches[at]
                return {name: mask[:, :width].tolist() for name, mask in batch.items() if name != "ids"}
        return {}

    def _generate(self, original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        output = original(model, *args, **kwargs)
        ids = next(filter(_is_table, (*args[:1], kwargs.get("input_ids"), kwargs.get("inputs"))), None)
        if ids is not None and _is_table(rows := getattr(output, "sequences", output)):
            mask = kwargs.get("attention_mask")
            for at, written in enumerate(rows[:, ids.shape[1] : ids.shape[1] + 1].tolist()):
                source = at * len(ids) // len(rows)
                prompt = ids[source] if mask is None else ids[source][mask[source] != 0]
                self._openings.append([*prompt.tolist(), *written])
        return output

    def _prompt_ends(self, seen: Pass) -> list[int | None]:
        """For each row that the model wrote itself, where its own text starts."""
        ends: list[int | None] = []
        for at, row in enumerate(seen.record["input_ids"]):
            mask = (seen.record["attention_mask"] or [[1]] * len(seen.ids))[at]
            first = mask.index(1) if 1 in mask else 0
            found = (first + len(ids) - 1 for ids in self._openings if row[first : first + len(ids)] == ids)
            ends.append(next(found, None))
        return ends

    # Backward

    def _backward(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        self._backward_depth += 1
        try:
            result = original(*args, **kwargs)
        finally:
            self._backward_depth -= 1
        # Checkpointing calls this within a backward pass, and tiled layers within a forward pass.
        is_inner = self._backward_depth or getattr(self._thread, "calls", None)
        keeps_graph = kwargs.get("retain_graph") or any(value is True for value in args[2:3])
        if not is_inner and not keeps_graph:
            self._end_step()
        return result

    def _add_to_optimizer(self, original: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        self._optimizers.add(optimizer)
        return original(optimizer, *args, **kwargs)

    def _before_step(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """An optimizer leaves a weight alone if it has no gradient. A closure makes the gradients during the step."""

        def drop_gradients() -> None:
            if not self._backward_depth:
                self._end_step()
            for group in optimizer.param_groups:
                for weight in group["params"]:
                    weight.grad = None

        def guarded(value: Any) -> Any:
            def closure() -> Any:
                loss = value()
                drop_gradients()
                return loss

            return closure if callable(value) and value is not optimizer else value

        drop_gradients()
        return tuple(map(guarded, args)), {name: guarded(value) for name, value in kwargs.items()}

    def _end_step(self) -> None:
        reached = [seen for seen in self._pending if seen.reached is not None]
        if not reached and (self._pending or not self._has_new_call):
            return  # A part of the loss, whose gradient has yet to reach the model.
        self._pending = deque((seen for seen in self._pending if seen.reached is None), self._pending.maxlen)
        self._has_stepped, self._has_new_call = True, False
        is_finite = all(seen.is_finite for seen in reached)
        if not reached:
            self.unrecognised += 1
        elif is_finite and not all(seen.says_nothing for seen in reached):
            self._take(reached)
        else:
            self.passed_over += 1
            self._silent = self._silent or reached
        if self.steps >= self._wanted or self.passed_over + self.unrecognised > _SPARE_STEPS * self._wanted:
            self.end()
        # For a loop that changes weights by itself. A scaler must see the overflow, to lower its scale.
        if is_finite or not self._optimizers:
            for weight in (weight for root in self._roots for weight in root.parameters()):
                if weight.grad is not None:
                    weight.grad.detach().zero_()

    def _take(self, passes: list[Pass]) -> None:
        self.steps += 1
        results = [{"step": self.steps, **seen.result()} for seen in passes]
        if _are_ranked(passes):
            half = sum(len(seen.ids) for seen in passes) // 2
            directions = iter([1] * half + [-1] * half)
            for result in results:
                result["directions"] = [next(directions) for _ in result["input_ids"]]
        self.results += results
        if self._shown is None:
            self._shown = seen = next((seen for seen in passes if seen.trains_tokens), passes[0])
            weights = {id(weight) for weight in seen.root.parameters()}
            held = {id(it) for found in self._optimizers for group in found.param_groups for it in group["params"]}
            # An optimizer of flattened or master weights holds none of the model's own.
            optimized = held if held & weights else None
            # A push and a pull on the same token may cancel out.
            only_pulls = all(result["trains"] == "tokens" and -1 not in result["directions"] for result in results)
            used = seen.ids[seen.reached] if only_pulls else None
            pulled = seen.pulls.targets[seen.pulls.targets >= 0] if seen.pulls and only_pulls else None
            head = _part(seen.model, "get_output_embeddings")
            self._tables = {
                "input": table_facts(seen.table, optimized, used),
                "output": None if head is None else table_facts(head, optimized, pulled),
            }

    # The end

    def end(self) -> NoReturn:
        self._is_paused = True
        self._on_end()

    def saved_run(self) -> dict[str, Any] | None:
        """None if nothing was measured."""
        if self._shown is None and self._silent:
            self._take(self._silent)
            self.passed_over -= 1
        if (seen := self._shown) is None:
            return None
        is_frozen = any(table and (table["exceptions"] or not table["trains"]) for table in self._tables.values())
        ids = {token for result in self.results for row in result["input_ids"] for token in row}
        tokenizer = self._tokenizers.describe(seen, ids, needs_new_ids=is_frozen)
        config = getattr(seen.backbone, "config", None)
        packages = [*seen.callers["packages"], "transformers", "torch"]
        versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in packages}
        return {
            "format": FORMAT,
            "version": VERSION,
            "libraries": {name: str(version) for name, version in versions.items() if version},
            "trainer": seen.callers["trainer"] and type(seen.callers["trainer"]).__name__,
            "steps": {"asked": self._wanted, "measured": self.steps, "passed_over": self.passed_over},
            "crashed": self.crashed,
            "stand_in": self.stand_in and {"dropped": sorted(self.stand_in.dropped)},
            "model": {
                "name": _short_name(getattr(seen.model, "name_or_path", "")),
                "architecture": type(seen.model).__name__,
                "fills_masks": type(seen.model).__name__.endswith(("ForMaskedLM", "ForPreTraining")),
                "attention": getattr(config, "_attn_implementation", None),
                "tables": self._tables,
                "files": model_files(seen.model, seen.rows),
            },
            "passes": self.results,
            "tokenizer": tokenizer,
        }


def _model_around(root: Any, backbone: Any) -> Any:
    """The outermost `transformers` model that holds the backbone. Code with a fused loss calls the backbone alone."""
    base = _class("transformers.modeling_utils", "PreTrainedModel")
    is_alone = root is backbone and isinstance(backbone, base)
    if is_alone and backbone not in _MODELS_AROUND:
        holders = [model for model in _alive(base) if any(part is backbone for part in model.modules())]
        _MODELS_AROUND[backbone] = weakref.ref(max(holders, key=lambda model: len([*model.modules()])))
    if is_alone:
        return _MODELS_AROUND[backbone]() or backbone
    models = (model for model in root.modules() if isinstance(model, base))
    return next((model for model in models if any(part is backbone for part in model.modules())), backbone)


_MODELS_AROUND: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def _no_push(_: Any, *args: Any, **kwargs: Any) -> Any:
    name = kwargs.get("repo_id") or next((value for value in args if isinstance(value, str)), "")
    return SimpleNamespace(repo_id=name, url="", commit_url="", oid="", pr_url=None)


def _write(path: Path, document: Any) -> None:
    """Whole or not at all, since another process waits for it."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    partial.write_text(json.dumps(document, separators=(",", ":")), encoding="utf-8")
    partial.replace(path)


# ---- The three ways in ----


@contextmanager
def measure(path: str | os.PathLike[str] = "run.json", *, steps: int = 1, tokenizer: Any = None) -> Iterator[None]:
    """Stops the code inside after `steps` batches, writes the saved run, and leaves the model as it was.

    Give `tokenizer` if there are several and no trainer holds the right one.
    """

    def stop() -> NoReturn:
        raise _Stop

    if steps < 1:
        raise ValueError(f"steps must be 1 or more, not {steps}.")
    target = Path(path).absolute()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent} to write {target.name} in.")
    importlib.import_module("torch")
    probe = Probe(steps, stop, tokenizer)
    with probe.patches.undo:
        _keep_state(probe)
        with suppress(_Stop):
            yield
        run = probe.saved_run()
    if run is None:
        raise RuntimeError("No language model took a training step inside the block, so nothing was measured.")
    _write(target, run)
    print(f"Wrote {path}. No weight has changed. Open it with `inspector show`, or on the inspector's page.")


def _keep_state(probe: Probe) -> None:
    """Has the end of the measurement put back what a step changes, besides weights."""
    patches, undo = probe.patches, probe.patches.undo
    undo.callback(random.setstate, random.getstate())
    if numpy := sys.modules.get("numpy"):
        undo.callback(numpy.random.set_state, numpy.random.get_state())
    undo.enter_context(torch.random.fork_rng(range(torch.cuda.device_count() * torch.cuda.is_initialized())))
    if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
        undo.enter_context(torch.compiler.set_stance("force_eager"))
    for thing in _alive((torch.nn.Module, torch.nn.Parameter, torch.optim.Optimizer)):
        if isinstance(thing, torch.optim.Optimizer):
            probe._optimizers.add(thing)
        elif isinstance(thing, torch.nn.Parameter):
            undo.callback(_put_gradient, thing, thing.grad)
            thing.grad = None
        elif "training" in vars(thing):
            undo.callback(setattr, thing, "training", thing.training)
            for buffer in thing.buffers(recurse=False) if getattr(thing, "track_running_stats", False) else []:
                undo.callback(buffer.copy_, buffer.clone())

    def schedule(original: Any, *args: Any, **kwargs: Any) -> Any:
        return None if probe._has_stepped else original(*args, **kwargs)

    def train(original: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
        """`train()` sets things up that it would take down at its end, or that a second call would set up again."""
        if not (trainer.is_deepspeed_enabled or trainer.is_fsdp_enabled):
            for thing in (trainer, trainer.model.config, *trainer.model.modules()):
                hooks = {name: it.copy() for name, it in vars(thing).items() if name.startswith("_forward_")}
                undo.callback(_put_attributes, thing, {**vars(thing), **hooks})
        return original(trainer, *args, **kwargs)

    patches.wrap("torch.optim.lr_scheduler:LRScheduler.step", schedule)
    patches.wrap("transformers.trainer:Trainer.train", train)


def _put_gradient(weight: Any, gradient: Any) -> None:
    weight.grad = None if gradient is None else gradient.to(weight)


def _put_attributes(thing: Any, attributes: dict[str, Any]) -> None:
    vars(thing).clear()
    vars(thing).update(attributes)


def _watch_process(steps: int, no_weights: bool, deliver: Callable[[Probe], NoReturn]) -> Probe:
    """The process ends without unwinding, so that no `finally` or exit handler saves anything."""

    def end() -> NoReturn:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        try:
            deliver(probe)
        except BaseException:
            traceback.print_exc()
        os._exit(1)

    def untracked(original: Any, settings: Any) -> None:
        settings.report_to, settings.push_to_hub = "none", False
        original(settings)

    probe = Probe(steps, end)
    probe.stand_in = StandIn(probe.patches) if no_weights else None
    probe.patches.wrap("transformers.training_args:TrainingArguments.__post_init__", untracked)
    # A compiled model would hide its calls, and takes minutes to reach its first step.
    probe.patches.set_variables({"TORCHDYNAMO_DISABLE": "1", "TORCH_COMPILE_DISABLE": "1"})
    atexit.register(lambda: probe._has_stepped and probe.end())
    return probe


def attach() -> None:
    """For `inspector run`, in each Python process of the command."""
    folder = Path(os.environ[FOLDER_VARIABLE])
    settings = json.loads((folder / "settings").read_text())

    def deliver(probe: Probe) -> NoReturn:
        rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        result = {"rank": rank, "ranks": ranks, "run": probe.saved_run(), "unrecognised": probe.unrecognised}
        _write(folder / f"{os.getpid()}.result", {**result, "data_files": data_files})
        # The inspector ends all processes at once. An exit would fail other ranks, or let a shell go on.
        while folder.exists() and _is_running(settings["pid"]):
            time.sleep(0.2)
        os._exit(1)

    def load_rows(original: Any, *args: Any, **kwargs: Any) -> Any:
        """For the comparison with a recipe. The paths are no part of the saved run."""
        loaded = original(*args, **kwargs)
        named, rows = (it.get("train") if isinstance(it, Mapping) else it for it in (kwargs.get("data_files"), loaded))
        own = [str(name) for name in (named if isinstance(named, (list, tuple)) else [named]) if name]
        cached = [file["filename"] for file in getattr(rows, "cache_files", None) or []]
        data_files.extend(map(os.path.abspath, own if own and all(map(os.path.isfile, own)) else cached))
        return loaded

    data_files: list[str] = []
    probe = _watch_process(settings["steps"], settings["no_weights"], deliver)
    probe.patches.wrap("datasets.load:load_dataset", load_rows)
    probe.patches.wrap("datasets.load:load_from_disk", load_rows)
    probe.patches.set_variables({"MLFLOW_TRACKING_URI": f"sqlite:///{folder / 'mlflow.db'}"})
    probe.on_progress = lambda stage: (folder / f"{stage}.seen").touch()
    probe.on_progress("python")
    probe.patches.after_import("torch", lambda _: probe.on_progress("torch"))


def _is_running(pid: int) -> bool:
    if os.name == "posix":  # Elsewhere, any signal ends the process.
        try:
            os.kill(pid, 0)
        except OSError:
            return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures a script's first training step, and writes a saved run.")
    parser.add_argument("--no-weights", action="store_true", help="swap in a tiny model of the same architecture")
    parser.add_argument("--steps", type=int, default=1, metavar="N", help="measure N batches")
    parser.add_argument("--save", type=Path, default=Path("run.json"), metavar="FILE", help="default: run.json")
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    flags = parser.parse_args()
    target = flags.save.absolute()

    def deliver(probe: Probe) -> NoReturn:
        run = probe.saved_run()
        if run is None:
            print("No language model took a training step, so nothing was measured.", file=sys.stderr, flush=True)
        elif int(os.environ.get("RANK", 0)) == 0:
            _write(target, run)
            print(f"\nWrote {flags.save}. Open it with `inspector show`.", file=sys.stderr, flush=True)
        os._exit(2 if run is None else 0)

    probe = _watch_process(max(1, flags.steps), flags.no_weights, deliver)
    sys.argv, sys.path[0] = [str(flags.script), *flags.arguments], str(flags.script.resolve().parent)
    with suppress(SystemExit):
        runpy.run_path(str(flags.script), run_name="__main__")
    probe.end()


# A notebook's cell is named so too, but has no file.
if __name__ == "__main__" and "__file__" in globals():
    main()
