"""Turns what a user gave as `--serving` into a lane's fields. Nothing that a case holds ever comes here."""

import json
import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from inspector.core.access import Access
from inspector.core.case import SHIPPED, Lane, ServerRecord
from inspector.core.errors import InspectorError
from inspector.core.files import decode_text, read_bytes
from inspector.core.printable import listing
from inspector.engines.sources import UPLOAD_PREFIX, Files, resolve
from inspector.serving.folder import ModelFolder
from inspector.serving.gguf import Gguf, is_gguf
from inspector.serving.modelfile import is_modelfile, read_modelfile
from inspector.serving.ollama import check_modelled
from inspector.serving.question import Server

_URL = re.compile(r"[a-z][a-z0-9+.-]*://.*|[\w.\[\]:-]+:\d+(/.*)?", re.IGNORECASE)
_PYTHON = re.compile(r"(?:\s|#[^\n]*+)*+(?:from [\w.]+ )?import [\w(*]")
_ON_THE_HUB = re.compile(r"(https?://)?(www\.)?(huggingface\.co|hf\.co)/", re.IGNORECASE)


class ServingSource(NamedTuple):
    template: str | None = None
    record: ServerRecord | None = None
    server: Server | None = None

    def applied_to(self, lane: Lane) -> Lane:
        fields = {"serving_template": self.template, "server": self.record and self.record.model_dump()}
        return lane.edited({"model": fields}).asking(self.server)


def open_serving(
    typed: str | os.PathLike[str], model: str | None, access: Access, tell: Callable[[str], object] | None = None
) -> ServingSource:
    """`typed` is a URL, a file, a folder, an upload, a GGUF on the Hub or `shipped`.

    While a server loads its model, `tell` is told so and the call waits. Without `tell` it raises `ServerLoading`.
    """
    source = os.fspath(typed).strip().strip("\"'")
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (this never raises)
    is_here = bool(source) and access.policy.reads_paths and os.path.exists(path)  # noqa: PTH110
    if not is_here and _URL.fullmatch(source) and not _ON_THE_HUB.match(source):
        from inspector.serving.servers import connect, connect_when_loaded

        server = connect_when_loaded(source, model, access, tell) if tell else connect(source, model, access)
        return ServingSource(None, server.record, server)
    if model:
        raise InspectorError("--serving-model names a model on a server. Give that server's URL with --serving.")
    if is_here:
        return _folder(path, access) if path.is_dir() else _file(path, access)
    if source == SHIPPED:
        return ServingSource(SHIPPED)
    is_on_the_hub = source.lower().endswith(".gguf") and source.count("/") >= 2 and source[0].isalnum()
    if is_on_the_hub or source.startswith(UPLOAD_PREFIX):
        return _gguf(source, access)
    raise InspectorError(
        f"There is no file {source!r:.80}. Serving takes a model's folder, a Jinja template, a Modelfile, a GGUF, or "
        "a URL such as http://localhost:11434."
    )


def _file(path: Path, access: Access) -> ServingSource:
    return _gguf(str(path), access) if is_gguf(path) else _text_file(path, access)


def _folder(path: Path, access: Access) -> ServingSource:
    """One with no tokenizer of its own is an export, and stands for its Modelfile or its only GGUF."""
    exports = [*path.glob("Modelfile")] or sorted(path.glob("*.gguf"))
    if not exports or (path / "tokenizer_config.json").exists():
        folder = ModelFolder(path, access)
        return ServingSource(None, folder.record, folder)
    if len(exports) > 1:
        raise InspectorError(f"The folder has {listing([file.name for file in exports])}. Name the one that you serve.")
    return _file(exports[0], access)


def _gguf(source: str, access: Access) -> ServingSource:
    found = resolve(source, access)
    if not (isinstance(found, Files) and is_gguf(found.path)):
        raise InspectorError(f"{found.name} is not a GGUF. Give a template or a Modelfile as text.")
    gguf = Gguf(source, access)
    return ServingSource(None, gguf.record, gguf)


def template_in(text: str, name: str) -> str:
    """For `serving_template`, from the text of a file of that name."""
    if not text.strip():
        raise InspectorError(f"{name} is empty. Give the chat template or the Modelfile that the server uses.")
    if name.lower().endswith((".py", ".ipynb")) or _PYTHON.match(text):
        raise InspectorError(
            f"{name} is Python code, which is not read as serving. To see the prompts that it sends, measure it: "
            f"inspector run -- python {shlex.quote(name)}"
        )
    if not holds_modelfile(text, name):
        return _jinja(text, name)
    check_modelled(read_modelfile(text))
    return text


def holds_modelfile(text: str, name: str) -> bool:
    return is_modelfile(text) or "modelfile" in name.lower()


def _text_file(path: Path, access: Access) -> ServingSource:
    text = template_in(decode_text(read_bytes(path, access.limits.lane_bytes), path.name), path.name)
    if not holds_modelfile(text, path.name):
        return ServingSource(text)
    modelfile = read_modelfile(text)
    weights = path.parent / os.path.expanduser(modelfile.value("FROM"))  # noqa: PTH111
    with suppress(InspectorError):  # The lane then says that the GGUF was not read.
        if is_gguf(weights):
            return ServingSource(text, Gguf(str(weights), access).record.model_copy(update={"kind": "ollama"}))
    return ServingSource(text)


def _jinja(text: str, name: str) -> str:
    """Line ends become LF, as they do when a server written in Python opens a template."""
    with suppress(ValueError, RecursionError):
        if isinstance(config := json.loads(text), dict):
            if not isinstance(config.get("chat_template"), str):
                raise InspectorError(f"{name} holds no single `chat_template`. Give the template's own file.")
            return str(config["chat_template"])
    return re.sub(r"\r\n?", "\n", text)
