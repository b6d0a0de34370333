"""Fetches a repo's tokenizer files from the Hugging Face Hub. Never its weights."""

import threading
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import huggingface_hub as hub
from cachetools import TTLCache, cached
from huggingface_hub import errors
from huggingface_hub.file_download import repo_folder_name
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    filter_repo_objects,
    hf_raise_for_status,
    http_stream_backoff,
)
from huggingface_hub.utils.tqdm import tqdm

from inspector.core.access import Access
from inspector.core.disk import trim
from inspector.core.errors import LoadError
from inspector.engines.formats import TEMPLATE_FOLDER, TOKENIZER_FILES, could_be_vocabulary
from inspector.engines.gguf_header import copy_header

_MOST_FILES = 50


class Download(NamedTuple):
    path: Path
    commit: str
    inside: str
    """The file or folder within the repo; empty for its top."""


class _NoProgressBar(tqdm):
    """The library would draw bars even when every file is in its cache."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "disable": True})  # type: ignore[no-untyped-call]


# A branch can move, but asking the Hub at each keystroke would stall typing.
@cached(TTLCache(maxsize=256, ttl=600), condition=threading.Condition())
def download(repo: str, inside: str, revision: str | None, access: Access) -> Download:
    """Offline, the Hub's own cache answers."""
    if access.downloads and access.limits.disk_bytes and trim(access.downloads, access.limits.disk_bytes):
        download.cache_clear()
    try:
        fetch = _gguf_header if inside.endswith(".gguf") else _snapshot
        return fetch(repo, inside, _commit(repo, revision, access), access)
    except LoadError:
        raise
    except Exception as error:  # The HTTP client's errors have no root in common with the Hub's.
        raise LoadError(_explain(error, repo, inside, revision, access)) from error


def _commit(repo: str, revision: str | None, access: Access) -> str:
    """The library turns to its cache when the Hub is down, but not when the Hub asks it to slow down."""
    named: dict[str, Any] = {"revision": revision, "token": access.hub_credentials, "cache_dir": access.downloads}
    try:
        return hub.resolve_revision(repo, **named).resolved
    except errors.HfHubHTTPError as error:
        if error.response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
            with suppress(errors.RevisionResolutionError):
                return hub.resolve_revision(repo, local_files_only=True, **named).resolved
        raise


def _snapshot(repo: str, inside: str, commit: str, access: Access) -> Download:
    named = PurePosixPath(inside)
    is_file = any(map(named.match, TOKENIZER_FILES))
    folder = named.parent if is_file else named
    patterns = [*TOKENIZER_FILES, f"{TEMPLATE_FOLDER}/*.jinja", *(["*.py"] * access.runs_repo_code)]
    wanted: dict[str, Any] = {
        "allow_patterns": [str(folder / pattern) for pattern in patterns],
        # A star matches slashes too.
        "ignore_patterns": [str(folder / pattern) for pattern in (f"[!{TEMPLATE_FOLDER[0]}]*/*", "a[!d]*/*")],
    }
    top = _fetched(repo, commit, wanted, access)
    present = [path.name for path in (top / folder).glob("*") if path.is_file() and path.suffix != ".py"]
    if not is_file and not any(map(could_be_vocabulary, present)):
        exports = (name for name in _listing(repo, commit, access) if PurePosixPath(name).is_relative_to(folder))
        usable = [name for name in exports if name.endswith(".gguf") and could_be_vocabulary(name)]
        if usable:
            return _gguf_header(repo, min(usable), commit, access)
    if not present or not (top / inside).exists():
        where = f"nothing named {inside} that holds a tokenizer" if inside else "no tokenizer files"
        raise LoadError(f"{repo} has {where}. Check the name, or name the model that it was made from.")
    # A link to a configuration file means the tokenizer that it configures.
    inside = "/".join(folder.parts) if is_file and not could_be_vocabulary(named.name) else inside
    return Download(top / inside, commit, inside)


def _fetched(repo: str, commit: str, wanted: dict[str, Any], access: Access) -> Path:
    """File by file, as transformers does: `snapshot_download` needs a tree listing, which some mirrors lack."""
    named: dict[str, Any] = {"revision": commit, "token": access.hub_credentials, "cache_dir": access.downloads}
    try:
        names = list(filter_repo_objects(_listing(repo, commit, access), **wanted))
    except Exception:
        # A public server's cache may hold what another visitor's token fetched.
        if not access.public:
            with suppress(errors.LocalEntryNotFoundError):
                return Path(hub.snapshot_download(repo, local_files_only=True, **named, **wanted))
        raise
    if access.public:
        _check_visitor_may_fetch(repo, names, commit, access)
    for name in names:
        hub.hf_hub_download(repo, name, tqdm_class=_NoProgressBar, **named)
    cache = Path(access.downloads or hub.constants.HF_HUB_CACHE)
    return cache / repo_folder_name(repo_id=repo, repo_type="model") / "snapshots" / commit


