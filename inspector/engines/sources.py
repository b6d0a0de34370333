"""Turns what a user typed as a tokenizer into files on disk."""

import os
import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from inspector.core.access import Access
from inspector.core.case import BUILTIN
from inspector.core.controls import worded
from inspector.core.errors import InspectorError, LoadError
from inspector.core.writing import spare
from inspector.engines.archives import is_zip, unpacked
from inspector.engines.formats import TEMPLATE_FOLDER, TOKENIZER_FILES, find_vocabulary, has_standard_name

UPLOAD_PREFIX = "upload:"
ABSENT_PREFIX = "local:"
"""Stands in a shared case for files that could not travel. A bare name would load another tokenizer of that name."""
LPE_PREFIX = "lpe:"
TIKTOKEN_PREFIX = "tiktoken:"
_BUILTIN_FOLDER = Path(__file__).with_name("builtin")
# A toy whose declared ids have gaps, so that the gallery can show renumbering without a download.
_SAMPLES = {"sample:gaps": Path(__file__).with_name("samples") / "gaps"}
_OTHER_FILES = (f"{TEMPLATE_FOLDER}/*", "*.safetensors*", "adapter_config.json", "*.py")
_LPE_PREFIXES = re.compile(rf"""(?i)({LPE_PREFIX}[\s"']*)+""")
_HUB_ID = re.compile(
    r"(?P<repo>\w[\w.-]*(?:/\w[\w.-]*)?)(?:[/:](?P<inside>\w[\w.+/-]*))?/?(?:@(?P<revision>\S+))?", re.ASCII
)
_VIEWS = "tree|blob|raw|blame|resolve|commit"
_HUB_URL = re.compile(
    rf"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/(?P<repo>[\w.-]+(?:/(?!(?:{_VIEWS})/)[\w.-]+)?)"
    rf"(?:(?:/(?:{_VIEWS})/(?P<revision>[^/?#]+)|(?=:))(?:[/:](?P<inside>[^?#]*))?)?(?:[/?#].*)?",
    re.ASCII | re.IGNORECASE,
)


@dataclass(frozen=True)
class Source:
    """By itself, an encoding that `tiktoken` knows by name."""

    name: str
    """Short, for a lane's title."""
    pinned: str
    """Names the same files later: a Hub id has its commit."""

    @property
    def has_two_readings(self) -> bool:
        return False

    def fingerprint(self) -> Hashable:
        """Changes when a file does."""
        return self.pinned


@dataclass(frozen=True)
class Greedy(Source):
    """The LPE engine over another source's vocabulary."""

    inner: Source

    def fingerprint(self) -> Hashable:
        return LPE_PREFIX, self.inner.fingerprint()


