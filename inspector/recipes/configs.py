"""Fills a lane from what a user already has: a trainer's YAML, or the command line that starts it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inspector import recipes
from inspector.core.access import Access
from inspector.core.case import Lane, parse_lane, validate
from inspector.core.errors import InspectorError
from inspector.core.files import read_text
from inspector.core.printable import listing
from inspector.recipes.config import command
from inspector.recipes.config.document import read_document
from inspector.recipes.config.reading import Reading

__all__ = ["TrainerConfig", "is_command", "read_config"]

_MOST_CHARACTERS = 200_000
_CODE_FENCE = re.compile(r"^```\w*[ \t]*$", re.MULTILINE)
_READERS = {recipe.name: recipe.config for recipe in recipes.newest() if recipe.config}
_PROGRAMS = {program: name for name, reader in _READERS.items() for program in reader.programs}


@dataclass(frozen=True)
class TrainerConfig:
    trainer: str
    lane: Mapping[str, Any]
    """Lane fields. It has no `tokenizer` if the config names no model, or one that is not here."""
    used: tuple[str, ...]
    notes: tuple[str, ...]
    missing_model: str | None

    @property
    def summary(self) -> str:
        used = f"Used {listing([*self.used], limit=40)}." if self.used else "None of its settings bears on tokens."
        return " ".join([f"Read as a config of {self.trainer}.", used, *self.notes])

    def applied_to(self, lane: Lane) -> Lane:
        """The config's settings in place of the lane's own. What a config cannot say, such as the loader, stays."""
        cleared = lane.model_copy(update={"options": {}, "max_length": None})
        return cleared.edited(self.lane)


def is_command(text: str) -> bool:
    return command.is_command(text, _PROGRAMS)


def read_config(
    text: str, access: Access, *, folder: Path | None = None, data_file: str | None = None
) -> TrainerConfig:
    """`data_file` picks among several datasets in the config."""
    reading = Reading(access, folder, data_file)
    reading.values, name = _settings(text, reading)
    reading.lane["recipe"] = name = name or _trainer_of(reading.values)
    title = recipes.find(name).trainer
    _READERS[name].fill(reading)
    lane = parse_lane(reading.lane)
    validate(recipes.find(reading.lane["recipe"]).options, lane.options, f"{title} setting")
    return TrainerConfig(title, reading.lane, tuple(reading.used), tuple(reading.notes), reading.missing_model)


def _settings(text: str, reading: Reading) -> tuple[dict[str, Any], str | None]:
    """Also the trainer, if the text names it."""
    if len(text) > _MOST_CHARACTERS:
        raise InspectorError(f"The config has more than {_MOST_CHARACTERS:,} characters. Is it the right file?")
    text = _CODE_FENCE.sub("", text.removeprefix("\ufeff").replace("\r\n", "\n"))
    if not text.strip():
        raise InspectorError("The config is empty. Give a trainer's YAML, or the command line that starts it.")
    if not is_command(text):
        return read_document(text), None
    values, trainer, file = command.read_command(text, _PROGRAMS)
    if file is None:
        return values, trainer
    if (path := reading.path(file)) is None:
        raise InspectorError(f"The command takes its settings from {file}, which is not here. Give that file's text.")
    return read_document(read_text(path)) | values, trainer


def _trainer_of(values: Mapping[str, Any]) -> str:
    ranked = sorted(_READERS, key=lambda name: -_READERS[name].rank)
    claimed = [name for name in ranked if _READERS[name].claims(values)]
    if told := claimed or [name for name in ranked if _READERS[name].telling_keys & values.keys()]:
        return told[0]
    known = listing([f"{recipes.find(name).trainer} ({reader.hint})" for name, reader in _READERS.items()])
    raise InspectorError(f"No key tells which trainer this config is for. The inspector reads those of {known}.")
