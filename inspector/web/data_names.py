"""The names that a dataset uses for its columns, message keys and roles, for the dropdowns that map them."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from inspector.core.access import Access
from inspector.core.errors import InspectorError
from inspector.dataset.columns import MAPPED_COLUMNS
from inspector.dataset.mapping import Renaming, readable_rows
from inspector.dataset.records import Record, Scan
from inspector.dataset.sources import Data

_MOST_ROWS, _MOST_CHARACTERS, _MOST_NAMES = 5000, 10_000_000, 40
# One name for each meaning: with every trainer's spelling of ids and masks, a dropdown would have hundreds.
_OFFERED_COLUMNS = (
    *("prompt", "completion", "text", "messages", "conversations", "chosen", "rejected", "system", "tools"),
    *("instruction", "input", "output", "history", "label", "target", "text_pair", "tokens", "pair", "segments"),
    *("chat_template_kwargs", "input_ids", "labels", "attention_mask", "loss_mask", "position_ids", "seq_lengths"),
    *("prompt_ids", "completion_ids", "chosen_input_ids", "rejected_input_ids", "chosen_labels", "rejected_labels"),
    *("ner_tags", "question", "context", "answers", "choices", "anchor", "positive", "negative"),
)


def names_in(data: Data, columns: Mapping[str, str], encoding: str | None, access: Access) -> dict[str, Any]:
    """Of the first rows. `columns` may say which key of a message holds its role."""
    try:
        head = [*_head(data.records(Scan(access.limits, encoding, frozenset(columns.values()))))]
    except LookupError:
        raise InspectorError(f"Unknown encoding {encoding!r}.") from None
    rows = [*readable_rows(head, Renaming())]
    messages = [message for row in rows for message in _messages(row)]
    role_keys = ("role", "from", columns.get("role"), columns.get("from"))
    found = {
        "columns": (name for row in rows for name in row),
        "fields": (f"{name}.{key}" for row in rows for name in row if isinstance(row[name], dict) for key in row[name]),
        "message_keys": (name for message in messages for name in message),
        "roles": (role for message in messages for role in map(message.get, role_keys) if isinstance(role, str)),
    }
    ours = {"usual_columns": sorted(MAPPED_COLUMNS), "offered_columns": _OFFERED_COLUMNS}
    return ours | {kind: [*dict.fromkeys(names)][:_MOST_NAMES] for kind, names in found.items()}


def _head(records: Iterator[Record]) -> Iterator[Record]:
    size = 0
    for record in islice(records, _MOST_ROWS):
        yield record
        if (size := size + len(record.text)) > _MOST_CHARACTERS:
            return


def _messages(row: Mapping[str, Any]) -> Iterator[dict[Any, Any]]:
    for name, value in row.items():
        if isinstance(value, list) and name != "tools":
            yield from (item for item in value if isinstance(item, dict))
