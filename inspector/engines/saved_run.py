"""The tokenizer inside a saved run: the files of the one that the training code held, with its changes."""

import binascii
import re
from base64 import b64decode
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import ConfigDict, Field

from inspector.core.access import MB
from inspector.core.case import Settings, validate
from inspector.core.controls import with_tokenizer
from inspector.core.engine import Engine
from inspector.core.errors import LoadError
from inspector.core.files import parse_json, read_bytes
from inspector.core.measurement import check_run_version
from inspector.core.printable import quote
from inspector.engines.formats import SAVED_RUN, find_vocabulary
from inspector.engines.sources import Files

MOST_BYTES = 500 * MB
_MOST_FILES = 20
_PLAIN_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)


class _Files(Settings):
    model_config = ConfigDict(extra="ignore")
    files: dict[str, str | dict[str, str]]
    """By name: a text, or `{"base64": ...}`."""
    pieces: dict[str, str] = Field(default_factory=dict)
    """By id, as a tokenizer that is written in Python spelt the batch's."""


class _Contents(Settings):
    model_config = ConfigDict(extra="ignore")
    model: _Files
    tokenizer: _Files | None


def read(path: Path, load: Callable[[Files], Engine]) -> Engine:
    document = parse_json(read_bytes(path, MOST_BYTES), path.name)
    check_run_version(document)
    run = validate(_Contents, document, "saved run's field")
    if run.tokenizer is None:
        raise LoadError(
            f"{path.name} holds no tokenizer, because the probe found none. Give the run's own {with_tokenizer()}."
        )
    with TemporaryDirectory(prefix="inspector-tokenizer-") as name:
        folder = Path(name)
        _unpack(run.model.files | run.tokenizer.files, folder, path.name)
        if find_vocabulary(folder, path.name)[1] is SAVED_RUN:
            raise LoadError(f"{path.name} is damaged: its tokenizer is another saved run.")
        engine = load(Files(path.name, path.name, folder))
    for token, piece in run.tokenizer.pieces.items():
        if not token.isdecimal() or engine.piece(int(token[:10])) != piece:
            raise LoadError(
                f"The run's tokenizer is a Python class that numbers {quote(piece)} otherwise than its files do. Give "
                f"that tokenizer {with_tokenizer()}."
            )
    if run.tokenizer.pieces:
        return engine.noting("The run's tokenizer is a Python class. Its files are read here, without its code.")
    return engine


def _unpack(files: dict[str, str | dict[str, str]], folder: Path, what: str) -> None:
    if len(files) > _MOST_FILES or not all(map(_PLAIN_NAME.fullmatch, files)):
        raise LoadError(f"{what} is damaged: its tokenizer's files have names that no tokenizer's have.")
    for name, content in files.items():
        try:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else b64decode(content["base64"]))
        except (KeyError, ValueError, binascii.Error) as error:
            raise LoadError(f"{what} is damaged: its {name} cannot be unpacked. Measure the run again.") from error
