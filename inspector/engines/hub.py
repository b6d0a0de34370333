"""Chooses a repo's tokenizer files, and finds them in the Hub's cache or fetches them. Never its weights.

`hub_client` is imported only where the cache lacks something, since that import would double a command's time.
"""

import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote
from urllib.request import urlopen

from cachetools import TTLCache, cached
from huggingface_hub import constants

from inspector.core.access import Access
from inspector.core.disk import trim
from inspector.core.errors import InspectorError, LoadError
from inspector.core.writing import whole_or_absent
from inspector.engines.formats import TEMPLATE_FOLDER, TOKENIZER_FILES, best_gguf, could_be_vocabulary
from inspector.engines.gguf_header import copy_header

_COMMIT = re.compile(r"[0-9a-f]{40}")
_BRANCH = re.compile(r"[\w-]+([./][\w-]+)*")
_QUICK_SECONDS = 3


class Download(NamedTuple):
    path: Path
    commit: str
    inside: str
    """The file or folder within the repo; empty for its top."""


@dataclass(frozen=True)
class Repo:
    """At one commit."""

    name: str
    commit: str
    access: Access

    @property
    def snapshot(self) -> Path:
        return _cache(self.name, self.access) / "snapshots" / self.commit

    @property
    def own_folder(self) -> Path:
        """What we keep besides the library's files. It goes when the repo is deleted from the cache."""
        return _cache(self.name, self.access) / "tokenization-inspector" / self.commit

    def file_names(self) -> list[str]:
        kept, is_own = self.own_folder / "file-names.json", self.access.policy.trusts_caches
        if is_own:
            with suppress(OSError, ValueError):
                return list(json.loads(kept.read_bytes()))
        from inspector.engines import hub_client

        try:
            names = hub_client.listing(self.name, self.commit, self.access)
        except LoadError:
            if not is_own or not self.snapshot.is_dir():
                raise
            # Another program fetched these.
            return [path.relative_to(self.snapshot).as_posix() for path in self.snapshot.rglob("*") if path.is_file()]
        with suppress(OSError, InspectorError):  # The cache may be read-only.
            kept.parent.mkdir(parents=True, exist_ok=True)
            with whole_or_absent(kept) as draft:
                draft.write_text(json.dumps(names))
        return names

    def fetch(self, names: list[str]) -> None:
        self._check_visitor_may_fetch(names)
        for name in names:
            if not (self.snapshot / name).is_file():
                from inspector.engines import hub_client

                hub_client.fetch(self.name, name, self.commit, self.access)

    def read(self, name: str, start: int, size: int) -> bytes:
        from inspector.engines import hub_client

        return hub_client.read_range(self.name, name, self.commit, self.access, start, size)

    def gguf_header(self, name: str) -> Download:
        """Keeps the metadata alone, fetched by range requests."""
        self._check_visitor_may_fetch([name])
        path, done = self.own_folder / "headers" / name, 0
        if ".." in PurePosixPath(name).parts or not path.is_relative_to(self.own_folder):
            raise LoadError(f"{name} is not a file name within {self.name}.")

        def read(size: int) -> bytes:
            nonlocal done
            data = self.read(name, done, size)
            done += len(data)
            return data

        if not path.is_file():
            path.parent.mkdir(parents=True, exist_ok=True)
            with whole_or_absent(path) as draft, draft.open("wb") as file:
                copy_header(read, file, path.name)
        return Download(path, self.commit, name)

    def _check_visitor_may_fetch(self, names: list[str]) -> None:
        if not self.access.policy.trusts_caches:
            from inspector.engines import hub_client

            hub_client.check_visitor_may_fetch(self.name, names, self.commit, self.access)


# A branch can move, but asking the Hub at each keystroke would stall typing.
@cached(TTLCache(maxsize=256, ttl=600), condition=threading.Condition())
def download(repo: str, inside: str, revision: str | None, access: Access) -> Download:
    """Offline, the Hub's own cache answers."""
    if access.downloads and access.limits.disk_bytes and trim(access.downloads, access.limits.disk_bytes):
        download.cache_clear()
    if (commit := _cached_commit(repo, revision or "main", access)) is None:
        from inspector.engines import hub_client

        commit = hub_client.commit_of(repo, revision, access)
    found = Repo(repo, commit, access)
    return found.gguf_header(inside) if inside.endswith(".gguf") else _tokenizer_files(found, inside)


def _cache(repo: str, access: Access) -> Path:
    return Path(access.downloads or constants.HF_HUB_CACHE) / f"models--{repo.replace('/', '--')}"


def _cached_commit(repo: str, revision: str, access: Access) -> str | None:
    """If one plain request shows that the branch has not moved. It carries no token, so a private repo fails it."""
    if _COMMIT.fullmatch(revision):
        return revision
    if not access.policy.trusts_caches or not _BRANCH.fullmatch(revision):
        return None
    with suppress(OSError, ValueError, LookupError, TypeError, HTTPException):
        commit = (_cache(repo, access) / "refs" / revision).read_text().strip()
        if constants.is_offline_mode():
            return commit
        branch = "" if revision == "main" else f"/revision/{quote(revision, safe='')}"
        with urlopen(f"{constants.ENDPOINT}/api/models/{repo}{branch}?expand=sha", timeout=_QUICK_SECONDS) as answer:
            return commit if json.load(answer)["sha"] == commit else None
    return None


def _tokenizer_files(repo: Repo, inside: str) -> Download:
    named, paths = PurePosixPath(inside), [*map(PurePosixPath, repo.file_names())]
    is_file = any(map(named.match, TOKENIZER_FILES))
    folder = named.parent if is_file else named
    within = [path for path in paths if path.is_relative_to(folder)]
    present = [path for path in within if path.parent == folder and any(map(path.match, TOKENIZER_FILES))]
    if not is_file and not any(could_be_vocabulary(path.name) for path in present):
        # As in llama.cpp, OWNER/REPO:Q4_K_M picks a file by that part of its name.
        export = best_gguf(within) if within or not inside else best_gguf(paths, tag=inside)
        if export:
            return repo.gguf_header(str(export))
    if not present or (is_file and named not in present):
        where = f"nothing named {inside} that holds a tokenizer" if inside else "no tokenizer files"
        raise LoadError(f"{repo.name} has {where}. Check the name, or name the model that it was made from.")
    templates = [path for path in within if path.parent == folder / TEMPLATE_FOLDER and path.suffix == ".jinja"]
    code = [path for path in within if path.parent == folder and path.suffix == ".py" and repo.access.runs_repo_code]
    repo.fetch([*map(str, (*present, *templates, *code))])
    # A link to a configuration file means the tokenizer that it configures.
    inside = "/".join(folder.parts) if is_file and not could_be_vocabulary(named.name) else inside
    return Download(repo.snapshot / inside, repo.commit, inside)
