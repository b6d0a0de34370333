"""What the results of the Python API have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from io import StringIO
from typing import TYPE_CHECKING, Any, Literal

from inspector.core.errors import InspectorError, unknown_name
from inspector.core.finding import FAILING, Severity
from inspector.core.printable import count, harmless
from inspector.rules import rule_names

if TYPE_CHECKING:
    from rich.console import Console

    from inspector.views.wording import Verdict

NOT_LOADED = "lane-not-loaded"
_WIDTH = 120


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    lane: int = 0
    """Counted from 0."""
    rows: int | None = None
    """In an audit, how many rows have it."""

    def __str__(self) -> str:
        rows = "" if self.rows is None else f", {count(self.rows, 'row')}"
        return harmless(f"{self.severity} {self.rule} (lane {chr(ord('A') + self.lane)}{rows}): {self.message}")


class Result(ABC):
    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""

    @abstractmethod
    def _print(self, console: "Console") -> None: ...

    @abstractmethod
    def _verdict(self) -> "Verdict": ...

    @abstractmethod
    def _sheet(self) -> str:
        """One HTML document that runs nothing, from which a picture is drawn."""

    def __str__(self) -> str:
        from rich.console import Console

        text = StringIO()
        plain: dict[str, Any] = dict.fromkeys(
            ("highlight", "markup", "emoji", "force_terminal", "force_jupyter"), False
        )
        self._print(Console(file=text, width=_WIDTH, color_system=None, **plain))
        return text.getvalue().removesuffix("\n")


class Judged(Result):
    @property
    @abstractmethod
    def findings(self) -> list[Finding]:
        """Of all lanes, gravest first."""

    def assert_clean(
        self, ignore: str | Iterable[str] = (), fail_on: Literal["error", "warning", "never"] = "warning"
    ) -> None:
        """Raises `AssertionError` with the findings as text. A lane that did not load always fails."""
        __tracebackhide__ = True  # pytest then points at the caller's line.
        if fail_on not in FAILING:
            raise InspectorError(unknown_name("value of fail_on", str(fail_on), FAILING))
        ignored, failing = rule_names(ignore), FAILING[fail_on]
        faults = [f for f in self.findings if f.rule == NOT_LOADED or (f.severity in failing and f.rule not in ignored)]
        if faults:
            raise AssertionError("\n".join([f"{count(len(faults), 'finding')}:", *map(str, faults)]))
