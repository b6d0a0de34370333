"""Who the server is open to, what each visit may reach, and how long its files stay."""

import hashlib
import math
import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from inspector.core.access import PUBLIC, PUBLIC_LIMITS, Access, AccessPolicy, Limits, configured
from inspector.core.disk import trim
from inspector.core.errors import InspectorError
from inspector.web.held_reports import HeldReports
from inspector.web.secret import is_loopback
from inspector.web.visitors import Shares

_SWEEP_SECONDS = 30
_UNCLAIMED_SECONDS = 600


@dataclass(frozen=True)
class Hosting:
    policy: AccessPolicy
    trust_remote_code: bool
    limits: Limits
    folder: Path
    """Holds all that visitors brought, and goes when the server stops."""
    secret: str | None = field(default=None, repr=False)
    """Stands in for a password, where no proxy was announced by `--public` or `--auth`."""
    reports: HeldReports = field(default_factory=HeldReports)

    @property
    def uploads(self) -> Path:
        """Holds a folder for each visit."""
        return self.folder / "uploads"

    @property
    def arrivals(self) -> Path:
        """Where Gradio puts an upload, until its visit claims it."""
        return self.folder / "arrivals"

    @property
    def largest_upload(self) -> int | None:
        tokenizer, dataset = self.limits.upload_bytes, self.limits.dataset_bytes
        return None if tokenizer is None or dataset is None else max(tokenizer, dataset)

    @cached_property
    def shares(self) -> Shares:
        return Shares(self.limits)

    def access(
        self, visit: str, hub_token: str | None = None, *, visitor: str = "", withholds_code: bool = False
    ) -> Access:
        """A `visit` is one browser tab, which names itself. A `visitor` is an address, which cannot be made up."""
        # Locally every tab is the same user, and a reloaded page should still find its uploads.
        name = "local" if self.policy.shares_uploads else hashlib.sha256(visit.encode(errors="replace")).hexdigest()
        own = self.uploads / name
        with suppress(FileNotFoundError):
            os.utime(own)  # The visit is not idle.
        downloads = None if self.policy.trusts_caches else self.folder / "hub"
        is_trusted = self.trust_remote_code and not withholds_code
        return Access(self.policy, is_trusted, hub_token or None, own, self.limits, downloads, visitor=visitor)

    def sweep(self) -> None:
        room = self.limits.disk_bytes or math.inf
        trim(self.uploads, room, self.limits.upload_seconds or math.inf)
        trim(self.arrivals, room, _UNCLAIMED_SECONDS)


@contextmanager
def hosted(host: str, *, public: bool, has_auth: bool, trust_remote_code: bool) -> Iterator[Hosting]:
    """The one place that knows the mode. All other code asks the policy or the limits."""
    public = public or "SPACE_ID" in os.environ or not (has_auth or is_loopback(host))
    if public and trust_remote_code:
        raise InspectorError("A public server never runs a repo's code. Drop --trust-remote-code, or serve privately.")
    policy, limits = (PUBLIC, configured(PUBLIC_LIMITS)) if public else (AccessPolicy(), configured(Limits()))
    with TemporaryDirectory(prefix="inspector-", ignore_cleanup_errors=True) as folder:
        secret = None if public or has_auth else secrets.token_hex(16)
        hosting = Hosting(policy, trust_remote_code, limits, Path(folder), secret)
        has_stopped = threading.Event()

        def keep_sweeping() -> None:
            while not has_stopped.wait(min(limits.upload_seconds or _SWEEP_SECONDS, _SWEEP_SECONDS)):
                hosting.sweep()

        threading.Thread(target=keep_sweeping, daemon=True).start()
        try:
            yield hosting
        finally:
            has_stopped.set()
