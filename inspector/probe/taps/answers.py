"""Finds the rows that say what a span should spell, since a batch holds only its positions."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from inspector.probe.records import RowAnswers
from inspector.probe.state import RunState


class AnswerTap:
    def __init__(self, run: RunState) -> None:
        self._run = run
        self._mapped: list[Any] = []
        """Datasets with a column of answers, which a `map` usually removes."""
        self.class_names: list[list[str]] = []
        run.patches.wrap("datasets.arrow_dataset:Dataset.map", self._map)

    def _map(self, original: Any, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        features = [getattr(feature, "feature", feature) for feature in dataset.features.values()]
        self.class_names += [[*it.names] for it in features if type(it).__name__ == "ClassLabel"]
        result = original(dataset, *args, **kwargs)
        if "start_positions" in result.column_names and "start_positions" not in dataset.column_names:
            self._mapped.append(dataset)
        return result

    def note(self, loaded: Any, most_rows: int) -> None:
        """`loaded` is the loader's dataset. A script's own keeps its rows in a list."""
        holders = (loaded, type(loaded), sys.modules["__main__"])
        values = (value for holder in holders for value in getattr(holder, "__dict__", {}).values())
        lists = [it for it in values if type(it) is list and it and type(it[0]) is dict]
        for rows in [dataset.with_format(None) for dataset in self._mapped] or lists:
            for row in islice(rows, most_rows):
                if not (names := [name for name in row if "answer" in str(name).lower()]):
                    break
                texts = [value for name, value in row.items() if isinstance(value, str) and name not in names]
                answers = [text for name in names for text in _texts_in(row[name]) if text]
                has_text = any(not isinstance(row[name], (int, float)) for name in names)
                if has_text and len(texts) > 1:
                    self._run.records.add(RowAnswers(texts, answers))


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (Mapping, list, tuple)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)
