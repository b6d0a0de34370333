"""What a caller asks of an audit, and what it hears while that runs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from inspector.core.access import Access
from inspector.core.case import Lane
from inspector.core.errors import InspectorError
from inspector.core.printable import count
from inspector.dataset.baseline import Baseline
from inspector.dataset.mapping import Roles


@dataclass(frozen=True)
class Request:
    lanes: Sequence[Lane] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    roles: Roles = field(default_factory=dict)
    dataset_info: Any = None
    encoding: str | None = None
    sample: int | None = None
    jobs: int | None = None
    ray: str | None = None
    ignored: Collection[str] = ()
    keeps_previews: bool = False
    group_by: str | None = None
    id_column: str | None = None
    """Without one, a column with a usual name for an id is taken."""
    keeps_ids: bool = True
    """For the table of rows."""
    baseline: Baseline | None = None
    accepts_all: bool = False
    """For writing a baseline."""
    dtype: str | None = None
    """Of a token file that does not tell its own."""

    def check(self, access: Access) -> None:
        if len(self.lanes) > access.limits.lanes:
            raise InspectorError(f"There are {len(self.lanes)} lanes and the limit is {access.limits.lanes}.")
        for name, number in (("sample", self.sample), ("jobs", self.jobs)):
            if number is not None and (type(number) is not int or not 0 < number < 10**12):
                raise InspectorError(f"{name} must be a whole number above 0, not {number!r}.")
        if self.ray and not access.policy.calls_servers:
            raise InspectorError("A public server uses no cluster.")
        if self.sample and self.accepts_all:
            raise InspectorError("A baseline is written from all the rows. Leave out --sample.")
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InspectorError(f"Unknown encoding {self.encoding!r}. Try cp1252, gb18030 or utf-16.") from None


class Progress(NamedTuple):
    rows: int
    done: float | None
    seconds: float
    step: str = ""
    """What a further pass over the rows is for."""

    def __str__(self) -> str:
        facts = [self.step, count(self.rows, "row"), f"{self.rows / max(self.seconds, 1e-3):,.0f} a second"]
        if self.done:
            minutes, seconds = divmod(round(self.seconds * (1 - self.done) / self.done), 60)
            facts.append(f"{minutes}:{seconds:02} left")
        return " · ".join(filter(None, facts))


OnProgress = Callable[[Progress], None]
