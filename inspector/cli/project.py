"""`[tool.inspector]` in the nearest pyproject.toml: values for the flags that were not typed."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue

from inspector.core.case import Settings, validate
from inspector.core.errors import InspectorError
from inspector.core.files import read_text
from inspector.core.printable import harmless

Several = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
_SET_UP = ("tokenizer", "recipe", "option", "max_length", "template", "config", "loader")
_SINGULAR = {"tokenizers": "tokenizer", "recipes": "recipe", "options": "option", "columns": "column", "roles": "role"}


class Project(Settings):
    """Nothing here runs code, calls a server or writes a file, since a cloned repository brings its own."""

    tokenizer: Several = Field(default_factory=list)
    recipe: Several = Field(default_factory=list)
    option: dict[str, JsonValue] = Field(default_factory=dict)
    max_length: int | None = None
    template: str | None = None
    config: str | None = None
    loader: Literal["auto", "files"] | None = None
    ignore: Several = Field(default_factory=list)
    fail_on: Literal["error", "warning", "never"] | None = None
    dataset_info: str | None = None
    column: dict[str, str] = Field(default_factory=dict)
    role: dict[str, Several] = Field(default_factory=dict)
    encoding: str | None = None
    jobs: int | None = None
    baseline: str | None = None
    group_by: str | None = None
    id_column: str | None = None


def add_flag(parsers: Iterable[ArgumentParser]) -> None:
    for parser in parsers:
        if parser.get_default("fail_on"):
            parser.add_argument(
                "--no-project", action="store_true", help="leave out [tool.inspector] of pyproject.toml"
            )


def fill_in(flags: Namespace, parser: ArgumentParser, arguments: list[str]) -> None:
    """The set-up is for `audit` and `check`. `show` asks for it, unless its case has lanes of its own."""
    flags.project_set_up = {}
    if getattr(flags, "no_project", True) or not (found := _nearest()):
        return
    path, values = found
    typed = vars(parser.parse_args(arguments[1:], Namespace(**dict.fromkeys(values))))
    print(f"Using [tool.inspector] of {harmless(os.path.relpath(path))}", file=sys.stderr)
    for name, value in values.items():
        if not hasattr(flags, name) or (
            name in _SET_UP and (getattr(flags, "config", None) or getattr(flags, "lane", None))
        ):
            continue
        if name in ("ignore", "column", "role") or (name == "option" and not flags.recipe):
            value = [*value, *getattr(flags, name)]
        elif typed[name] is not None or (name == "option" and flags.recipe):
            continue
        (flags.project_set_up if name in _SET_UP else vars(flags))[name] = value
    if arguments[0] in ("audit", "check"):
        fill_in_set_up(flags)


def fill_in_set_up(flags: Namespace) -> None:
    vars(flags).update(flags.project_set_up)


def _nearest() -> tuple[Path, dict[str, Any]] | None:
    """The search ends at the repository's root."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if os.path.isfile(path := folder / "pyproject.toml") and (table := _table(path)) is not None:  # noqa: PTH113
            return path, _as_flags(table, path)
        if os.path.exists(folder / ".git"):  # noqa: PTH110 (these never raise)
            break
    return None


def _table(path: Path) -> dict[str, Any] | None:
    # Someone else's broken file must not stop a command.
    if not os.access(path, os.R_OK) or b"tool.inspector" not in path.read_bytes():
        return None
    import tomllib

    try:
        table: Any = tomllib.loads(read_text(path)).get("tool", {}).get("inspector")
    except tomllib.TOMLDecodeError as error:
        raise InspectorError(f"{path} is not valid TOML: {error}.") from error
    return table if isinstance(table, dict) else None


def _as_flags(table: dict[str, Any], path: Path) -> dict[str, Any]:
    fields = {_SINGULAR.get(name := key.lower().replace("-", "_"), name): value for key, value in table.items()}
    try:
        project = validate(Project, fields, "setting")
    except InspectorError as error:
        raise InspectorError(f"In [tool.inspector] of {path}: {error}") from None

    def beside(source: str) -> str:
        """A Hub id or a command line stays as it is."""
        return os.path.relpath(path.parent / source) if os.path.lexists(path.parent / source) else source

    values = project.model_dump() | {
        "tokenizer": [*map(beside, project.tokenizer)],
        "config": project.config and beside(project.config),
        "dataset_info": project.dataset_info and beside(project.dataset_info),
        "template": project.template and path.parent / project.template,
        "baseline": project.baseline and Path(os.path.relpath(path.parent / project.baseline)),
        "option": [f"{key}={json.dumps(value)}" for key, value in project.option.items()],
        "column": [f"{usual}={own}" for usual, own in project.column.items()],
        "role": [f"{usual}={own}" for usual, spellings in project.role.items() for own in spellings],
    }
    return {name: values[name] for name in fields}
