"""The names that a dataset of the `datasets` library gives its tags or classes."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from inspector.dataset.sources import Data


def class_names(data: Data) -> dict[str, list[str]]:
    """By column, in lower case."""
    found = {column.lower(): _names(feature) for column, feature in _features(data).items()}
    return {column: names for column, names in found.items() if names}


def _features(data: Data) -> Mapping[str, Any]:
    if hasattr(features := getattr(data.rows, "features", None), "to_dict"):
        return dict(features.to_dict())  # type: ignore[union-attr]
    if not data.shards or data.shards[0].path.suffix.lower() not in (".parquet", ".arrow"):
        return {}
    import pyarrow as pa
    import pyarrow.parquet as pq

    path = data.shards[0].path
    with suppress(pa.ArrowException, OSError, ValueError, LookupError, TypeError):
        schema = pq.read_schema(path) if path.suffix.lower() == ".parquet" else pa.ipc.open_stream(path).schema
        return dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    return {}


def _names(feature: Any) -> list[str]:
    inner = feature[0] if isinstance(feature, list) and feature else feature
    inner = inner.get("feature", inner) if isinstance(inner, dict) else None
    names = inner.get("names") if isinstance(inner, dict) else None
    return [*map(str, names)] if isinstance(names, list) else []
