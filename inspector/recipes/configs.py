"""Fills a lane from what a user already has: a trainer's YAML, or the command line that starts it."""

import re
import shlex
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
from inspector.recipes import unmodelled
from inspector.recipes.config import command
from inspector.recipes.config.document import read_document
from inspector.recipes.config.reading import ConfigReader, ConfigReading, NotModelled

__all__ = ["NotModelled", "TrainerConfig", "is_command", "read_config"]

_MOST_CHARACTERS = 200_000
_CODE_FENCE = re.compile(r"^```\w*[ \t]*$", re.MULTILINE)
_IMPORT = re.compile(r"^(?:import|from(?= [\w.]+ import )) ([\w.]+)", re.MULTILINE)
_MEASURE = "To see what it trains, measure a run: inspector run --no-weights -- "
# How programs name their model, their data and their limit.
_OTHERS_KEYS = {
    *("model", "base_model", "model_name_or_path", "model_name", "model_id", "model_path", "training", "trainer"),
    *("data", "data_path", "train_file", "train_data", "train_data_path", "dataset_path"),
    *("pretrained_model_name_or_path", "model_max_length", "block_size", "max_source_length"),
}
_READERS = {recipe.name: recipe.config for recipe in recipes.newest() if recipe.config}
_PROGRAMS = {program: name for name, reader in _READERS.items() for program in reader.programs}


class _Untold(NotModelled):
    """It may be no trainer's config at all."""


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
    return command.is_command(text, _PROGRAMS, lambda word: unmodelled.started_by([word], recipes.not_modelled()))


def read_config(
    text: str,
    access: Access,
    *,
    folder: Path | None = None,
    data_file: str | None = None,
    file: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> TrainerConfig:
    """`data_file` picks among several datasets in the config, and `options` settle what it leaves open."""
    reading, text = ConfigReading(access, folder, data_file, file, options or {}), _tidied(text)
    started = command.read_command(text, _PROGRAMS) if is_command(text) else None
    try:
        name = reading.lane["recipe"] = _read_values(text, started, reading)
        try:
            _READERS[name].fill(reading)
        except NotModelled as error:
            raise NotModelled(str(error), _READERS[name].launch) from None
    except NotModelled as error:
        if not error.launch:
            raise
        line = error.launch.format(shlex.quote(file or "CONFIG.yaml"))
        if started:
            line = command.as_one_line(text) or f"bash {shlex.quote(file or 'YOUR_SCRIPT.sh')}"
        kind = InspectorError if isinstance(error, _Untold) else NotModelled
        raise kind(f"{error} {_MEASURE}{line}") from None
    recipe = recipes.find(reading.lane["recipe"])
    validate(recipe.options, parse_lane(reading.lane).options, f"{recipe.trainer} setting")
    return TrainerConfig(recipe.trainer, reading.lane, tuple(reading.used), tuple(reading.notes), reading.missing_model)


def _tidied(text: str) -> str:
    if len(text) > _MOST_CHARACTERS:
        raise InspectorError(f"The config has more than {_MOST_CHARACTERS:,} characters. Is it the right file?")
    text = _CODE_FENCE.sub("", text.removeprefix("\ufeff").replace("\r\n", "\n"))
    if not text.strip():
        raise InspectorError("The config is empty. Give a trainer's YAML, or the command line that starts it.")
    if imported := _IMPORT.findall(text):
        other = unmodelled.started_by([name.partition(".")[0] for name in imported], unmodelled.TRAINERS)
        code = f"Python code for {other.name}" if other else "Python code"
        raise InspectorError(f"This is {code}, which the inspector does not read. {_MEASURE}{unmodelled.ANY_COMMAND}")
    return text


def _read_values(text: str, started: command.CommandLine | None, reading: ConfigReading) -> str:
    """Returns the trainer's name."""
    if started and not started.trainer:
        _refuse(unmodelled.started_by(started.programs, recipes.not_modelled()))
    values = reading.values = _with_file(started, reading) if started else read_document(text)
    if started and started.trainer:
        return started.trainer
    ranked = sorted(_READERS, key=lambda name: (not _READERS[name].claims(values), -_READERS[name].rank))
    name = next((n for n in ranked if _READERS[n].claims(values) or _READERS[n].telling_keys & values.keys()), None)
    if name and _READERS[name].model_key in values and _READERS[name].own_keys & values.keys():
        return name
    _refuse(unmodelled.with_keys(values, recipes.not_modelled()))
    if name and _fits(_READERS[name], values, is_command=bool(started)):
        return name
    known = listing([f"{recipes.find(name).trainer} ({reader.hint})" for name, reader in _READERS.items()])
    reason = f"No key tells which trainer this config is for. The inspector reads those of {known}."
    raise _Untold(reason, unmodelled.ANY_COMMAND)


def _refuse(other: unmodelled.Trainer | None) -> None:
    if other is None:
        return
    reason = f"This config is for {other.name}, which the inspector does not model."
    if other.uses_torch:
        raise NotModelled(reason, other.launch)
    raise NotModelled(
        f"{reason} `inspector run -- COMMAND` measures only PyTorch, so print one batch's ids and mask, and give them "
        "to `inspector show`."
    )


def _with_file(started: command.CommandLine, reading: ConfigReading) -> dict[str, Any]:
    if started.file is None:
        return started.values
    if (path := reading.path(started.file)) is None:
        raise InspectorError(
            f"The command takes its settings from {started.file}, which is not here. Give that file's text."
        )
    return read_document(read_text(path)) | started.values


def _fits(reader: ConfigReader, values: Mapping[str, Any], *, is_command: bool) -> bool:
    """Most programs call their limit `max_length` and their model `model_name_or_path`, so those prove little."""
    if reader.claims(values):
        return True
    has_others_keys = (_OTHERS_KEYS - {reader.model_key}) & values.keys()
    return not has_others_keys and (not is_command or bool(reader.own_keys & values.keys()))
