"""What a caller may reach and how much it may ask for. This belongs to the process or the visit, never to a case."""

import math
import os
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import ByteSize, FiniteFloat, TypeAdapter, ValidationError

from inspector.core.errors import InspectorError

MB = 1_000_000


@dataclass(frozen=True)
class Limits:
    example_bytes: int = 10 * MB
    lanes: int = 8
    tokens: int | None = None
    """Of one request, over all its lanes and sequences."""
    render_seconds: float = 5
    render_bytes: int = 1000 * MB
    visitor_renders: int = 8
    """How many of the template workers one visitor may use at once."""
    visitor_calls: int | None = None
    """How many of one visitor's requests are worked on at once."""
    visitor_requests: int | None = None
    """How many a visitor may send in a minute."""
    upload_bytes: int | None = None
    json_depth: int = 100
    dataset_bytes: int | None = None
    dataset_rows: int | None = None
    lane_bytes: int = 10 * MB
    """A lane's fields as JSON, with its template and added tokens."""
    sequences: int = 10_000
    """Of one example: each choice is a sequence, and repeats the prompt."""
    padded_tokens: int = 1_000_000
    engine_bytes: int = 2000 * MB
    """Of the loaded tokenizers that stay in memory, as estimated from their vocabularies."""
    disk_bytes: int | None = None
    """For all visits' uploads; as much again for those under way, and for a public server's Hub downloads."""
    upload_seconds: float | None = None
    """How long an idle visit's uploads are kept."""

    @property
    def case_bytes(self) -> int:
        """Escaped, a character takes up to three times its bytes."""
        return 3 * (self.example_bytes + self.lanes * self.lane_bytes)


PUBLIC_LIMITS = Limits(
    example_bytes=MB,
    lanes=4,
    tokens=80_000,
    render_seconds=2,
    render_bytes=512 * MB,
    visitor_renders=4,
    visitor_calls=2,
    visitor_requests=1200,
    upload_bytes=100 * MB,
    dataset_bytes=200 * MB,
    dataset_rows=100_000,
    lane_bytes=MB // 5,
    sequences=100,
    padded_tokens=131_072,
    engine_bytes=1000 * MB,
    disk_bytes=5000 * MB,
    upload_seconds=1800,
)
_VARIABLE_PREFIX = "INSPECTOR_MAX_"
_KINDS: dict[str, tuple[Any, str]] = {"BYTES": (ByteSize, "5000000 or 5MB"), "SECONDS": (FiniteFloat, "2.5")}


def configured(defaults: Limits) -> Limits:
    """With what the environment sets, such as INSPECTOR_MAX_LANES=6."""
    names = {_VARIABLE_PREFIX + limit.name.upper(): limit.name for limit in fields(defaults)}
    changes: dict[str, Any] = {}
    for variable, text in os.environ.items():
        if not variable.startswith(_VARIABLE_PREFIX) or not text.strip():
            continue
        if variable not in names:
            raise InspectorError(f"{variable} is not a limit. Known: {', '.join(names)}.")
        kind, example = _KINDS.get(variable.rpartition("_")[2], (int, "10"))
        try:
            value = TypeAdapter(kind).validate_python(text.strip())
        except ValidationError:
            value = 0
        if not value > 0:
            raise InspectorError(f"{variable} must be a number above 0, such as {example}, not {text!r}.")
        changes[names[variable]] = value
    return replace(defaults, **changes)


@dataclass(frozen=True)
class AccessPolicy:
    """What the code may do for whoever asks. By default, that is the machine's own user."""

    reads_paths: bool = True
    """On this machine, and of datasets on the Hub."""
    reads_weights: bool = True
    calls_servers: bool = True
    """A serving URL, or a cluster."""
    allows_repo_code: bool = True
    uses_own_hub_token: bool = True
    trusts_caches: bool = True
    """Where strangers share them, they may hold what another's token fetched."""
    shares_uploads: bool = True
    """Between visits."""
    logs_text: bool = True
    """Errors and libraries' warnings can quote a visitor's text, token or file name."""
    offers_all_routes: bool = True
    holds_back_reports: bool = False
    """From Gradio, which makes every other visitor wait while it walks one."""
    runs_lanes_together: bool = False
    """Four looping templates then take no longer to refuse than one."""
    runaway_rows: int = 3
    """An audit ends when its template was stopped on this many rows of a chunk."""
    audit_jobs: int | None = None
    audit_seconds: float = math.inf
    audits_at_once: int | None = None
    run_seconds: float = math.inf
    """For judging the rows of a run that the probe saved."""


PUBLIC = AccessPolicy(
    reads_paths=False,
    reads_weights=False,
    calls_servers=False,
    allows_repo_code=False,
    uses_own_hub_token=False,
    trusts_caches=False,
    shares_uploads=False,
    logs_text=False,
    offers_all_routes=False,
    holds_back_reports=True,
    runs_lanes_together=True,
    runaway_rows=1,
    audit_jobs=1,
    audit_seconds=15 * 60,
    audits_at_once=2,
    run_seconds=30,
)


@dataclass(frozen=True)
class Access:
    policy: AccessPolicy = AccessPolicy()
    trust_remote_code: bool = False
    hub_token: str | None = field(default=None, repr=False)
    uploads: Path | None = None
    """The folder that holds this visitor's uploads."""
    limits: Limits = Limits()
    downloads: Path | None = None
    """A public server's own Hub cache, which it may trim. None is the machine's."""
    weights: Literal["none", "small", "local", "any"] = field(default="small", compare=False)
    """Which embedding tables may be read: quick ones on this machine, all on it, or those on the Hub too."""
    visitor: str = field(default="", compare=False, repr=False)
    """Any text that tells one visitor from another, for sharing the template workers. Caches ignore it."""

    @property
    def apart_from_visit(self) -> "Access":
        """For a cache of what is named by its full path or its commit, which visits with one token may share."""
        return replace(self, uploads=None)

    @property
    def runs_repo_code(self) -> bool:
        return self.trust_remote_code and self.policy.allows_repo_code

    @property
    def hub_credentials(self) -> str | bool | None:
        """As `huggingface_hub` takes it: None finds the machine's own token, False sends none."""
        return self.hub_token or (None if self.policy.uses_own_hub_token else False)


def own_access(*, trust_remote_code: bool = False) -> Access:
    """Of someone who calls a command or the Python API on their own machine."""
    return Access(trust_remote_code=trust_remote_code, limits=configured(Limits()))


LOCAL = Access()
