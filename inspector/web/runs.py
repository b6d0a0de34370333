"""Opens a saved run that was uploaded, and hands out the probe that writes one."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inspector.core.access import Access
from inspector.core.budget import TooManyTokens
from inspector.core.errors import InspectorError
from inspector.core.files import decode_text, parse_json, read_bytes
from inspector.engines.saved_run import MOST_BYTES
from inspector.inputs.parsing_cost import check_json
from inspector.runs import PROBE_NAME, probe_source
from inspector.runs.case import run_case
from inspector.runs.saved import is_saved_run
from inspector.web.sharing import opened_case
from inspector.web.uploads import Upload, as_tokenizer

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
# A measured token has about twice the values of a given one: also its position, its target and the batch's own masks.
_GROWTH = 2


def open_saved_run(path: Path, access: Access) -> dict[str, Any]:
    """The file is kept, because it is also the lane's tokenizer."""
    text = decode_text(read_bytes(path, access.limits.upload_bytes or MOST_BYTES), path.name)
    if limit := access.limits.tokens:
        _check_values(text, limit, path.name)
    if not is_saved_run(document := parse_json(text, path.name)):
        raise InspectorError(f"{path.name} is no saved run, though it holds one. Give the run as a file of its own.")
    kept = as_tokenizer({path.name: path}, Upload(), access)
    return {"name": path.name, **kept, **opened_case(run_case(document, kept["source"], access), access)}


def _check_values(text: str, limit: int, name: str) -> None:
    """The tokenizer's files are strings, which are cheap to parse however many commas they hold."""
    try:
        check_json(_STRING.sub("", text, count=limit), _GROWTH * limit)
    except TooManyTokens:
        raise TooManyTokens(
            f"{name} is past this server's limit of {limit:,} tokens. Open it with the inspector on your own machine."
        ) from None


def give_probe(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    return {"name": PROBE_NAME, "text": probe_source()}


HANDLERS = (give_probe,)