def _gguf_header(repo: str, name: str, commit: str, access: Access) -> Download:
    """Keeps the metadata alone, fetched by range requests."""
    if access.public:
        _check_visitor_may_fetch(repo, [name], commit, access)
    url, done = hub.hf_hub_url(repo, name, revision=commit), 0

    def read(size: int) -> bytes:
        nonlocal done
        headers = build_hf_headers(token=access.hub_credentials, headers={"Range": f"bytes={done}-{done + size - 1}"})
        timeout = hub.constants.HF_HUB_DOWNLOAD_TIMEOUT
        with http_stream_backoff("GET", url, headers=headers, follow_redirects=True, timeout=timeout) as response:
            if response.status_code == 416:
                return b""
            hf_raise_for_status(response)
            if response.status_code != 206:
                raise LoadError(f"The Hub would send all of {name}, not just its start. Download it and give the file.")
            data: bytes = response.read()
        done += len(data)
        return data

    own = access.downloads and access.downloads / f"headers--{commit}"
    cache = hub.cached_assets_path(
        "tokenization-inspector", repo, f"{commit}/{PurePosixPath(name).parent}", assets_dir=own
    )
    path = cache / PurePosixPath(name).name
    if not path.is_file():
        with TemporaryDirectory(dir=cache) as scratch:
            with (partial := Path(scratch, path.name)).open("wb") as file:
                copy_header(read, file, path.name)
            partial.replace(path)
    return Download(path, commit, name)


def _listing(repo: str, commit: str, access: Access) -> list[str]:
    """The default branch is asked first, since some mirrors list no other revision."""
    info = hub.model_info(repo, token=access.hub_credentials)
    if info.sha != commit:
        info = hub.model_info(repo, revision=commit, token=access.hub_credentials)
    return [file.rfilename for file in info.siblings or ()]


def _check_visitor_may_fetch(repo: str, names: list[str], commit: str, access: Access) -> None:
    """Asks the Hub even for cached files, or one visitor's token would open a private repo to the next."""
    total, limit = 0, access.limits.upload_bytes
    for number, name in enumerate(names):
        file = hub.get_hf_file_metadata(hub.hf_hub_url(repo, name, revision=commit), token=access.hub_credentials)
        total += 0 if name.endswith(".gguf") else file.size or 0
        if limit is not None and (total > limit or number > _MOST_FILES):
            raise LoadError(
                f"The tokenizer files of {repo} are over the limit of {limit / 1e6:g} MB or {_MOST_FILES} files."
            )


def _explain(error: Exception, repo: str, inside: str, revision: str | None, access: Access) -> str:
    sign_in = "enter your Hub token" if access.public else "run `hf auth login` or set HF_TOKEN"
    local = "" if access.public else " No such file or folder exists here either."
    # The library wraps what the Hub answered when its cache cannot stand in.
    answer = error.__cause__ if isinstance(error.__cause__, errors.HfHubHTTPError) else error
    if isinstance(answer, errors.GatedRepoError):
        return f"{repo} is gated. Accept its terms at huggingface.co/{repo}, then {sign_in}."
    if isinstance(answer, errors.RevisionNotFoundError):
        return f"{repo} has no branch, tag or commit {revision!r}."
    if isinstance(answer, errors.RemoteEntryNotFoundError):
        return f"{repo} has no file {inside}. Copy the address of the file's page."
    if isinstance(answer, errors.RepositoryNotFoundError | errors.HFValidationError):
        return f"The Hub has no model {repo}.{local} Check the spelling; if it is private, {sign_in}."
    if isinstance(answer, errors.HfHubHTTPError):
        status = answer.response.status_code
        if status in (401, 403):
            advice = f"Check the spelling; if it is private or gated, {sign_in}."
            return f"The Hub refused access to {repo} ({status}).{local} {advice}"
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            return f"The Hub has had too many requests from here. Wait a few minutes, or {sign_in} for a higher limit."
        return f"The Hub could not serve {repo} (status {status}). Try again later."
    if isinstance(error, OSError) and error.errno and error.filename:
        return f"Cannot store {repo} in the Hub's cache: {error.strerror}. Free some space, or set HF_HOME."
    return f"The Hub cannot be reached, and {repo} is not in the cache. Offline, use builtin or files of your own."
