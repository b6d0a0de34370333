"""Fixes for given labels. The function that makes a fix is also the code shown with it, so the two cannot differ."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from inspector.core.batch import Batch
from inspector.core.fix import Fix


def train_end_token(input_ids: list[int], labels: list[int], end_id: int) -> None:
    for at in range(1, len(labels)):
        is_repeat = end_id in input_ids[max(at - 2, 0) : at]
        if input_ids[at] == end_id and labels[at - 1] != -100 and not is_repeat:
            labels[at] = end_id


def train_replies(input_ids: list[int], labels: list[int], header_ids: list[int], end_id: int) -> None:
    is_reply = False
    for at in range(len(labels)):
        labels[at] = input_ids[at] if is_reply else -100
        follows_header = list(input_ids[max(at + 1 - len(header_ids), 0) : at + 1]) == header_ids
        is_reply = follows_header or (is_reply and input_ids[at] != end_id)


def mask_padding(attention_mask: list[int], labels: list[int]) -> None:
    for at in range(len(labels)):
        if attention_mask[at] == 0:
            labels[at] = -100


def mask_pad_id(labels: list[int], pad_id: int) -> None:
    for at in range(len(labels)):
        if labels[at] == pad_id:
            labels[at] = -100


def undo_shift(labels: list[int]) -> None:
    for at in range(len(labels) - 1, 0, -1):
        labels[at] = labels[at - 1]
    labels[0] = -100


def shift(labels: list[int]) -> None:
    for at in range(len(labels) - 1):
        labels[at] = labels[at + 1]
    labels[-1] = -100


def relabelled(batch: Batch, summary: str, change: Callable[..., None], **constants: Any) -> Iterator[Fix]:
    """`change` edits one row's labels in place. Its other parameters are named after the batch's keys, or constants."""
    keys = batch.example.given.editable if batch.example.given else {}
    names = [name for name in inspect.signature(change).parameters if name not in constants]
    if not all(name in keys for name in names):
        return
    columns = {name: batch.example.row[keys[name]] for name in names}
    is_batch = isinstance(columns["labels"][0], list)
    tables = {name: [[*row] for row in (values if is_batch else [values])] for name, values in columns.items()}
    if any([*map(len, table)] != [*map(len, tables["labels"])] for table in tables.values()):
        return
    for row in zip(*tables.values(), strict=True):
        change(*row, **constants)
    arguments = [
        *(name + "[row]" * is_batch for name in names),
        *(f"{name}={value}" for name, value in constants.items()),
    ]
    call = "for row in range(len(labels)):\n    " * is_batch + f"{change.__name__}({', '.join(arguments)})"
    labels = tables["labels"] if is_batch else tables["labels"][0]
    yield Fix(
        summary,
        f"{inspect.getsource(change)}\n{call}",
        fields={(keys["labels"],): labels},
        repairs=change is mask_padding,
    )
