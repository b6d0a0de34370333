"""`inspector.run` and what it returns."""

import json
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.api.report import Report
from inspector.api.report import run as run_case
from inspector.api.results import Finding
from inspector.core.access import Access, own_access
from inspector.core.case import Case, parse_lane
from inspector.core.errors import InspectorError
from inspector.core.finding import SEVERITIES
from inspector.core.writing import sparing_inputs
from inspector.pipeline.report_json import run_versions
from inspector.probe.records import MOST_ROWS
from inspector.rules import rule_names

if TYPE_CHECKING:
    from rich.console import Console

    from inspector.dataset.results import GroupedFinding, Outcome
    from inspector.runs.measuring import JudgedRun
    from inspector.runs.saved import SavedAudit
    from inspector.views.audit_html import Medium
    from inspector.views.wording import Verdict


@dataclass(frozen=True, repr=False)
class RunReport(Report):
    """Its lanes hold the measured steps. `findings` and `assert_clean` also cover every row that was judged."""

    audit: "SavedAudit | None" = None
    """None if the ids could not be read, for want of a tokenizer."""
    ignored: Collection[str] = field(default=())

    @property
    def versions(self) -> dict[str, str]:
        return super().versions if self.example.variants else run_versions({}, None)

    @cached_property
    def outcome(self) -> "Outcome | None":
        from inspector.runs.outcome import outcome_of

        return outcome_of(self.audit, self.lanes[0], self.ignored) if self.audit else None

    @cached_property
    def grouped(self) -> "list[GroupedFinding]":
        """Of the first lane, gravest first. Those that only the measured steps show have no rows."""
        from inspector.runs.keeping import saved_finding
        from inspector.runs.outcome import grouped_finding

        if self.audit is None or self.outcome is None:
            return []
        first, of_rows = self.lanes[0], self.outcome.lanes[0].findings
        known = {(found.rule, found.kind) for found in of_rows}
        of_steps = (saved_finding(first, it) for it in first.findings if (it.rule, it.kind) not in known)
        found = [*(grouped_finding(it, self.audit, 0) for it in of_steps), *of_rows]
        return sorted(found, key=lambda finding: SEVERITIES.index(finding.severity))

    @property
    def findings(self) -> list[Finding]:
        others = [finding for finding in super().findings if finding.lane or self.audit is None]
        found = [Finding(it.rule, it.severity, it.message, 0, it.rows or None) for it in self.grouped]
        return sorted([*found, *others], key=lambda finding: SEVERITIES.index(finding.severity))

    def of_row(self, number: int, access: Access) -> Report:
        """One of the rows that are kept whole, by itself."""
        for row in (row for row in (self.audit.rows.values() if self.audit else ()) if row.number == number):
            return run_case(Case(json.loads(row.example), self.case.lanes), access, self.ignored)
        raise InspectorError(f"Row {number + 1:,} is not among those that the run keeps whole.")

    @property
    def gravest_row(self) -> int | None:
        """The number of a row with the gravest fault. None if there is none, or only the measured steps show it."""
        faulty = next((it.examples for it in self.grouped if it.severity != "note"), ())
        return faulty[0].row if faulty else None

    def gravest(self, access: Access) -> Report:
        """For a picture or a link, which hold one example: a row with the gravest fault, or else the measured steps."""
        if not self.example.variants:
            raise InspectorError("The command took no step, so there is no row to draw.")
        row = self.gravest_row
        return Report(self.example, self.lanes) if row is None else self.of_row(row, access)

    def to_dict(self) -> dict[str, Any]:
        from inspector.dataset.audit_json import audit_json

        if self.audit is None or self.outcome is None:
            return {**super().to_dict(), "audit": None}
        steps = [{**step._asdict(), "where": [step.where._asdict()] if step.where else []} for step in self.audit.steps]
        audit = {**audit_json(self.outcome), "versions": self.versions, "steps": steps, "total": self.audit.total}
        report = super().to_dict()
        return {**report, "audit": {"verdict": report["verdict"], **audit}, "held_back": self.audit.held_back}

    def _print(self, console: "Console") -> None:
        from inspector.views.run_terminal import print_run
        from inspector.views.terminal import print_versions

        if self.audit is None or self.outcome is None:
            return super()._print(console)
        print_run(self.lanes, self.audit, self.outcome, self.grouped, console)
        return print_versions(console, self.versions)

    def _html(self, medium: "Medium") -> str | None:
        """None where no row was judged, for want of a tokenizer."""
        from inspector.views.run_html import run_html

        if self.audit is None or self.outcome is None:
            return None
        return run_html(self.lanes, self.audit, self.outcome, self.grouped, self.versions, medium)

    def _verdict(self) -> "Verdict":
        from inspector.views.run_wording import verdict

        if self.audit is None or self.outcome is None:
            return super()._verdict()
        return verdict(self.lanes[0], self.audit, self.outcome, self.grouped)

    def _repr_html_(self) -> str:
        from inspector.views.audit_html import in_notebook

        return in_notebook(body) if (body := self._html("notebook")) else super()._repr_html_()

    def __repr__(self) -> str:
        return f"<RunReport: {str(self).splitlines()[0]}>"


def reported(judged: "JudgedRun", ignored: Collection[str]) -> RunReport:
    return RunReport(judged.example, judged.lanes, judged.audit, ignored)


def run(
    command: str | PathLike[str] | Sequence[str | PathLike[str]],
    *lanes: Any,
    no_weights: bool = False,
    steps: int = 1,
    rows: int = MOST_ROWS,
    save: str | PathLike[str] | None = None,
    ignore: str | Iterable[str] = (),
) -> RunReport:
    """Measures a training command's first steps and judges its rows, as `inspector run` does. It changes no file.

    `command` is its words or its line. It may also be the path of a saved run, which is then opened. Lanes are needed
    only to read the ids with another tokenizer than the run's own.
    """
    from inspector.engines.formats import holds_saved_run
    from inspector.runs.measuring import Wanted, measured_run, opened_run

    access, ignored = own_access(), rule_names(ignore)
    wanted = Wanted([*map(parse_lane, lanes)], access, ignored, rows)
    if isinstance(command, str | PathLike) and holds_saved_run(Path(command)):
        return reported(opened_run(Path(command), wanted), ignored)
    words = shlex.split(str(command)) if isinstance(command, str | PathLike) else [*map(str, command)]
    with sparing_inputs(), measured_run(words, wanted, steps, no_weights, Path(save) if save else None) as judged:
        return reported(judged, ignored)
