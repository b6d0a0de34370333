"""No weight changes: an optimizer finds no gradient, and any other update is made on a copy."""

from __future__ import annotations

import importlib
import threading
from contextlib import ExitStack, suppress
from typing import Any

from inspector.probe.guards.caches import Caches
from inspector.probe.libraries import is_sharded, torch
from inspector.probe.state import RunState


def _storage(value: Any) -> int | None:
    """Views of a weight, such as its `data`, share this with it."""
    with suppress(AttributeError, RuntimeError):  # It is no tensor, or has no memory of its own.
        return int(value.untyped_storage().data_ptr()) or None
    return None


def _writing_to_copies(storages: set[int | None]) -> Any:
    """A context in which an operation that would write to one of these storages gets a copy."""

    def spared(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [*map(spared, value)]
        return value.clone() if _storage(value) in storages else value

    def dispatch(_: Any, operation: Any, __: Any, args: Any = (), kwargs: Any = None) -> Any:
        schema, kwargs = getattr(operation, "_schema", None), kwargs or {}
        if schema is not None and schema.is_mutable:
            written = {
                it.name: at for at, it in enumerate(schema.arguments) if it.alias_info and it.alias_info.is_write
            }
            args = [spared(value) if at in written.values() else value for at, value in enumerate(args)]
            kwargs = {name: spared(value) if name in written else value for name, value in kwargs.items()}
        return operation(*args, **kwargs)

    base = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode
    # Unless told not to, the class imports the compiler, which takes seconds.
    settings = {"supports_higher_order_operators": True, "_should_skip_dynamo": classmethod(lambda _: False)}
    return type("WritingToCopies", (base,), {"__torch_dispatch__": dispatch, **settings})()


class WeightGuard:
    def __init__(self, run: RunState, caches: Caches) -> None:
        self._run, self._caches, patches = run, caches, run.patches
        self._lock: ExitStack | None = None
        self._depth = self._thread = 0
        patches.after_import("torch", lambda _: self._watch_torch())
        patches.undo.callback(self._unlock)
        for name in ("_maybe_log_save_evaluate", "_save_checkpoint", "save_model"):
            patches.skip(f"transformers.trainer:Trainer.{name}")
        patches.wrap("transformers.trainer_callback:CallbackHandler.on_train_end", lambda *_, **__: run.end())

    def _watch_torch(self) -> None:
        patches = self._run.patches
        patches.guard("torch.optim:Optimizer.add_param_group", self._add_to_optimizer)
        optimizers = importlib.import_module("torch.optim.optimizer")
        patches.undo.callback(optimizers.register_optimizer_step_pre_hook(self._before_step).remove)
        for name in ("backward", "grad"):
            patches.guard(f"torch.autograd:{name}", self._backward)
        patches.guard("torch.nn:Embedding.forward", self._look_up)
        for name in ("__init__", "__next__"):
            patches.wrap(f"torch.utils.data.dataloader:_BaseDataLoaderIter.{name}", self._unlocked)

    def _backward(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """Weights are locked from here to the next batch: hooks update in the backward pass, and loops after it."""
        if self._lock is None:
            # Sharding writes to weights as it gathers them.
            models = [root for root in self._run.roots if not is_sharded(root)]
            storages = {_storage(weight) for model in models for weight in model.parameters()} - {None}
            self._lock = ExitStack()
            self._lock.enter_context(_writing_to_copies(storages))
            data = torch.Tensor.data

            def assign(weight: Any, value: Any) -> None:
                is_alike = (weight.shape, weight.dtype, weight.device) == (value.shape, value.dtype, value.device)
                if not is_alike or _storage(weight) not in storages:
                    data.__set__(weight, value)

            torch.nn.Parameter.data = property(data.__get__, assign)
            self._lock.callback(delattr, torch.nn.Parameter, "data")
            self._thread = threading.get_ident()
        self._depth += 1
        try:
            return original(*args, **kwargs)
        finally:
            self._depth -= 1

    def _unlock(self) -> None:
        if self._lock is not None and self._thread == threading.get_ident():
            self._lock.close()
            self._lock = None

    def _unlocked(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        # After the last step the loader is read from within the call of backward, where the lock would only slow it.
        if not self._depth or self._run.is_paused:
            self._unlock()
        return original(*args, **kwargs)

    def _look_up(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        if (self._run.has_stand_in or self._run.cuts_replies) and not self._run.is_paused:
            # A real run must not find the stand-in's scores, or replies that were cut short, in its cache.
            self._caches.hold_back_datasets()
        return self._unlocked(original, *args, **kwargs)

    def _add_to_optimizer(self, original: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        self._run.optimizers.add(optimizer)
        return original(optimizer, *args, **kwargs)

    def _before_step(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """An optimizer leaves a weight alone if it has no gradient. A closure makes the gradients during the step."""

        def drop_gradients() -> None:
            if not self._run.backward_depth:
                self._run.end_step()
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
