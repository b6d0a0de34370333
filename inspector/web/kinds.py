"""Tells what a file or a pasted text is, so that one drop zone can take them all."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal

from inspector.core.access import Access
from inspector.core.case import parse_case
from inspector.core.errors import InspectorError
from inspector.core.files import read_bytes
from inspector.dataset.columns import KNOWN_COLUMNS
from inspector.dataset.readers import SUFFIXES, data_suffix, token_arrays
from inspector.engines.archives import is_zip
from inspector.engines.formats import CONFIGURATION_FILES, TEMPLATE_FOLDER, has_standard_name, holds_saved_run
from inspector.inputs.pasted import read_pasted
from inspector.recipes import read_row
from inspector.recipes.configs import NotModelled, is_command, read_config
from inspector.runs.saved import is_saved_run
from inspector.serving.modelfile import is_modelfile
from inspector.serving.sources import holds_modelfile
from inspector.sharing import link, png
from inspector.web.uploads import holds_vocabulary

Kind = Literal["example", "case", "run", "dataset", "dataset_info", "config", "template", "modelfile", "tokenizer"]
_BY_SUFFIX: dict[str, Kind] = {
    **dict.fromkeys((".yaml", ".yml", ".sh", ".bat", ".ps1"), "config"),
    **dict.fromkeys((".jinja", ".jinja2", ".j2"), "template"),
    **dict.fromkeys((*(suffix for suffix in SUFFIXES if suffix != ".json"), ".gz"), "dataset"),
    ".png": "case",
}
_GLANCE = 1_000_000
_LIST_OF_OBJECTS = re.compile(r"\s*\[\s*\{")
_LINES_OF_OBJECTS = re.compile(r'\s*\{\s*".*\}[ \t\r]*\n\s*\{')
_MODEL_CONFIG = re.compile(r'"(model_type|architectures)"\s*:')
_MODEL_FILE = re.compile("model|optimizer|scheduler|training_args|rng_state")
_PRINTED_IDS, _OPENING = re.compile(r"input_ids|\A[\w(\[\s]{0,20}?(-?\d+[,\s]+){3}-?\d"), 2000
_JINJA = re.compile(r"\s*\{[%{#]")


def kind_of_file(path: Path, access: Access, *, is_alone: bool) -> Kind | None:
    """Among other files, as in a model's folder, only a clear sign counts."""
    name = path.name.lower()
    if holds_saved_run(path):
        return "run"
    if name == "dataset_info.json":
        return "dataset_info"
    if holds_modelfile("", name):
        return "modelfile"
    if has_standard_name(path) or is_zip(path) or name.endswith(".gguf") or path.parent.name == TEMPLATE_FOLDER:
        return "tokenizer"
    if not is_alone and (name in CONFIGURATION_FILES or name.endswith(".py")):
        return "tokenizer"
    if path.suffix.lower() in token_arrays.SUFFIXES and not _MODEL_FILE.search(name):
        return "dataset"
    if kind := _BY_SUFFIX.get(data_suffix(path)) or _BY_SUFFIX.get(path.suffix.lower()):
        return kind
    with path.open("rb") as file:
        head = file.read(_GLANCE)
    if head.startswith(png.SIGNATURE):
        return "case"
    start = head.decode(json.detect_encoding(head), "ignore")
    if _LINES_OF_OBJECTS.match(start) or (len(head) == _GLANCE and _LIST_OF_OBJECTS.match(start)):
        return "dataset"
    if name in CONFIGURATION_FILES and (name != "config.json" or _MODEL_CONFIG.search(start)):
        return "tokenizer"
    text = None
    with suppress(InspectorError):
        text = text_of(path, access)
    may_be_printed = path.suffix.lower() in (".txt", ".log", ".out") and may_be_printed_ids(start)
    if (
        text is not None
        and (is_alone or name.endswith(".json") or may_be_printed)
        and (kind := kind_of_text(text, access))
    ):
        return kind
    if name in CONFIGURATION_FILES or holds_vocabulary(path):
        return "tokenizer"
    if is_alone and text is not None and _is_meant_as_example(text):
        return "example"
    has_header = len(KNOWN_COLUMNS.intersection(re.split("[,;\t|]", start.partition("\n")[0].strip().lower()))) > 1
    return "dataset" if is_alone and (has_header or data_suffix(path) in SUFFIXES) else None


def kind_of_text(text: str, access: Access) -> Kind | None:
    if link.is_link(text):
        return "case"
    if _LINES_OF_OBJECTS.match(text):
        return "dataset"
    if _JINJA.match(text):
        return "template"
    try:
        document = read_pasted(text)
    except InspectorError:
        if _LIST_OF_OBJECTS.match(text):
            return "dataset"
    else:
        if is_saved_run(document):
            return "run"
        if holds_case(document):
            return "case"
        with suppress(InspectorError):
            read_row(document, access.limits)
            return "example"
    with suppress(InspectorError):
        with suppress(NotModelled):  # Reading it again tells the user which trainer it is for.
            read_config(text, access)
        return "config"
    if text.lstrip().startswith(("{", "[")):
        return None
    return "modelfile" if is_modelfile(text) else "config" if is_command(text) else None


def holds_case(document: object) -> bool:
    """Also one that is broken: opening it says how."""
    try:
        return parse_case(document).example is not document
    except InspectorError:
        return True


def text_of(path: Path, access: Access) -> str:
    return png.text_in(read_bytes(path, access.limits.case_bytes), path.name)


def may_be_printed_ids(text: str) -> bool:
    return _PRINTED_IDS.search(text[:_OPENING]) is not None


def _is_meant_as_example(text: str) -> bool:
    """A row with columns of its own, or ids that were printed in part. Inspect says what is wrong with it."""
    return re.match(r"\s*(\{|\[|tensor\(|\d+[,\s]+\d)", text) is not None or "input_ids" in text
