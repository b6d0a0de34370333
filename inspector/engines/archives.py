"""Takes a tokenizer out of a zip. Weights stay inside, and no name in the zip decides where a file goes."""

import shutil
import threading
import zipfile
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from cachetools import LRUCache, cached

from inspector.core.access import MB, Access
from inspector.core.errors import LoadError
from inspector.core.printable import listing
from inspector.engines.formats import TEMPLATE_FOLDER, TOKENIZER_FILES, best_gguf, could_be_vocabulary
from inspector.engines.gguf_header import copy_header

_LOCAL_LIMIT = 2000 * MB
_MOST_FILES = 200


def is_zip(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() == ".zip"


def unpacked(path: Path, access: Access) -> Path:
    stat = path.stat()
    return Path(_unpacked(path, (stat.st_size, stat.st_mtime_ns), access).name)


# A folder is deleted when its entry goes. An upload's is made among the uploads, so that it goes with them too.
@cached(LRUCache(64), condition=threading.Condition())
def _unpacked(path: Path, version: tuple[int, int], access: Access) -> TemporaryDirectory[str]:
    is_upload = access.uploads is not None and path.is_relative_to(access.uploads)
    try:
        with zipfile.ZipFile(path) as archive:
            members = _tokenizer_members(archive, path.name, access)
            target = TemporaryDirectory(prefix="unzipped-", dir=access.uploads if is_upload else None)
            for name, member in members.items():
                destination = Path(target.name, name)
                destination.parent.mkdir(exist_ok=True)
                with archive.open(member) as packed, destination.open("wb") as file:
                    if name.endswith(".gguf"):
                        copy_header(packed.read, file, name)
                    else:
                        shutil.copyfileobj(packed, file)
    except LoadError:
        raise
    except Exception as error:  # Each compression method fails in its own way.
        raise LoadError(
            f"{path.name} is not a complete zip ({error}). If it was cut off, download it again."
        ) from error
    return target


def _tokenizer_members(archive: zipfile.ZipFile, name: str, access: Access) -> dict[str, zipfile.ZipInfo]:
    """The files of the topmost folder that holds a vocabulary, by their names within it."""
    paths = {PurePosixPath(member.filename.replace("\\", "/")): member for member in archive.infolist()}
    patterns = [*TOKENIZER_FILES, "*.gguf", *(["*.py"] * access.runs_repo_code)]
    wanted = [path for path in paths if any(fnmatch(path.name, pattern) for pattern in patterns)]
    wanted = [path for path in wanted if not path.name.startswith(".") and not paths[path].is_dir()]
    folders = {path.parent for path in wanted if could_be_vocabulary(path.name) and path.suffix != ".py"}
    if not folders:
        raise LoadError(f"{name} holds no vocabulary file. Zip the folder that has tokenizer.json or its like.")
    depth = min(len(folder.parts) for folder in folders)
    folder, *rivals = sorted(folder for folder in folders if len(folder.parts) == depth)
    if rivals:
        raise LoadError(f"{name} holds several tokenizers: {listing([*map(str, (folder, *rivals))], 4)}. Zip just one.")
    export = best_gguf(path for path in wanted if path.parent == folder)
    members = {path.name: paths[path] for path in wanted if path.parent == folder and path.suffix != ".gguf"}
    templates = (path for path in paths if path.parent == folder / TEMPLATE_FOLDER and path.suffix == ".jinja")
    members |= {f"{TEMPLATE_FOLDER}/{path.name}": paths[path] for path in templates}
    # The library yields no more than a member declares, but only deflate is unpacked in bounded steps.
    limit = access.limits.upload_bytes or _LOCAL_LIMIT
    if len(members) > _MOST_FILES or sum(member.file_size for member in members.values()) > limit:
        raise LoadError(f"Unpacked, {name} is over the limit of {limit / 1e6:g} MB or {_MOST_FILES} files.")
    if export:
        members[export.name] = paths[export]
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members.values()):
        raise LoadError(f"{name} uses an unusual compression method. Zip it again with the default one.")
    if any(member.flag_bits & 1 for member in members.values()):
        raise LoadError(f"{name} has a password. Zip it again without one.")
    return members
