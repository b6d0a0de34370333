"""Fetches the trainers' wheels without their dependencies, and loads the parts of them that need no torch.

To try another release, name it: INSPECTOR_TRAINERS="trl==1.21.0" replaces the newest pin of that package.
"""

import ast
import importlib
import os
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

PINS = {"trl": "1.20.0", "llamafactory": "0.9.5", "axolotl": "0.21.0", "unsloth_zoo": "2026.12.13"}


def version_of(package: str) -> str:
    asked = dict(pin.split("==") for pin in os.environ.get("INSPECTOR_TRAINERS", "").split())
    return asked.get(package, PINS[package])


def unpacked(package: str, version: str | None = None) -> Path:
    """The package's own folder. Nothing is installed."""
    version = version or version_of(package)
    store = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "tokenization-inspector", "trainers")
    folder = store / f"{package}-{version}"
    if not folder.exists():
        store.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=store) as scratch:
            flags = ["--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--dest", scratch]
            subprocess.run([sys.executable, "-m", "pip", "download", *flags, f"{package}=={version}"], check=True)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                wheel.extractall(Path(scratch, "wheel"))
            try:
                Path(scratch, "wheel").rename(folder)
            except OSError:
                if not folder.exists():  # Otherwise a parallel test was faster.
                    raise
    return folder / package


def definitions(file: Path, names: set[str], scope: dict[str, Any]) -> dict[str, Any]:
    """Runs only the named functions, methods, classes and constants of a file, in `scope`."""
    found: list[ast.stmt] = []
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name in names
        is_constant = isinstance(node, ast.Assign) and not node.col_offset and ast.unparse(node.targets[0]) in names
        if isinstance(node, ast.stmt) and (is_definition or is_constant):
            found.append(node)
    lazy_annotations = ast.parse("from __future__ import annotations").body
    scope.setdefault("__name__", __name__)
    exec(compile(ast.Module([*lazy_annotations, *found], []), str(file), "exec"), scope)
    return scope


def without_init_files(root: Path, stand_ins: dict[str, Any]) -> None:
    """Makes a package's modules importable one by one. Its `__init__` files would import torch."""
    for init in root.rglob("__init__.py"):
        package = ModuleType(".".join(init.parent.relative_to(root.parent).parts))
        package.__path__ = [str(init.parent)]
        sys.modules[package.__name__] = package
    sys.modules.update({f"{root.name}.{name}": module for name, module in stand_ins.items()})


class _TextOnlyPlugin:
    def __init__(self, name: str, *tokens: Any, **named: Any) -> None:
        self.name = name

    def process_messages(self, messages: Any, *media: Any) -> Any:
        return messages

    def process_token_ids(self, ids: Any, labels: Any, *media: Any) -> Any:
        return ids, labels


@cache
def _prepare_llama_factory() -> None:
    stand_ins = {
        "data.mm_plugin": MagicMock(get_mm_plugin=_TextOnlyPlugin),
        "extras.constants": MagicMock(IGNORE_INDEX=-100),
        "extras.logging": MagicMock(),
        "extras.misc": MagicMock(),
    }
    without_init_files(unpacked("llamafactory"), stand_ins)


def llama_factory(module: str) -> Any:
    """A module under `llamafactory.data`."""
    _prepare_llama_factory()
    return importlib.import_module(f"llamafactory.data.{module}")
