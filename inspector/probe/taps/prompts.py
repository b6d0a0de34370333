"""Notes what a model is asked where nothing is trained: through `generate`, or in a call without gradients."""

from __future__ import annotations

import itertools
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from inspector.probe.libraries import is_table, model_part, torch
from inspector.probe.records import MOST_ROWS, LoaderEnd, MeansToTrain, ModelInput
from inspector.probe.state import RunState
from inspector.probe.taps.calls import Call
from inspector.probe.taps.generation import prompt_ids
from inspector.probe.taps.gradient import ForwardPass
from inspector.probe.taps.holdings import short_name
from inspector.probe.taps.model import model_around
from inspector.probe.taps.texts import TextTap

_MOST_CALLS = 1000
"""Unless a number of rows is asked for."""
_REPLY_TOKENS, _SHOWN_ROWS = 2, 16
_TRAINING_CODE = re.compile(rb"\.(train|fit|backward)\(|Trainer\b|\boptim\b")


def shows_training(script: Path) -> bool:
    with suppress(OSError):
        return bool(_TRAINING_CODE.search(script.read_bytes()))
    return False


class FirstCall(NamedTuple):
    seen: ForwardPass
    given: ModelInput
    stop_ids: list[int] | None
    """None where the code also stops in a way of its own."""


