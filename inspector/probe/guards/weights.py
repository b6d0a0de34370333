"""No weight changes, and none is saved."""

from __future__ import annotations

import importlib
from typing import Any

from inspector.probe.state import RunState


class WeightGuard:
    def __init__(self, run: RunState) -> None:
        self._run, patches = run, run.patches
        patches.after_import("torch", lambda _: self._watch_optimizers())
        for name in ("_maybe_log_save_evaluate", "_save_checkpoint", "save_model"):
            patches.skip(f"transformers.trainer:Trainer.{name}")
        patches.wrap("transformers.trainer_callback:CallbackHandler.on_train_end", lambda *_, **__: run.end())
        for target in ("torch:save", "safetensors.torch:save_file", "accelerate.accelerator:Accelerator.save_state"):
            patches.wrap(target, self._save)
        for target in ("transformers.modeling_utils:PreTrainedModel", "peft.peft_model:PeftModel"):
            patches.wrap(f"{target}.save_pretrained", self._save_model)

    def _watch_optimizers(self) -> None:
        self._run.patches.guard("torch.optim:Optimizer.add_param_group", self._add_to_optimizer)
        optimizers = importlib.import_module("torch.optim.optimizer")
        self._run.patches.undo.callback(optimizers.register_optimizer_step_pre_hook(self._before_step).remove)

    def _save(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """After a step this is a checkpoint, and what follows one is not safe to run. Ranks also talk by it."""
        is_in_memory = any(hasattr(value, "getbuffer") for value in args[1:2])
        if self._run.has_stepped and not is_in_memory:
            self._run.end()
        return original(*args, **kwargs)

    def _save_model(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """A stand-in must never replace real weights."""
        return self._save((lambda *_, **__: None) if self._run.has_stand_in else original, *args, **kwargs)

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
