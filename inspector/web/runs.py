"""Opens a saved run that was uploaded, and hands out the probe that writes one."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from inspector.core.access import Access
from inspector.core.budget import TooManyTokens
from inspector.core.errors import InspectorError
from inspector.core.files import parse_json, read_bytes
from inspector.engines.saved_run import MOST_BYTES
from inspector.inputs.parsing_cost import check_json
from inspector.runs.bundle import PROBE_NAME, probe_source
from inspector.runs.opening import run_case
from inspector.runs.saved import is_saved_run
from inspector.web.sharing import opened_case
from inspector.web.uploads import Upload, as_tokenizer

_NO_MARK = re.compile(r"[^,\[{]+")
_CHUNK = 1 << 18
# A measured token has about twice the values of a given one: also its position, its target and the batch's own masks.
_GROWTH = 2


def open_saved_run(path: Path, access: Access) -> dict[str, Any]:
    """The file is kept, because it is also the lane's tokenizer."""
    if limit := access.limits.tokens:
        _check_values(path, limit)
    document = parse_json(read_bytes(path, access.limits.upload_bytes or MOST_BYTES), path.name)
    if not is_saved_run(document):
        raise InspectorError(f"{path.name} is not a saved run, though it holds one. Give the run as a file of its own.")
    kept = as_tokenizer({path.name: path}, Upload(), access)
    return {"name": path.name, **kept, **opened_case(run_case(document, kept["source"], access), access)}


def _check_values(path: Path, limit: int) -> None:
    """Before the file is in memory. The tokenizer's files are strings, whose commas cost nothing."""
    marks = ""
    try:
        for part in _outside_strings(path):
            check_json(marks := marks + _NO_MARK.sub("", part), _GROWTH * limit)
    except TooManyTokens:
        raise TooManyTokens(
            f"{path.name} is past this server's limit of {limit:,} tokens. Open it with an inspector of your own."
        ) from None


def _outside_strings(path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    is_inside, escape = False, ""
    with path.open(encoding=encoding, errors="replace") as text:
        while chunk := text.read(_CHUNK):
            chunk = (escape + chunk).replace("\\\\", "")
            escape = "\\" * chunk.endswith("\\")
            parts = chunk.replace('\\"', "").split('"')
            yield "".join(parts[is_inside::2])
            is_inside ^= len(parts) % 2 == 0


def give_probe(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    return {"name": PROBE_NAME, "text": probe_source()}


HANDLERS = (give_probe,)
