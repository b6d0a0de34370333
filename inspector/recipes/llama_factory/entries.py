"""A dataset's entry in `dataset_info.json`: which columns and role tags LLaMA-Factory reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from inspector.core.access import Access
from inspector.core.case import Lane, validate
from inspector.core.errors import InspectorError, unknown_name
from inspector.core.files import parse_json, read_bytes
from inspector.recipes.llama_factory.options import LlamaFactoryOptions
from inspector.recipes.recipe import Quota, Row

DEFAULT_COLUMNS = {"prompt": "instruction", "query": "input", "response": "output", "messages": "conversations"}
DEFAULT_TAGS = {
    **{"role_tag": "from", "content_tag": "value", "user_tag": "human", "assistant_tag": "gpt"},
    **{"observation_tag": "observation", "function_tag": "function_call", "system_tag": "system"},
}
OPENAI_TAGS = DEFAULT_TAGS | {
    **{"role_tag": "role", "content_tag": "content", "user_tag": "user", "assistant_tag": "assistant"},
    **{"observation_tag": "tool"},
}
_FORMATTINGS = ("alpaca", "sharegpt", "openai")
_ENTRY_KEYS = {"file_name", "formatting", "ranking", "columns", "tags", "hf_hub_url", "ms_hub_url", "script_url"}
_USUAL_COLUMNS = {
    "prompt": ("instruction", "prompt", "question"),
    "query": ("input",),
    "response": ("output", "completion", "response", "answer"),
    "messages": ("conversations", "messages"),
    "kto_tag": ("kto_tag", "label"),
    **{name: (name,) for name in ("system", "history", "tools", "chosen", "rejected")},
}


@dataclass(frozen=True)
class DatasetEntry:
    formatting: str
    ranking: bool
    columns: Mapping[str, str]
    tags: Mapping[str, str]
    is_assumed: bool = False

    def to_dict(self) -> dict[str, Any]:
        tags = {} if self.tags == DEFAULT_TAGS else {"tags": dict(self.tags)}
        return {"formatting": self.formatting, "ranking": self.ranking, "columns": dict(self.columns), **tags}


def entry_for(row: Row, options: LlamaFactoryOptions, access: Access) -> DatasetEntry:
    if options.dataset_info is None:
        return assumed_entry(row, options.formatting, is_kto=options.stage == "kto")
    info = options.dataset_info
    return _parsed(chosen_entry(read_info(info, access) if isinstance(info, str) else info, options.dataset))


def with_data_entry(lane: Lane, info: Any, data_name: str | None, access: Access) -> Lane:
    whole = read_info(info, access) if isinstance(info, str) else info
    entry = chosen_entry(whole, str(lane.options.get("dataset") or data_name or "") or None)
    return lane.edited({"options": {"dataset_info": entry, "dataset": None}})


def with_row_entry(lane: Lane, row: Row, access: Access) -> Lane:
    entry = entry_for(row, validate(LlamaFactoryOptions, lane.options, "option"), access)
    return lane.edited({"options": {"dataset_info": entry.to_dict(), "dataset": None}})


def named_columns(options: Mapping[str, Any]) -> dict[str, str]:
    entry = options.get("dataset_info")
    columns = entry.get("columns") if isinstance(entry, dict) else None
    mapped = columns.items() if isinstance(columns, dict) else ()
    return {str(own): DEFAULT_COLUMNS.get(key) or str(key) for key, own in mapped}


def quota(options: Mapping[str, Any]) -> Quota | None:
    """The entry's rows are drawn first, and the config then keeps the first of those."""
    entry, first = options.get("dataset_info"), options.get("max_samples")
    drawn = entry.get("num_samples") if isinstance(entry, dict) else None
    if not isinstance(drawn, int) or drawn < 0:
        return Quota(int(first), "max_samples") if first else None
    return Quota(int(first), "max_samples", True) if first and first < drawn else Quota(drawn, "num_samples", True)


def _usual_formatting(row: Row) -> str:
    if row.get("conversations") is not None:
        return "sharegpt"
    if (messages := row.get("messages")) is None:
        return "alpaca"
    has_calls = isinstance(messages, list) and any(isinstance(m, dict) and m.get("tool_calls") for m in messages)
    return "openai" if has_calls or isinstance(row.get("tools"), list) else "sharegpt"


def assumed_entry(row: Row, formatting: str | None = None, *, is_kto: bool = False) -> DatasetEntry:
    """The entry that a user would write for this row."""
    columns = {
        key: name
        for key, names in _USUAL_COLUMNS.items()
        if (name := next((name for name in names if row.get(name) is not None), None)) and (is_kto or key != "kto_tag")
    }
    ranking = "chosen" in columns or isinstance(row.get("output"), list)
    tags = OPENAI_TAGS if columns.get("messages") == "messages" else DEFAULT_TAGS
    return DatasetEntry(formatting or _usual_formatting(row), ranking, columns, tags, is_assumed=True)


def chosen_entry(info: object, dataset: str | None) -> Any:
    """`info` is the whole file, or already one entry."""
    if not isinstance(info, dict):
        raise InspectorError('dataset_info must be a JSON object, such as {"my_data": {"file_name": "data.json"}}.')
    if not info or info.keys() & _ENTRY_KEYS:
        return info
    if dataset is None:
        if len(info) > 1:
            raise InspectorError(f"dataset_info has {len(info):,} entries. Name one with the option dataset.")
        return next(iter(info.values()))
    if dataset in info:
        return info[dataset]
    for entry in info.values():
        if isinstance(entry, dict) and str(entry.get("file_name")).rpartition("/")[2] == PurePath(dataset).name:
            return entry
    advice = "No entry of dataset_info has that name or file_name: add one, or set the option dataset."
    raise InspectorError(f"{unknown_name('dataset', dataset, [*info][:200])} {advice}")


def read_info(typed: str, access: Access) -> object:
    if not access.policy.reads_paths:
        raise InspectorError("This server reads no path. Give dataset_info as the entry itself, a JSON object.")
    path = Path(typed).expanduser().absolute()
    try:
        path = path / "dataset_info.json" if path.is_dir() else path
        return parse_json(read_bytes(path), path.name)
    except (OSError, ValueError) as error:
        raise InspectorError(f"Cannot read the dataset_info {typed}: {getattr(error, 'strerror', error)}.") from error


def _parsed(entry: object) -> DatasetEntry:
    if not isinstance(entry, dict):
        raise InspectorError('An entry of dataset_info must be a JSON object, such as {"file_name": "data.json"}.')

    def block(name: str, defaults: Mapping[str, str]) -> Mapping[str, str]:
        """Giving a block erases the default of every key that it leaves out."""
        given = entry.get(name, defaults)
        if not isinstance(given, dict) or not all(isinstance(value, str | None) for value in given.values()):
            raise InspectorError(f"`{name}` in dataset_info must be an object whose values are text.")
        return {key: value for key, value in given.items() if value}

    formatting = entry.get("formatting", "alpaca")
    if formatting not in _FORMATTINGS:
        raise InspectorError(unknown_name("formatting in dataset_info", str(formatting), _FORMATTINGS))
    return DatasetEntry(
        formatting, bool(entry.get("ranking")), block("columns", DEFAULT_COLUMNS), block("tags", DEFAULT_TAGS)
    )
