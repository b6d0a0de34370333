"""Reads the probe's records, while its processes go on writing them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from inspector.core.errors import InspectorError
from inspector.probe.records import RECORDS_SUFFIX


class RecordReader:
    """Each pass over it gives the records of its kinds that are new. They are checked, since a saved run holds some."""

    def __init__(self, folder: Path, *kinds: type) -> None:
        self._folder, self._kinds = folder, {kind.__name__.encode(): TypeAdapter[Any](kind) for kind in kinds}
        self._read_to: dict[Path, int] = {}

    def __iter__(self) -> Iterator[Any]:
        return (record for _, record in self.by_process())

    def by_process(self) -> Iterator[tuple[str, Any]]:
        for path in sorted(self._folder.glob(f"*{RECORDS_SUFFIX}")):
            with path.open("rb") as file:
                file.seek(self._read_to.setdefault(path, 0))
                for line in file:
                    if not line.endswith(b"\n"):
                        break
                    self._read_to[path] += len(line)
                    tag, _, fields = line.partition(b" ")
                    if kind := self._kinds.get(tag):
                        try:
                            record = kind.validate_python(json.loads(fields))
                        except (ValueError, RecursionError) as error:
                            raise InspectorError("The run's rows are damaged. Measure the run again.") from error
                        yield path.stem, record
