"""The one output: what each lane made of the example."""

from collections.abc import Collection
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

from inspector.api.results import NOT_LOADED, Finding, Judged
from inspector.core.access import LOCAL, Access, own_access
from inspector.core.case import SCHEMA, Case, parse_lane
from inspector.core.example import Example
from inspector.core.finding import SEVERITIES
from inspector.pipeline.lanes import admit, for_each_lane, run_lane
from inspector.pipeline.report_json import lane_json, made_with
from inspector.pipeline.results import LaneResult
from inspector.pipeline.served_lanes import with_served
from inspector.serving import served_with

if TYPE_CHECKING:
    from rich.console import Console

    from inspector.views.wording import Verdict


@dataclass(frozen=True, repr=False)
class Report(Judged):
    """`findings`, `assert_clean` and `to_dict` are the public part; a notebook draws the report by itself."""

    example: Example
    lanes: tuple[LaneResult, ...]

    @property
    def case(self) -> Case:
        return Case(self.example.row, tuple(result.lane for result in self.lanes))

    @property
    def versions(self) -> dict[str, str]:
        return made_with(self.lanes)

    @property
    def findings(self) -> list[Finding]:
        """A lane that did not load is among them, as an error."""
        found = [Finding(NOT_LOADED, "error", lane.error, at) for at, lane in enumerate(self.lanes) if lane.error]
        found += [
            Finding(f.rule, f.severity, f.message, at) for at, lane in enumerate(self.lanes) for f in lane.findings
        ]
        return sorted(found, key=lambda finding: SEVERITIES.index(finding.severity))

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "verdict": self._verdict().word,
            "case": self.case.to_dict(),
            "versions": self.versions,
            "lanes": [lane_json(result) for result in with_served(self.lanes)],
        }

    def _verdict(self) -> "Verdict":
        from inspector.views.wording import verdict

        return verdict(self.lanes)

    def _print(self, console: "Console") -> None:
        from inspector.views.terminal import print_report

        print_report(self.lanes, console)

    def _sheet(self) -> str:
        from inspector.views.picture import picture_html

        return picture_html(self.lanes)

    def _repr_html_(self) -> str:
        from inspector.views.report_html import View, embedded, report_html

        return embedded(report_html(self.lanes, View()))

    def __repr__(self) -> str:
        return f"<Report: {self._verdict().sentence}>"


def run(case: Case, access: Access = LOCAL, ignored: Collection[str] = ()) -> Report:
    example, lanes = admit(case, access)
    return Report(example, tuple(for_each_lane(lambda lane: run_lane(example, lane, access, ignored), lanes, access)))


def inspect(
    example: Any,
    *lanes: Any,
    serving: str | PathLike[str] | None = None,
    serving_model: str | None = None,
    trust_remote_code: bool = False,
) -> Report:
    """Shows what a model will read of one example, and be trained on, in each lane.

    `example` is a dataset row, a collated batch, a list of ids, tokens or messages, or a string to encode. A lane is a
    dict of lane fields, a tokenizer's source, or a live `transformers` tokenizer, which is never changed. `serving` is
    a Jinja file, a Modelfile, a GGUF or a server's URL, whose prompt is compared with the trained one.
    """
    from inspector.inputs.pasted import as_row

    access = own_access(trust_remote_code=trust_remote_code)
    return run(Case(as_row(example), served_with([*map(parse_lane, lanes)], serving, serving_model, access)), access)
