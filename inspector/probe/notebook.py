"""The way in for a notebook: a block that is measured, and then undone."""

from __future__ import annotations

import importlib
import os
import random
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from inspector.probe.libraries import (
    alive,
    torch,
)
from inspector.probe.records import MOST_ROWS
from inspector.probe.session import HOLDS_ALL_ROWS, Probe, write_whole
from inspector.probe.state import RunState


class _Stop(BaseException):
    """Ends the training code. It is no Exception, so that the code's own handlers let it pass."""


@contextmanager
def measure(
    path: str | os.PathLike[str] = "run.json", *, steps: int = 1, rows: int = MOST_ROWS, tokenizer: Any = None
) -> Iterator[None]:
    """Stops the code inside after `steps` batches, reads up to `rows` rows, and leaves the model as it was.

    Prepare the data inside the block, so that each row's text is known.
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
    with tempfile.TemporaryDirectory(prefix="inspector-run-") as folder:
        state = RunState(Path(folder), stop)
        with state.patches.undo:
            with suppress(_Stop):
                probe = Probe(state, steps, rows, tokenizer)
                _keep_state(state)
                yield
            if state.refusal:
                raise RuntimeError(state.refusal)
            run = probe.with_all_rows()
    if run is None:
        raise RuntimeError("No language model was trained or asked inside the block, so nothing was measured.")
    write_whole(target, run)
    print(f"Wrote {path}. No weight has changed. {HOLDS_ALL_ROWS} Open it with `inspector show`.")


def _keep_state(run: RunState) -> None:
    """Has the end of the measurement put back what a step changes, besides weights."""
    patches, undo = run.patches, run.patches.undo
    undo.callback(random.setstate, random.getstate())
    if numpy := sys.modules.get("numpy"):
        undo.callback(numpy.random.set_state, numpy.random.get_state())
    undo.enter_context(torch.random.fork_rng(range(torch.cuda.device_count() * torch.cuda.is_initialized())))
    if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
        undo.enter_context(torch.compiler.set_stance("force_eager"))
    for thing in alive((torch.nn.Module, torch.nn.Parameter, torch.optim.Optimizer)):
        if isinstance(thing, torch.optim.Optimizer):
            run.optimizers.add(thing)
        elif isinstance(thing, torch.nn.Parameter):
            undo.callback(_put_gradient, thing, thing.grad)
            thing.grad = None
        elif "training" in vars(thing):
            undo.callback(setattr, thing, "training", thing.training)
            for buffer in thing.buffers(recurse=False) if getattr(thing, "track_running_stats", False) else []:
                undo.callback(buffer.copy_, buffer.clone())

    def schedule(original: Any, *args: Any, **kwargs: Any) -> Any:
        return None if run.has_stepped else original(*args, **kwargs)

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
