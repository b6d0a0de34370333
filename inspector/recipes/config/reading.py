"""Collects a lane from a trainer's settings, and remembers which of them it used."""

import re
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from inspector.core.access import Access
from inspector.core.errors import InspectorError
from inspector.core.files import read_text
from inspector.core.printable import listing

_HUB_ID = re.compile(r"(?!(?:models?|saves|outputs?|checkpoints?|ckpts?|data|pretrained)/)\w[\w.-]*(?:/\w[\w.-]*)?")
_ON_TOKENS = re.compile(
    r"(?:^|_)(?:mask|template|prompt|pack|trunca|eos|bos|eot|token|system|role|field|column|format|response|completion"
    r"|assistant|label|len(?:gth)?$|cutoff|thinking|loss_scale|train_on|block_size)",
    re.IGNORECASE,
)
# The names that `TrainingArguments` and its kin have for other things.
_NOT_ON_TOKENS = re.compile(
    r"\w*(?:hub|hf|auth)_token|(?:eval|wandb|vllm|log|swanlab)_\w+|\w*label_(?:smoothing\w*|names|pad_token_id)"
    r"|\w*tokens_(?:per_second|seen|across\w+)|remove_unused_columns|group_by_length|length_column_name"
    r"|generation_max_length|\w*max_new_tokens|oft_block_size|\w+_to_print|\w+_file_system|\w+_token_(?:capacity|dispatcher\w*)"
)


def bears_on_tokens(key: str) -> bool:
    """To judge by its name."""
    return bool(_ON_TOKENS.search(key)) and not _NOT_ON_TOKENS.fullmatch(key)


class NotModelled(InspectorError):
    """The config is sound, and the inspector has no recipe for what it trains."""

    def __init__(self, reason: str, launch: str = "") -> None:
        """`launch` is the command that trains with it, with {} for its file. Without one, `reason` says what to do."""
        super().__init__(reason)
        self.launch = launch


class ConfigReader(NamedTuple):
    """How one trainer's config is told from the others', and read."""

    programs: tuple[str, ...]
    """The commands that start the trainer."""
    telling_keys: Set[str]
    hint: str
    """Two of those keys, for a message."""
    fill: Callable[["ConfigReading"], None]
    claims: Callable[[Mapping[str, Any]], bool] = lambda values: False
    """Whether a value shows the config to be this trainer's, whatever its keys."""
    rank: int = 0
    """Of two trainers that both have a telling key in a config, the one with the higher rank wrote it."""
    own_keys: Set[str] = frozenset()
    """Those that other programs are not known to use beside `model_key`."""
    model_key: str = ""
    launch: str = ""
    """The command that trains with a config, with {} for its file."""


