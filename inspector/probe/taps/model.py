"""Follows ids into the model and the gradient back, and counts the steps."""

from __future__ import annotations

import sys
import threading
import weakref
from collections import deque
from typing import Any

from inspector.probe.libraries import alive, is_states, is_table, loaded_class, model_part, table_rows, torch
from inspector.probe.records import Reached
from inspector.probe.state import RunState
from inspector.probe.taps.calls import Call, direct_calls_routed, documents_attend, hidden_states, nearest_argument
from inspector.probe.taps.generation import GenerationTap
from inspector.probe.taps.gradient import ForwardPass, are_ranked, skips_small_gradients
from inspector.probe.taps.holdings import table_facts
from inspector.probe.taps.loader import LoaderTap

_SPARE_STEPS = 2
"""How many steps with nothing to measure are passed over."""


class ModelTap:
    def __init__(self, run: RunState, steps: int, loader: LoaderTap, generation: GenerationTap) -> None:
        self.results: list[dict[str, Any]] = []
        self.wanted = steps
        self.steps = self.passed_over = self.unrecognised = 0
        self.crashed = False
        self.shown: ForwardPass | None = None
        """The pass that stands for the run's model."""
        self.tables: dict[str, Any] = {}
        self._run, self._loader, self._generation = run, loader, generation
        self._thread = threading.local()
        self._pending: deque[ForwardPass] = deque(maxlen=64)
        self._silent: list[ForwardPass] = []
        self._attends: dict[tuple[int, bool], bool | None] = {}
        self._lookups: dict[int, Any] = {}
        self._originals: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._has_new_call = False
        run.end_step = self._end_step
        run.patches.after_import("torch", lambda _: self._watch_torch())

    def _watch_torch(self) -> None:
        self._run.records.add(Reached("torch"))
        self._run.patches.guard("torch.nn:Module.__call__", self._call)
        self._run.patches.guard("torch.autograd:backward", self._backward)
        self._run.patches.wrap("torch.nn:Module._replicate_for_data_parallel", self._replicate)

    def _replicate(self, original: Any, module: Any) -> Any:
        """A replica of `DataParallel` has no weights of its own. They are trained in its original."""
        replica = original(module)
        self._originals[replica] = module
        return replica

    def finish(self) -> None:
        """Steps with no gradient are better than none."""
        if self.shown is None and self._silent:
            self._take(self._silent)
            self.passed_over -= 1

    # Forward

    def _call(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._run.is_paused:
            return original(module, *args, **kwargs)
        calls: list[Call] = vars(self._thread).setdefault("calls", [])
        calls.append(Call(module, args, kwargs))
        try:
            if isinstance(module, torch.nn.Embedding) and args and isinstance(args[0], torch.Tensor):
                self._look_up(calls, args[0])
            with direct_calls_routed(calls):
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
        if not ids.numel() or ids.is_meta or int(ids.max()) < table_rows(table):
            return
        holders = [at for at, call in enumerate(calls[:-1]) if is_table(call.named.get("input_ids"))]
        inner = [at for at in holders if model_part(calls[at].module, "get_input_embeddings") is not None] or holders[
            :1
        ]
        if inner:
            calls = calls[: inner[-1] + 1]
            self._take([self._new_pass(calls, calls[-1].named["input_ids"])])
            self.crashed = True
            self._run.end()

    def _returned(self, calls: list[Call], output: Any) -> None:
        call = calls[-1]
        if len(calls) == 1 and not self._run.backward_depth:
            self._run.roots.add(call.module)
            self._has_new_call = True
        if isinstance(output, torch.Tensor):
            if output.is_floating_point() and output.dim() > 1 and call.args:
                self._maybe_logits(calls, output)
        elif not call.holds_pass and is_states(hidden := hidden_states(call.module, output)):
            ids = self._ids_of(calls, hidden)
            if ids is not None:
                self._start_pass(calls, ids, hidden, is_backbone=True)

    def _ids_of(self, calls: list[Call], hidden: Any) -> Any:
        named = calls[-1].named
        if is_table(ids := named.get("input_ids")):
            return ids if ids.shape == hidden.shape[:2] else None
        table = model_part(calls[-1].module, "get_input_embeddings")
        if named.get("inputs_embeds") is None or not isinstance(table, torch.nn.Module):
            return None
        # A model with images, or prompt tuning, looks the ids up before it calls the text model.
        tuning = (getattr(call.module, "active_peft_config", None) for call in calls)
        virtual = max(getattr(config, "num_virtual_tokens", 0) or 0 for config in tuning)
        shape = (hidden.shape[0], hidden.shape[1] - virtual)
        given = None if named.get("encoder_hidden_states") is not None else nearest_argument(calls, "input_ids", shape)
        found = [given, *(self._lookups.get(id(part)) for part in table.modules())]
        return next((ids for ids in found if is_table(ids) and ids.shape == shape), None)

    def _maybe_logits(self, calls: list[Call], output: Any) -> None:
        states = calls[-1].args[0]
        if not isinstance(states, torch.Tensor) or not states.is_floating_point():
            return
        seen = getattr(self._thread, "latest", None)
        seen = seen and seen()
        is_other_model = seen is None or (len(calls) > 1 and not calls[0].holds_pass)
        if is_other_model and len(calls) > 1 and is_states(output) and not hasattr(calls[0].module, "base_model"):
            # A model that is not from `transformers`: its output layer is as wide as the table that its ids went to.
            ids = calls[0].named.get("input_ids")
            if not is_table(ids) or ids.shape != output.shape[:2] or not isinstance(calls[-1].module, torch.nn.Linear):
                return
            table = self._table_of(calls[0].module, ids)
            if table is None or table_rows(table) != output.shape[-1] or not states.requires_grad:
                return
            seen = self._start_pass(calls[:1], ids, states, is_backbone=False)
        if seen is None or output.shape[-1] == states.shape[-1]:
            return
        if output.shape[-1] == seen.rows or calls[-1].module is model_part(seen.model, "get_output_embeddings"):
            seen.watch_logits(output, calls)

    def _table_of(self, model: Any, ids: Any) -> Any:
        if (table := model_part(model, "get_input_embeddings")) is not None:
            return table
        looked_up = ((part, self._lookups.get(id(part))) for part in model.modules())
        return next((part for part, found in looked_up if found is not None and torch.equal(found, ids)), None)

    def _new_pass(self, calls: list[Call], ids: Any) -> ForwardPass:
        seen = ForwardPass(calls, ids, self._table_of(calls[-1].module, ids))
        seen.model = model_around(seen.root, seen.backbone)
        named, encoded = calls[-1].named, getattr(self._thread, "encoded", None)
        if named.get("encoder_hidden_states") is not None:
            seen.record["source"] = encoded or {"input_ids": None, "attention_mask": None}
            seen.match = getattr(self._thread, "encoded_match", None)
            labels = nearest_argument(calls, "labels", ids.shape)
            seen.masks = {} if labels is None else {"labels": labels.tolist()}
        else:
            # A trainer may have taken the labels out of the batch, or have made others.
            seen.match = self._loader.find(seen.ids)
            for name, mask in seen.match.masks(ids.shape[1]).items() if seen.match else ():
                seen.masks[f"batch.{name}" if name in seen.masks else name] = mask
            seen.record["prompt_ends"] = self._generation.prompt_ends(seen)
        return seen

    def _start_pass(self, calls: list[Call], ids: Any, hidden: Any, is_backbone: bool) -> ForwardPass | None:
        for call in calls:
            call.holds_pass = True
        self._thread.latest = None
        if self._table_of(calls[-1].module, ids) is None:
            return None
        seen = self._new_pass(calls, ids)
        if model_part(seen.model, "get_encoder") is seen.backbone and seen.model.config.is_encoder_decoder:
            self._thread.encoded = {name: seen.record[name] for name in ("input_ids", "attention_mask")}
            self._thread.encoded_match = seen.match
            return None
        if not hidden.requires_grad:
            if not any(weight.requires_grad for weight in self._originals.get(seen.root, seen.root).parameters()):
                return None  # A reference model.
            hidden.requires_grad_()  # Only a layer on top is trained.
        if is_backbone and any(seen.record["document_starts"]) and hidden.shape[:2] == ids.shape:
            seen.record["documents_attend"] = self._documents_attend(calls[-1], hidden, seen)
        seen.watch(hidden)
        self._thread.latest = weakref.ref(seen)
        self._pending.append(seen)
        self._run.records.add(Reached("model"))
        return seen

    def _documents_attend(self, call: Call, hidden: Any, seen: ForwardPass) -> bool | None:
        key = (id(call.module), call.module.training)
        if key not in self._attends:
            self._run.is_paused = True
            try:
                self._attends[key] = documents_attend(call, hidden, seen.record["document_starts"], seen.rows)
            except Exception:  # Such as a lack of memory. The step itself can still be measured.
                self._attends[key] = None
            finally:
                self._run.is_paused = False
        return self._attends[key]

    # Backward

    def _backward(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        if "cut_cross_entropy" in sys.modules and skips_small_gradients(args[0] if args else kwargs.get("tensors")):
            for seen in self._pending:
                seen.record["may_underflow"] = True
        self._run.backward_depth += 1
        try:
            result = original(*args, **kwargs)
        finally:
            self._run.backward_depth -= 1
        # Checkpointing calls this within a backward pass, and tiled layers within a forward pass.
        is_inner = self._run.backward_depth or getattr(self._thread, "calls", None)
        keeps_graph = kwargs.get("retain_graph") or any(value is True for value in args[2:3])
        if not is_inner and not keeps_graph:
            self._end_step()
        return result

    def _end_step(self) -> None:
        reached = [seen for seen in self._pending if seen.reached is not None]
        if not reached and (self._pending or not self._has_new_call):
            return  # A part of the loss, whose gradient has yet to reach the model.
        self._pending = deque((seen for seen in self._pending if seen.reached is None), self._pending.maxlen)
        self._run.has_stepped, self._has_new_call = True, False
        is_finite = all(seen.is_finite for seen in reached)
        if not reached:
            self.unrecognised += 1
        elif is_finite and not all(seen.says_nothing for seen in reached):
            self._take(reached)
        else:
            self.passed_over += 1
            self._silent = self._silent or reached
        if self.steps >= self.wanted or self.passed_over + self.unrecognised > _SPARE_STEPS * self.wanted:
            self._run.end()
        # For a loop that changes weights by itself. A scaler must see the overflow, to lower its scale.
        if is_finite or not self._run.optimizers:
            for weight in (weight for root in self._run.roots for weight in root.parameters()):
                if weight.grad is not None:
                    weight.grad.detach().zero_()

    def _take(self, passes: list[ForwardPass]) -> None:
        self.steps += 1
        results = [{"step": self.steps, **seen.result()} for seen in passes]
        if are_ranked(passes):
            half = sum(len(seen.ids) for seen in passes) // 2
            directions = iter([1] * half + [-1] * half)
            for result in results:
                result["directions"] = [next(directions) for _ in result["input_ids"]]
        self.results += results
        if self.shown is None:
            self.shown = seen = next((seen for seen in passes if seen.trains_tokens), passes[0])
            parts = (seen.root, seen.model, seen.table)
            seen.root, seen.model, seen.table = (self._originals.get(part, part) for part in parts)
            weights = {id(weight) for weight in seen.root.parameters()}
            held = {id(it) for found in self._run.optimizers for group in found.param_groups for it in group["params"]}
            # An optimizer of flattened or master weights holds none of the model's own.
            optimized = held if held & weights else None
            # A push and a pull on the same token may cancel out.
            only_pulls = all(result["trains"] == "tokens" and -1 not in result["directions"] for result in results)
            used = seen.ids[seen.reached] if only_pulls else None
            pulled = seen.pulls.targets[seen.pulls.targets >= 0] if seen.pulls and only_pulls else None
            head = model_part(seen.model, "get_output_embeddings")
            self.tables = {
                "input": table_facts(seen.table, optimized, used),
                "output": None if head is None else table_facts(head, optimized, pulled),
            }


def model_around(root: Any, backbone: Any) -> Any:
    """The outermost `transformers` model that holds the backbone. Code with a fused loss calls the backbone alone."""
    base = loaded_class("transformers.modeling_utils", "PreTrainedModel")
    is_alone = root is backbone and isinstance(backbone, base)
    if is_alone and backbone not in _MODELS_AROUND:
        holders = [model for model in alive(base) if any(part is backbone for part in model.modules())]
        _MODELS_AROUND[backbone] = weakref.ref(max(holders, key=lambda model: len([*model.modules()])))
    if is_alone:
        return _MODELS_AROUND[backbone]() or backbone
    models = (model for model in root.modules() if isinstance(model, base))
    return next((model for model in models if any(part is backbone for part in model.modules())), backbone)


_MODELS_AROUND: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