@dataclass(frozen=True)
class Files(Source):
    path: Path
    """A folder, or one vocabulary file."""
    repo: str | None = None
    """Set when `path` is the top folder of this repo."""
    commit: str | None = None
    hub_repo: str | None = None
    """The repo that holds `path`, at any depth."""

    @property
    def folder(self) -> Path | None:
        """Where the configuration files lie. A file of another name may share its folder by chance."""
        if self.path.is_dir():
            return self.path
        return self.path.parent if has_standard_name(self.path) else None

    @property
    def is_builtin(self) -> bool:
        return self.path == _BUILTIN_FOLDER

    @property
    def has_two_readings(self) -> bool:
        """`AutoTokenizer` takes folders only."""
        return self.path.is_dir() and not self.is_builtin

    def fingerprint(self) -> Hashable:
        return self.path if self.commit or self.is_builtin else (self.path, self.file_versions())

    def files(self) -> Iterator[Path]:
        """All that a loader, or the check of the weights, may read."""
        yield self.path
        for pattern in (*TOKENIZER_FILES, *_OTHER_FILES):
            yield from self.folder.glob(pattern) if self.folder else ()
        with suppress(InspectorError, OSError):
            yield find_vocabulary(self.path, self.name)[0]

    def file_versions(self) -> tuple[tuple[str, int, int, int], ...]:
        """A copy can keep a file's size and time of change, but not that of its creation."""
        folder = self.folder
        beside = [*folder.iterdir(), *folder.glob(f"{TEMPLATE_FOLDER}/*")] if folder else []
        stats = [(path.name, path.stat()) for path in (self.path, *filter(_may_matter, beside)) if path.is_file()]
        return tuple(sorted((name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats))


def resolve(typed: str, access: Access) -> Source:
    source = _resolved(typed, access)
    if isinstance(source, Files):
        spare(source.files(), "a file of the tokenizer")
    return source


def _resolved(typed: str, access: Access) -> Source:
    text = typed.strip().strip("\"'")
    if not text:
        raise LoadError("Name a tokenizer: builtin, a Hub id such as openai-community/gpt2, a folder or a file.")
    if text.lower() == BUILTIN:
        return Files(BUILTIN, BUILTIN, _BUILTIN_FOLDER)
    if text in _SAMPLES:
        return Files(text, text, _SAMPLES[text])
    if prefixes := _LPE_PREFIXES.match(text):
        inner = resolve(text[prefixes.end() :], access)
        return Greedy(LPE_PREFIX + inner.name, LPE_PREFIX + inner.pinned, inner)
    if text.lower().startswith(TIKTOKEN_PREFIX):
        name = text.lower().replace(" ", "")
        return Source(name, name)
    if text.startswith(UPLOAD_PREFIX):
        return _opened(_uploaded(text, access), access)
    if text.startswith(ABSENT_PREFIX):
        raise LoadError(
            f"This case was made with {last_part(text)}, whose files cannot travel with it. Give the lane that "
            f"tokenizer: {worded(command='name it with -t', page='drop its files here, or name it under Tokenizer')}."
        )
    if access.policy.reads_paths and os.path.exists(path := os.path.expanduser(text)):  # noqa: PTH110, PTH111 (these never raise)
        found = Path(path).absolute()
        if not (found.is_dir() or found.is_file()):
            raise LoadError(f"{text} is neither a file nor a folder. Save its content to a file first.")
        spare([found])
        return _opened(Files(found.resolve().name if found.is_dir() else found.name, text, found), access)
    named = _HUB_URL.fullmatch(text) or _HUB_ID.fullmatch(text)
    # A mistyped path, such as runs/7/final, has the shape of a folder in a repo.
    is_path = named and named["inside"] and access.policy.reads_paths and Path(text.partition("/")[0]).is_dir()
    if named and not is_path:
        return _on_hub(named["repo"], unquote(named["inside"] or "").strip("/"), named["revision"], access)
    if not access.policy.reads_paths:
        raise LoadError(
            "This public server reads no paths. Give a Hub id such as openai-community/gpt2, or upload the files."
        )
    raise LoadError(f"There is no file or folder {text}, and it is not a Hub id such as openai-community/gpt2.")


def portable_source(typed: str, access: Access) -> str:
    """The source as it may be shown to others: a path or an upload keeps only its last part."""
    text = typed.strip().strip("\"'")
    if prefixes := _LPE_PREFIXES.match(text):
        return LPE_PREFIX + portable_source(text[prefixes.end() :], access)
    if text.lower() == BUILTIN or text in _SAMPLES or text.lower().startswith((TIKTOKEN_PREFIX, ABSENT_PREFIX)):
        return typed
    path = os.path.expanduser(text)  # noqa: PTH111
    if access.policy.reads_paths and os.path.exists(path):  # noqa: PTH110
        return ABSENT_PREFIX + last_part(os.path.abspath(path))  # noqa: PTH100
    is_on_hub = not text.startswith(UPLOAD_PREFIX) and (_HUB_URL.fullmatch(text) or _HUB_ID.fullmatch(text))
    return typed if is_on_hub else ABSENT_PREFIX + last_part(text)


def last_part(source: str) -> str:
    return re.split(rf"[/\\]|^(?:{LPE_PREFIX})?{ABSENT_PREFIX}", source.rstrip("/\\"))[-1]


def _on_hub(repo: str, inside: str, revision: str | None, access: Access) -> Files:
    from inspector.engines.hub import download

    if inside and not re.fullmatch(r"\w[\w.+ -]*(/\w[\w.+ -]*)*", inside):
        raise LoadError(f"{inside} is not a file or folder name within {repo}.")
    found = download(repo, inside, revision and unquote(revision), access.apart_from_visit)
    name = f"{repo}/{found.inside}" if found.inside else repo
    # Without an owner, `gpt2/vocab.json` would read back as another repo.
    pinned = name if "/" in repo or not found.inside else f"{repo}:{found.inside}"
    return Files(name, f"{pinned}@{found.commit}", found.path, None if found.inside else repo, found.commit, repo)


def _uploaded(text: str, access: Access) -> Files:
    named = re.fullmatch(r"([0-9a-f]{32})/(.+)", text.removeprefix(UPLOAD_PREFIX))
    if not named or access.uploads is None or not (folder := access.uploads / named[1]).is_dir():
        raise LoadError(f"{text.rpartition('/')[2]} was uploaded in another visit, or has expired. Upload it again.")
    paths = list(folder.iterdir())
    size, limit = sum(path.stat().st_size for path in paths if path.suffix != ".gguf"), access.limits.upload_bytes
    if limit is not None and size > limit:
        raise LoadError(
            f"{named[2]} is larger than the limit of {limit / 1e6:g} MB. Upload only the tokenizer's files."
        )
    return Files(named[2], text, paths[0] if len(paths) == 1 else folder)


def _opened(source: Files, access: Access) -> Files:
    return replace(source, path=unpacked(source.path, access)) if is_zip(source.path) else source


def _may_matter(path: Path) -> bool:
    """A running job's logs and weights must not reload the tokenizer beside them."""
    return path.suffix in (".json", ".jinja", ".txt", ".model", ".tiktoken", ".gguf", ".py") or ".model." in path.name
