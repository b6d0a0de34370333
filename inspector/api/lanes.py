"""`inspector.lane`."""

import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inspector.core.access import own_access
from inspector.core.case import parse_lane
from inspector.core.errors import InspectorError
from inspector.core.files import read_text


def lane(
    tokenizer: Any = None, *, config: str | os.PathLike[str] | Mapping[str, Any] | None = None, **fields: Any
) -> dict[str, Any]:
    """A lane for `inspect`, `audit`, `check` or `diff`, as a dict of its fields.

    `config` is a trainer's config: its file, its command line, or its settings as a dict. `tokenizer` and `fields`
    win over what it says.
    """
    given = parse_lane({**fields, "tokenizer": tokenizer})
    configured = parse_lane({} if config is None else _fields_of(config, has_tokenizer=tokenizer is not None))
    merged = configured.edited({key: value for key, value in given.to_dict().items() if key in fields}).to_dict()
    if tokenizer is None:
        return merged
    return merged | {"tokenizer": given.tokenizer if given.live_tokenizer is None else tokenizer}


def _fields_of(config: str | os.PathLike[str] | Mapping[str, Any], *, has_tokenizer: bool) -> Mapping[str, Any]:
    from inspector.recipes.configs import is_command, read_config

    if isinstance(config, Mapping):
        text, folder = json.dumps(dict(config), default=str), None
    elif isinstance(config, str) and ("\n" in config or is_command(config)) and not os.path.exists(config):  # noqa: PTH110
        text, folder = config, None
    else:
        text, folder = read_text(Path(config)), Path(config).parent
    found = read_config(text, own_access(), folder=folder)
    if found.missing_model and not has_tokenizer:
        raise InspectorError(
            f"The config's model {found.missing_model} is not on this machine. Give its tokenizer as an argument."
        )
    if "tokenizer" not in found.lane and not has_tokenizer:
        warnings.warn("The config names no model, so the built-in tokenizer is used.", stacklevel=3)
    return found.lane
