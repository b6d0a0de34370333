"""The requests to the Hugging Face Hub, and what to say when they fail. Importing it takes half a second."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from http import HTTPStatus
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    hf_raise_for_status,
    http_stream_backoff,
)
from huggingface_hub.utils.tqdm import tqdm

from inspector.core.access import Access
from inspector.core.errors import InspectorError, LoadError

_MOST_FILES = 50
_is_ours = ContextVar("is_ours", default=False)


class _NoProgressBar(tqdm):
    """The library would draw bars even when every file is in its cache."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "disable": True})  # type: ignore[no-untyped-call]


def commit_of(repo: str, revision: str | None, access: Access) -> str:
    """The library turns to its cache when the Hub is down, but not when the Hub asks it to slow down."""
    named: dict[str, Any] = {"revision": revision, "token": access.hub_credentials, "cache_dir": access.downloads}
    with _asking(repo, access, revision=revision):
        try:
            return hub.resolve_revision(repo, **named).resolved
        except errors.HfHubHTTPError as error:
            if error.response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
                with suppress(errors.RevisionResolutionError):
                    return hub.resolve_revision(repo, local_files_only=True, **named).resolved
            raise


def listing(repo: str, commit: str, access: Access) -> list[str]:
    """The default branch is asked first, since some mirrors list no other revision."""
    with _asking(repo, access, revision=commit):
        info = hub.model_info(repo, token=access.hub_credentials)
        if info.sha != commit:
            info = hub.model_info(repo, revision=commit, token=access.hub_credentials)
    return [file.rfilename for file in info.siblings or ()]


def fetch(repo: str, name: str, commit: str, access: Access) -> None:
    """File by file, as transformers does: `snapshot_download` needs a tree listing, which some mirrors lack."""
    named: dict[str, Any] = {"revision": commit, "token": access.hub_credentials, "cache_dir": access.downloads}
    with _asking(repo, access, name=name):
        hub.hf_hub_download(repo, name, tqdm_class=_NoProgressBar, **named)


def read_range(repo: str, name: str, commit: str, access: Access, start: int, size: int) -> bytes:
    """Fewer bytes at the file's end."""
    url, timeout = hub.hf_hub_url(repo, name, revision=commit), hub.constants.HF_HUB_DOWNLOAD_TIMEOUT
    with _asking(repo, access, name=name):
        headers = build_hf_headers(token=access.hub_credentials, headers={"Range": f"bytes={start}-{start + size - 1}"})
        with http_stream_backoff("GET", url, headers=headers, follow_redirects=True, timeout=timeout) as response:
            if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return b""
            hf_raise_for_status(response)
            if response.status_code != HTTPStatus.PARTIAL_CONTENT:
                raise LoadError(f"The Hub would send all of {name}, not just a part. Download it and give its path.")
            return response.read()


def check_visitor_may_fetch(repo: str, names: list[str], commit: str, access: Access) -> None:
    """Asks the Hub even for cached files, or one visitor's token would open a private repo to the next."""
    total, limit = 0, access.limits.upload_bytes
    for number, name in enumerate(names):
        with _asking(repo, access, name=name):
            file = hub.get_hf_file_metadata(hub.hf_hub_url(repo, name, revision=commit), token=access.hub_credentials)
        total += 0 if name.endswith(".gguf") else file.size or 0
        if limit is not None and (total > limit or number > _MOST_FILES):
            raise LoadError(
                f"The tokenizer files of {repo} are over the limit of {limit / 1e6:g} MB or {_MOST_FILES} files."
            )


@contextmanager
def _asking(repo: str, access: Access, *, name: str = "", revision: str | None = None) -> Iterator[None]:
    hooks, before = hub.get_session().event_hooks["response"], _is_ours.set(True)
    if _refuse_to_wait not in hooks:
        hooks.append(_refuse_to_wait)
    try:
        yield
    except InspectorError:
        raise
    except Exception as error:  # The HTTP client's errors have no root in common with the Hub's.
        raise LoadError(_explain(error, repo, name, revision, access)) from error
    finally:
        _is_ours.reset(before)


def _refuse_to_wait(response: Any) -> None:
    """The library would sleep for as long as the Hub asks, five times over. Its other callers keep that."""
    is_told_to_wait = response.status_code == HTTPStatus.TOO_MANY_REQUESTS or "retry-after" in response.headers
    if _is_ours.get() and response.is_error and is_told_to_wait:
        response.read()
        hf_raise_for_status(response)


def _explain(error: Exception, repo: str, name: str, revision: str | None, access: Access) -> str:
    sign_in = "run `hf auth login` or set HF_TOKEN" if access.policy.uses_own_hub_token else "enter your Hub token"
    local = " No such file or folder exists here either." if access.policy.reads_paths else ""
    # The library wraps what the Hub answered when its cache cannot stand in.
    answer = error.__cause__ if isinstance(error.__cause__, errors.HfHubHTTPError) else error
    if isinstance(answer, errors.GatedRepoError):
        return f"{repo} is gated. Accept its terms at huggingface.co/{repo}, then {sign_in}."
    if isinstance(answer, errors.RevisionNotFoundError):
        return f"{repo} has no branch, tag or commit {revision!r}."
    if isinstance(answer, errors.RemoteEntryNotFoundError):
        return f"{repo} has no file {name}. Copy the address of the file's page."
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