@dataclass
class ConfigReading:
    access: Access
    folder: Path | None
    """Where the config lies. Relative paths are tried from the working folder first, as the trainer takes them."""
    data_file: str | None
    file: str | None
    """The config's own name."""
    told: Mapping[str, Any]
    """The options that the user has set beside it."""
    values: Mapping[str, Any] = field(default_factory=dict)
    lane: dict[str, Any] = field(default_factory=dict)
    used: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    missing_model: str | None = None
    _disused: list[str] = field(default_factory=list)

    def take(self, *keys: str) -> Any:
        """The value of the first of `keys` that has one."""
        key = next((key for key in keys if self.values.get(key) is not None), None)
        if key is None:
            return None
        self.used += [key] * (key not in self.used)
        self._disused += [other for other in keys if other != key]
        return self.values[key]

    def put(self, group: str, **fields: Any) -> None:
        if given := {key: value for key, value in fields.items() if value is not None}:
            self.lane[group] = {**self.lane.get(group, {}), **given}

    def options(self, keys: Iterable[str]) -> None:
        self.put("options", **{key: self.take(key) for key in keys})

    def limit(self, *keys: str) -> None:
        if (value := self.take(*keys)) is None:
            return
        if not (number := re.fullmatch(r"\s*([1-9][0-9]{0,17})(?:\.0)?\s*", str(value))):
            raise InspectorError(f"The config's {self.used[-1]} must be a whole number above 0, not {value!r:.40}.")
        self.lane["max_length"] = int(number[1])

    def added_tokens(self, key: str, tokens: Any, *, special: bool, normalized: bool = False) -> None:
        if not isinstance(tokens, str | list | None):
            raise InspectorError(f"The config's {key} must be a list of tokens.")
        listed = [token.strip() for token in tokens.split(",")] if isinstance(tokens, str) else tokens or []
        if listed:
            added = [{"content": token, "special": special, "normalized": normalized} for token in listed]
            self.put("overrides", added_tokens=[*self.lane.get("overrides", {}).get("added_tokens", []), *added])

    def stage(self, stage: object, modelled: tuple[str, ...]) -> None:
        if isinstance(stage, str) and stage not in modelled and stage.strip().lower() in modelled:
            self.notes.append(f"The stage {stage} was read as {stage.strip().lower()}. The trainer may insist on that.")
            stage = stage.strip().lower()
        if stage is not None and stage not in modelled:
            others = ", ".join(modelled)
            raise NotModelled(f"The config trains with {stage!s:.40}, which is not modelled. These are: {others}.")
        self.put("options", stage=stage)

    def template(self, *keys: str) -> None:
        """The first key with a value holds Jinja text, or the path of a file of it."""
        if (given := self.take(*keys)) is None:
            return
        if "{" in str(given):
            self.lane["template"] = given
        elif (path := self.path(given)) and path.is_file():
            self.lane["template"] = read_text(path)
        else:
            self._leave_out(next(key for key in keys if self.values.get(key) is not None))
            self.notes.append(f"The template {given} is not a file here, so the tokenizer's is used. Set the lane's.")

    def not_modelled(self, *keys: str) -> None:
        for key in filter(self.values.get, keys):
            self._leave_out(key)
            self.notes.append(f"{key} can change the ids, and is not modelled.")

    def leave_out_the_rest(self, harmless: re.Pattern[str]) -> None:
        """Each further key whose name suggests that it bears on tokens. A misspelt key, too, ends up here."""
        known = {*self.used, *self._disused, *self.lane.get("options", {}).get("not_modelled", [])}
        unknown = (key for key in self.values if key not in known and bears_on_tokens(key))
        self.not_modelled(*(key for key in unknown if not harmless.fullmatch(key)))

    def several_datasets(self, names: Iterable[str], how_to_choose: str) -> NotModelled:
        return NotModelled(
            f"The config's datasets {listing([*names], 6)} are read in different ways, and one row cannot stand for "
            f"all. Audit each one's file with this config, or {how_to_choose}."
        )

    def disuse(self, *keys: str) -> None:
        """They go into the lane, which says what becomes of them, and are not listed as used."""
        self._disused += keys
        self.used = [key for key in self.used if key not in keys]

    def _leave_out(self, key: str) -> None:
        self.put("options", not_modelled=[*self.lane.get("options", {}).get("not_modelled", []), key])

    def path(self, typed: object) -> Path | None:
        if not self.access.policy.reads_paths:
            return None
        try:
            path = Path(str(typed)).expanduser()
            return next((one for one in (path, (self.folder or Path()) / path) if one.exists()), None)
        except (OSError, RuntimeError, ValueError):
            return None

    def model(self, *keys: str, revision: str) -> None:
        if (typed := self.take(*keys)) is None:
            return
        if path := self.path(typed):
            self.lane["tokenizer"] = str(path)
        elif _HUB_ID.fullmatch(str(typed)):
            pinned = self.take(revision)
            self.lane["tokenizer"] = f"{typed}@{pinned}" if pinned else str(typed)
        else:
            self.missing_model = str(typed)