class PromptTap:
    def __init__(self, run: RunState, texts: TextTap, most_rows: int) -> None:
        self.first_calls: dict[str, FirstCall] = {}
        """By purpose."""
        self.on_first_call: Callable[[FirstCall], object] = lambda call: None
        self.may_train = True
        """The code is then left to run as it would, since its training may be yet to come."""
        self._is_full = False
        self._run, self._texts, self._most_rows = run, texts, most_rows
        self._thread = threading.local()
        self._rows = self._calls = self._extensions = 0
        self._opening: tuple[Any, Any, Any] | None = None
        self._latest: Any = None
        run.patches.wrap("transformers.generation.utils:GenerationMixin.generate", self._generate)
        run.patches.wrap("transformers.modeling_utils:PreTrainedModel.__call__", self._call)

    def guess_from_script(self) -> None:
        """For a whole process, whose script shows whether it means to train."""

        def make_trainer(original: Any, *args: Any, **kwargs: Any) -> Any:
            self.expect_training()
            return original(*args, **kwargs)

        def look(_: Any) -> None:
            script = getattr(sys.modules["__main__"], "__file__", None)
            if script not in (None, __file__) and shows_training(Path(str(script))):
                self.expect_training()

        self.may_train = False
        self._run.patches.after_import("torch", look)
        self._run.patches.wrap("transformers.trainer:Trainer.__init__", make_trainer)

    def expect_training(self) -> None:
        self.may_train = True
        self._run.records.add(MeansToTrain())

    @contextmanager
    def _inside(self) -> Iterator[None]:
        self._thread.is_inside = True
        try:
            yield
        finally:
            self._thread.is_inside = False

    @property
    def _is_watching(self) -> bool:
        run = self._run
        return not (run.is_paused or run.has_stepped or run.optimizers or getattr(self._thread, "is_inside", False))

    def _generate(self, original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._is_watching:
            return original(model, *args, **kwargs)

        def setting(name: str) -> list[Any]:
            configs = (kwargs.get("generation_config"), *args[1:2], model.generation_config)
            values = (kwargs.get(name), *(getattr(config, name, None) for config in configs))
            value: Any = next((it.tolist() if hasattr(it, "tolist") else it for it in values if it is not None), [])
            return [*value] if isinstance(value, (list, tuple)) else [value]

        ids = prompt_ids(args, kwargs)
        own_stops, mask = kwargs.get("stopping_criteria") or [], kwargs.get("attention_mask")
        if ids is not None:
            stops, pads = setting("eos_token_id"), setting("pad_token_id")
            # Where the pad token is no stop token, `generate` makes the mask itself.
            if mask is None and pads and pads[0] not in stops and (ids == pads[0]).any():
                mask = ids != pads[0]
            known_stops = None if own_stops or setting("stop_strings") else stops
            self._note("prompts", model, ids, mask, {*stops, *pads}, known_stops)
        if not self.may_train and len(args) < 4:
            self._run.cuts_replies = True
            kwargs["stopping_criteria"] = [*own_stops, _short_reply()]
        with self._inside():
            return original(model, *args, **kwargs)

    def _call(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if torch.is_grad_enabled() or not self._is_watching:
            return original(module, *args, **kwargs)
        named = Call(module, args, kwargs).named
        if is_table(ids := named.get("input_ids")):
            self._called(model_around(module, module), ids, named)
        with self._inside():
            return original(module, *args, **kwargs)

    def _called(self, model: Any, ids: Any, named: dict[str, Any]) -> None:
        """A loop that writes by itself calls the model again with one more token, or with only that and a cache."""
        cache, latest, self._latest = named.get("past_key_values"), self._latest, ids
        is_cached = cache is not None and bool(getattr(cache, "get_seq_length", lambda: len(cache))())
        if ids.shape[1] == 1 if is_cached else latest is not None and torch.equal(ids[:, :-1].cpu(), latest.cpu()):
            self._extensions += 1
            if self._extensions == 2 and self._opening:
                self._note("prompts", *self._opening, set(), None)
            if is_cached or self._extensions > 1:
                return
        else:
            self._extensions, self._opening = 0, None if is_cached else (model, ids, named.get("attention_mask"))
        if not is_cached:
            is_causal = model.can_generate() and not model.config.is_encoder_decoder
            self._note("choices" if is_causal else "inputs", model, ids, named.get("attention_mask"), {0}, None)

    def _note(self, purpose: str, model: Any, ids: Any, mask: Any, pads: set[int], stop_ids: list[int] | None) -> None:
        if (table := model_part(model, "get_input_embeddings")) is None or not ids.numel() or self._has_enough():
            return
        rows, is_masked = ids.tolist(), mask is not None
        if is_masked:
            flags = (mask != 0).long().tolist() if mask.shape == ids.shape else [[1] * len(row) for row in rows]
        else:
            padding = getattr(self._texts.latest, "padding", None)
            flags = _unpadded(rows, pads | {padding["pad_id"]} if isinstance(padding, dict) else pads)
        given = ModelInput(purpose, short_name(model.name_or_path), rows, flags, is_masked)
        self._run.records.add(given)
        self._rows, self._calls = self._rows + len(rows), self._calls + 1
        if purpose not in self.first_calls:
            shown = ids[:_SHOWN_ROWS]
            seen = ForwardPass([Call(model, (), {"attention_mask": torch.tensor(flags[:_SHOWN_ROWS])})], shown, table)
            seen.model = model
            self.first_calls[purpose] = FirstCall(seen, given, stop_ids)
            self.on_first_call(self.first_calls[purpose])

    def _has_enough(self) -> bool:
        has_enough = self._rows >= self._most_rows or (self._calls >= _MOST_CALLS and self._most_rows == MOST_ROWS)
        if has_enough and not self._is_full:
            self._is_full = True
            self._run.records.add(LoaderEnd("enough"))
            if not self.may_train:
                self._run.end()
        return has_enough


def _short_reply() -> Callable[..., Any]:
    """A stopping criterion, which unlike a length does not clash with the code's own settings."""
    written = itertools.count(1)
    return lambda ids, *_, **__: torch.full((len(ids),), next(written) >= _REPLY_TOKENS, device=ids.device)


def _unpadded(rows: list[list[int]], pads: set[int]) -> list[list[int]]:
    """The mask that the rows would have had. A run of one id that all rows have at an end is no padding."""

    def padding(ends: list[list[int]]) -> list[int]:
        runs = [len([*itertools.takewhile(end[0].__eq__, end[:-1])]) * (end[0] in pads) for end in ends]
        shared = min(runs)
        return [run - shared for run in runs]

    sides = zip(padding(rows), padding([row[::-1] for row in rows]))
    return [
        [int(left <= at < len(rows[0]) - right or at == left) for at in range(len(rows[0]))] for left, right in sides
    ]
