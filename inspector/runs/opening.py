"""Reads a saved run's file, and gives the lane and the case that stand for it."""

import gzip
import json
import re
import zlib
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from inspector import recipes
from inspector.core.access import MB, Access
from inspector.core.case import Case, Lane
from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.core.files import parse_json, read_bytes
from inspector.engines.saved_run import MOST_BYTES
from inspector.inputs.measured import measured_row
from inspector.probe.records import RECORDS_SUFFIX
from inspector.runs import NO_TOKENIZER
from inspector.runs.first_steps import first_steps
from inspector.runs.saved import SavedRun, is_saved_run, parse_run

_MOST_UNPACKED_BYTES = 20_000 * MB
# However short a record is, it takes time to read.
_LEAST_RECORD_BYTES = 200


def read_run(path: Path, access: Access) -> SavedRun:
    document = parse_json(read_bytes(path, access.limits.upload_bytes or MOST_BYTES), path.name)
    if not is_saved_run(document):
        raise InspectorError(f"{path.name} is not a saved run. `inspector run --save` and the probe write one.")
    return parse_run(document)


def open_run(path: Path, access: Access, source: str | None = None) -> Case:
    """The measured steps alone. `source` is what a lane calls this file, such as an upload's name."""
    run = read_run(path, access)
    row, limits = steps_example(run).row, access.limits
    if len(row["input_ids"]) > limits.sequences or len(json.dumps(row)) > limits.example_bytes:
        raise InspectorError(
            f"The run's batches are over the limit of {limits.sequences:,} rows or {limits.example_bytes / 1e6:g} MB. "
            "Open it with `inspector show` on your own machine."
        )
    return Case(row, (own_lane(run, source or str(path)),))


def steps_example(run: SavedRun) -> Example:
    given = first_steps(run)
    return Example(measured_row(given), "ids", (given,))


def own_lane(run: SavedRun, source: str) -> Lane:
    """The saved file is its tokenizer."""
    name = run.model.name or (run.tokenizer and run.tokenizer.name) or "the run"
    return Lane(tokenizer=source if run.tokenizer else NO_TOKENIZER, name=name, recipe=_recipe(run))


def _recipe(run: SavedRun) -> str | None:
    """It gives advice in the trainer's own words. Of its modelled releases, the last one up to the run's is taken."""

    def numbers(version: str | None) -> list[int]:
        return [*map(int, re.findall(r"\d{1,9}", version or "")[:3])]

    for library, version in run.libraries.items():
        releases = [recipe for recipe in recipes.every() if recipe.trainer and recipe.name.replace("-", "") == library]
        if releases:
            return next((it for it in releases if numbers(it.version) <= numbers(version)), releases[-1]).pinned
    return None


@contextmanager
def unpacked_records(run: SavedRun, access: Access) -> Iterator[Path]:
    """A folder with the records that the probe put in the run, if any."""
    left = most = access.limits.dataset_bytes or _MOST_UNPACKED_BYTES
    # A record is parsed whole, which takes many times its bytes.
    longest = 2 * access.limits.example_bytes if access.limits.tokens else most
    with TemporaryDirectory(prefix="inspector-run-") as name:
        try:
            with (
                gzip.open(BytesIO(b64decode(run.records or ""))) as packed,
                Path(name, f"0{RECORDS_SUFFIX}").open("wb") as file,
            ):
                while left >= 0 and (part := packed.readline(longest + 1)):
                    if len(part) > longest:
                        raise InspectorError(f"A batch or text of the run is over the limit of {longest / MB:g} MB.")
                    left -= max(file.write(part), _LEAST_RECORD_BYTES)
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InspectorError("The run's rows are damaged. Measure the run again.") from error
        if left < 0:
            raise InspectorError(f"The run's rows are over the limit of {most // MB:,} MB. Measure it with fewer rows.")
        yield Path(name)
