"""Moves what a visitor uploaded out of Gradio's cache, which anyone who knows a path can read.

A kept upload never changes, so that Undo finds it as it was: more files make a new one.
"""

import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gradio.utils import get_upload_folder
from pydantic import Field

from inspector.core.access import Access
from inspector.core.case import Settings, validate_known
from inspector.core.disk import trim
from inspector.core.errors import InspectorError
from inspector.engines.formats import TEMPLATE_FOLDER, find_vocabulary, has_standard_name
from inspector.engines.sources import LPE_PREFIX, UPLOAD_PREFIX, last_part
from inspector.sharing.portable import unused_name

_USUAL_NAME = "my-tokenizer"
_FILE_NAME = re.compile(rf"(?!\.\.?$)({TEMPLATE_FOLDER}/)?[^/\\\0]+")
# One visit's uploads must not push out those of all the others.
_VISITS_THAT_FIT = 10


class Upload(Settings):
    paths: list[str] = Field(default_factory=list)
    """In Gradio's cache. That is arranged by content and name, so the page sends each file under a random name."""
    names: list[str] = Field(default_factory=list)
    """The files' own names."""
    folder_name: str = ""
    """Set if the files came as a folder."""
    adds_to: str = ""
    """The lane's tokenizer. If it is an upload, these files join it."""
    without: list[str] = Field(default_factory=list)
    taken: list[str] = Field(default_factory=list)
    """The tokenizers of the other lanes, whose names this one should not share."""


def keep_upload(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    request = validate_known(Upload, data, "request field")
    with arrived(request, access) as files:
        return as_tokenizer(files, request, access)


def keep_dataset(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    with arrived(validate_known(Upload, data, "request field"), access) as files:
        return as_dataset(files, access)


HANDLERS = (keep_upload, keep_dataset)


@contextmanager
def arrived(request: Upload, access: Access) -> Iterator[dict[str, Path]]:
    """The request's files under their own names. Those that are not kept meanwhile are deleted."""
    paths, cache = [Path(path).resolve() for path in request.paths], Path(get_upload_folder()).resolve()
    if not all(path.is_relative_to(cache) and path.is_file() for path in paths):
        raise InspectorError("The upload did not arrive. Choose the files again.")
    names = request.names if len(request.names) == len(paths) else [path.name for path in paths]
    folder = _new_folder(access)
    try:
        for path, name in dict(zip(paths, names, strict=True)).items():
            if not _FILE_NAME.fullmatch(name) or (folder / name).exists():
                raise InspectorError(
                    f"The name {name!r:.60} is not a plain file name, or comes twice. Rename the file."
                )
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.move(path, folder / name)
        yield _files_in(folder)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or "its name is not text"
        raise InspectorError(f"The upload could not be kept: {reason}.") from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if access.uploads and (room := access.limits.disk_bytes):
            trim(access.uploads, max(room / _VISITS_THAT_FIT, 2 * (access.limits.dataset_bytes or room)))


def as_tokenizer(files: Mapping[str, Path], request: Upload, access: Access) -> dict[str, Any]:
    """`source` names the files for this visitor. `earlier` are those among them that the lane had before."""
    own = re.fullmatch(rf"(?:{LPE_PREFIX})?{UPLOAD_PREFIX}(\w+)/(.+)", request.adds_to)
    former = _files_in(folder) if own and (folder := kept(own[1], access)) else {}
    if files and (request.folder_name or _is_whole(files, former) or any(map(_stands_alone, former.values()))):
        former = {}
    earlier = {name: path for name, path in former.items() if name not in {*files, *request.without}}
    if not (joined := {**earlier, **files}):
        raise InspectorError("The upload did not arrive, or has expired. Choose the files again.")
    only = next(iter(joined.values())) if len(joined) == 1 else None
    if own and former and own[2] not in former:
        name = own[2]
    else:
        wanted = request.folder_name or (only.name.removesuffix(".zip") if only else _USUAL_NAME)
        name = unused_name(last_part(wanted) or _USUAL_NAME, [*map(last_part, request.taken)])
    source = f"{UPLOAD_PREFIX}{_keep(joined, access).name}/{name}"
    return {"source": source, "files": sorted(joined), "earlier": sorted(earlier)}


def as_dataset(files: Mapping[str, Path], access: Access) -> dict[str, Any]:
    return {"upload": _keep(files, access).name, "files": sorted(files)}


def kept(upload: str, access: Access) -> Path | None:
    """The folder of one of this visitor's uploads."""
    folder = access.uploads / upload if access.uploads and re.fullmatch("[0-9a-f]{32}", upload) else None
    return folder if folder and folder.is_dir() else None


def holds_vocabulary(path: Path) -> bool:
    try:
        find_vocabulary(path, path.name)
    except InspectorError:
        return False
    return True


def _stands_alone(path: Path) -> bool:
    """No file beside it would be read."""
    return path.suffix.lower() in (".zip", ".gguf")


def _is_whole(files: Mapping[str, Path], former: Mapping[str, Path]) -> bool:
    """Such files are another tokenizer, to which the earlier one's do not belong."""
    vocabularies = [path for path in files.values() if holds_vocabulary(path)]
    is_another = bool(vocabularies) and (
        "tokenizer_config.json" in files or any(map(holds_vocabulary, former.values()))
    )
    return is_another or not all(map(has_standard_name, vocabularies)) or any(map(_stands_alone, files.values()))


def _keep(files: Mapping[str, Path], access: Access) -> Path:
    folder = _new_folder(access)
    for name, path in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        os.link(path, folder / name)
    return folder


def _new_folder(access: Access) -> Path:
    if access.uploads is None:
        raise InspectorError("This server takes no uploads.")
    (folder := access.uploads / uuid.uuid4().hex).mkdir(parents=True)
    return folder


def _files_in(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
