"""A made-up row of the shape that a lane's settings expect, for a config that comes without data."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from inspector import recipes
from inspector.api.report import run
from inspector.core.access import Access
from inspector.core.case import BUILTIN, Case, Lane
from inspector.core.errors import InspectorError
from inspector.rules import samples

_QUESTION, _GOOD, _BAD = "What is the capital of Peru?", "The capital of Peru is Lima.", "Peru has no capital."
_ASKED = [{"role": "user", "content": _QUESTION}]
_ROWS: list[dict[str, Any]] = [
    samples.chat(_QUESTION, _GOOD),
    {"conversations": [{"from": "human", "value": _QUESTION}, {"from": "gpt", "value": _GOOD}]},
    {"instruction": _QUESTION, "input": "", "output": _GOOD},
    {"prompt": _QUESTION, "completion": f" {_GOOD}"},
    {
        "prompt": _ASKED,
        "chosen": [{"role": "assistant", "content": _GOOD}],
        "rejected": [{"role": "assistant", "content": _BAD}],
    },
    samples.SHAREGPT_PAIR,
    {"instruction": _QUESTION, "input": "", "chosen": _GOOD, "rejected": _BAD},
    {"prompt": _QUESTION, "chosen": f" {_GOOD}", "rejected": f" {_BAD}"},
    {"prompt": _QUESTION, "completion": f" {_GOOD}", "label": True},
    {"text": f"{_QUESTION} {_GOOD}"},
]


def fitting_row(lane: Lane, access: Access) -> dict[str, Any]:
    """The first that the trainer keeps with the fewest faults. Those that remain are the config's own."""
    misfits = [*_misfits(lane, access)] or [*_misfits(lane.edited({"tokenizer": BUILTIN}), access)]
    return min(misfits, key=lambda pair: pair[0])[1] if misfits else _ROWS[0]


def _misfits(lane: Lane, access: Access) -> Iterator[tuple[tuple[bool, int], dict[str, Any]]]:
    own_names = {usual: own for own, usual in recipes.find(lane.recipe or "").named_columns(lane.options).items()}
    for usual in _ROWS:
        row = {own_names.get(name, name): value for name, value in usual.items()}
        with suppress(InspectorError):
            (result,) = run(Case(row, (lane,)), access).lanes
            if result.error:
                return
            yield (not any(it.trained_count for it in result.sequences), len(result.faults)), row
