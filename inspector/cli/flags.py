"""The flags that several commands share, and the lanes that they describe."""

import json
import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.core.access import Access, own_access
from inspector.core.case import Lane, parse_lane
from inspector.core.errors import InspectorError
from inspector.core.files import parse_json, read_text
from inspector.core.printable import harmless
from inspector.recipes import find, with_nulls_spelt
from inspector.rules import rule_names
from inspector.serving import served_with

if TYPE_CHECKING:
    from inspector.recipes.configs import TrainerConfig


def add_shared_flags(parser: ArgumentParser, *, has_serving: bool = True) -> None:
    lanes = parser.add_argument_group("lanes")
    lanes.add_argument("--recipe", action="append", default=[], metavar="NAME[@VERSION]", help="repeat it to compare")
    lanes.add_argument("--option", action="append", default=[], metavar="KEY=VALUE", help="a setting of the recipe")
    lanes.add_argument("--max-length", type=whole_number, metavar="N")
    lanes.add_argument(
        "--template", type=Path, metavar="FILE", help="a Jinja chat template in place of the shipped one"
    )
    lanes.add_argument("--config", metavar="FILE", help="a trainer's YAML or script, or its command line in quotes")
    lanes.add_argument(
        "--loader", type=str.lower, choices=["auto", "files"], help="AutoTokenizer (default), or the files as written"
    )
    lanes.add_argument("--lane", action="append", default=[], metavar="JSON", help="a lane with any of its fields")
    lanes.add_argument("--trust-remote-code", action="store_true", help="run the tokenizer code in a model's repo")
    parser.set_defaults(serving=None, serving_model=None)
    if has_serving:
        serving = parser.add_argument_group("serving")
        serving.add_argument(
            "--serving",
            metavar="FILE|URL",
            help="a model's folder, a Jinja template, a Modelfile, a GGUF, or a running server",
        )
        serving.add_argument("--serving-model", metavar="NAME", help="which of that server's models")
    result = parser.add_argument_group("result")
    result.add_argument("--ignore", action="append", default=[], metavar="RULE")
    result.add_argument("--fail-on", type=str.lower, choices=["error", "warning", "never"], default="warning")
    result.add_argument("--json", action="store_true", help="print one JSON document")


def whole_number(typed: str) -> int:
    """A script's arithmetic prints 64.0."""
    return int(re.sub(r"\.0*$", "", typed.strip()))


def add_tokenizer_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-t",
        "--tokenizer",
        action="append",
        default=[],
        metavar="SOURCE",
        help="builtin, a Hub id, a folder or a file; repeat it to compare",
    )


def access_of(flags: Namespace) -> Access:
    return own_access(trust_remote_code=flags.trust_remote_code)


def ignored_rules(flags: Namespace) -> set[str]:
    return rule_names(flags.ignore)


def lanes_of(flags: Namespace, sources: Sequence[str], saved: Sequence[Lane] = ()) -> tuple[Lane, ...]:
    """One lane per source and recipe. Without a source, the flags apply to the `saved` lanes of a case."""
    saved = [lane.model_copy(update={"options": with_nulls_spelt(lane.options)}) for lane in saved]
    written = [_lane_fields(text) for text in flags.lane]
    own = [fields for fields in written if "tokenizer" in fields]
    variations = [fields for fields in written if "tokenizer" not in fields]
    bases = [Lane(tokenizer=source) for source in sources] or ([*saved] if variations or not own else [])
    bases = bases or ([Lane()] if variations or not own else [])
    pairs = [(base, fields) for base in bases for fields in variations or [{}]] + [(Lane(), fields) for fields in own]
    shared = _shared_fields(flags)
    config = _config(flags, has_source=bool(sources or own), has_saved=bool(saved))
    lanes = tuple(
        _configured(base, config, fields.get("recipe") or recipe)
        .edited(shared)
        .edited({"recipe": recipe} if recipe else {})
        .edited(fields)
        for base, fields in pairs
        for recipe in ([None] if "recipe" in fields else flags.recipe or [None])
    )
    return served_with(lanes, flags.serving, flags.serving_model, access_of(flags))


def _config(flags: Namespace, *, has_source: bool, has_saved: bool) -> "TrainerConfig | None":
    if flags.config is None:
        return None
    from inspector.recipes.configs import is_command, read_config

    data_file = getattr(flags, "data", None)
    # Path.exists raises for a text too long to be a file's name.
    is_typed = is_command(flags.config) and not os.path.exists(flags.config)  # noqa: PTH110
    text, folder = (flags.config, None) if is_typed else (read_text(Path(flags.config)), Path(flags.config).parent)
    config = read_config(
        text,
        access_of(flags),
        folder=folder,
        data_file=data_file and str(data_file),
        file=None if is_typed else flags.config,
        options=_shared_fields(flags).get("options"),
    )
    if config.missing_model and not has_source:
        raise InspectorError(
            f"The config's model {config.missing_model} is not on this machine. Give its tokenizer with -t: "
            "a Hub id, a folder or a file."
        )
    print(harmless(config.summary), file=sys.stderr)
    if has_source:
        return replace(config, lane={key: value for key, value in config.lane.items() if key != "tokenizer"})
    if "tokenizer" not in config.lane and not has_saved:
        print("The config names no model, so the built-in tokenizer is used. Give yours with -t.", file=sys.stderr)
    return config


def _configured(lane: Lane, config: "TrainerConfig | None", recipe: str | None) -> Lane:
    """A recipe of another trainer, set beside the config's, takes its model and its limit but not its options."""
    if config is None:
        return lane
    lane = config.applied_to(lane)
    is_other = recipe is not None and find(recipe).name != find(config.lane["recipe"]).name
    return lane.model_copy(update={"options": {}}) if is_other else lane


def key_values(pairs: Sequence[str], flag: str) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise InspectorError(f"{flag} takes KEY=VALUE, and {pair!r} has no =.")
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}


def _shared_fields(flags: Namespace) -> dict[str, Any]:
    fields = {
        "max_length": flags.max_length,
        "loader": flags.loader,
        "template": flags.template and read_text(flags.template),
        "options": with_nulls_spelt({key: _typed(text) for key, text in key_values(flags.option, "--option").items()}),
    }
    return {name: value for name, value in fields.items() if value is not None}


def _typed(value: str) -> Any:
    """JSON where it is valid, which also gives a way to type a newline; otherwise the text as it is."""
    with suppress(ValueError, RecursionError):
        return json.loads(value.lower() if value.lower() in ("true", "false") else value)
    return value


def _lane_fields(text: str) -> dict[str, Any]:
    fields = parse_json(text, "--lane")
    if not isinstance(fields, dict):
        raise InspectorError("""--lane takes a JSON object, such as '{"tokenizer": "builtin", "max_length": 64}'.""")
    options = parse_lane(fields).options
    return fields | {"options": with_nulls_spelt(options)} if options else fields
