"""What the taps and guards of one process share."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from inspector.probe.patches import Patches
from inspector.probe.records import Records, Refusal


class RunState:
    def __init__(self, folder: Path, on_end: Callable[[], NoReturn], has_stand_in: bool = False) -> None:
        self.patches, self.records = Patches(), Records(folder)
        self.folder = folder
        """For all processes of the command. It is removed at the end."""
        self.has_stand_in = has_stand_in
        self.cuts_replies = False
        self.has_stepped = False
        self.is_paused = False
        """The probe itself is calling the model, or has seen enough of it."""
        self.backward_depth = 0
        self.roots: weakref.WeakSet[Any] = weakref.WeakSet()
        """The modules that were called, from outside any other, with gradients on."""
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.end_step: Callable[[], None] = lambda: None
        """Takes the gradients that have arrived as one step. After the last step it does not return."""
        self.refusal: str | None = None
        self._on_end = on_end
        self.patches.on_missed_guard = lambda target: self.refuse(
            f"This release of {target.partition(':')[0].partition('.')[0]} has no {target.replace(':', '.')}, through "
            "which the inspector keeps a run harmless. Update the inspector."
        )

    def end(self) -> NoReturn:
        self.is_paused = True
        self._on_end()

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = reason
        self.records.add(Refusal(reason))
        self.end()
