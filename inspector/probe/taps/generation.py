"""Tells the text that the model wrote itself from the text that it was given."""

from __future__ import annotations

from collections import deque
from typing import Any

from inspector.probe.libraries import is_table
from inspector.probe.state import RunState
from inspector.probe.taps.gradient import ForwardPass


def prompt_ids(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Among the arguments of `generate`. None if it was given no ids."""
    return next(filter(is_table, (*args[:1], kwargs.get("input_ids"), kwargs.get("inputs"))), None)


class GenerationTap:
    def __init__(self, run: RunState) -> None:
        self._openings: deque[list[int]] = deque(maxlen=4096)
        """Each prompt, with the first token that followed."""
        run.patches.wrap("transformers.generation.utils:GenerationMixin.generate", self._generate)

    def _generate(self, original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        output = original(model, *args, **kwargs)
        ids = prompt_ids(args, kwargs)
        if ids is not None and is_table(rows := getattr(output, "sequences", output)):
            mask = kwargs.get("attention_mask")
            for at, written in enumerate(rows[:, ids.shape[1] : ids.shape[1] + 1].tolist()):
                source = at * len(ids) // len(rows)
                prompt = ids[source] if mask is None else ids[source][mask[source] != 0]
                self._openings.append([*prompt.tolist(), *written])
        return output

    def prompt_ends(self, seen: ForwardPass) -> list[int | None]:
        """For each row that the model wrote itself, where its own text starts."""
        ends: list[int | None] = []
        for at, row in enumerate(seen.record["input_ids"]):
            mask = (seen.record["attention_mask"] or [[1]] * len(seen.ids))[at]
            first = mask.index(1) if 1 in mask else 0
            found = (first + len(ids) - 1 for ids in self._openings if row[first : first + len(ids)] == ids)
            ends.append(next(found, None))
        return ends
