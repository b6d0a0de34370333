"""`inspector.audit` and what it returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.api.results import Finding, Judged
from inspector.core.access import own_access
from inspector.core.case import parse_lane
from inspector.core.writing import sparing_inputs
from inspector.rules import rule_names
from inspector.serving import served_with

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import Console

    from inspector.dataset.repair.results import Repair
    from inspector.dataset.results import Outcome
    from inspector.views.wording import Verdict


@dataclass(frozen=True, repr=False)
class Audit(Judged):
    """`findings`, `assert_clean`, `to_dict` and `to_pandas` are the public part; a notebook draws it by itself."""

    outcome: "Outcome"
    repair: "Repair | None" = None

    @property
    def findings(self) -> list[Finding]:
        """One for each lane, rule and cause. What was ignored or accepted is not among them."""
        from inspector.views.audit_wording import placed_message, ranked

        return [
            Finding(found.rule, found.severity, placed_message(self.outcome, found), lane, found.rows)
            for lane, found in ranked(self.outcome)
        ]

    def to_dict(self) -> dict[str, Any]:
        from inspector.dataset.audit_json import audit_json

        return {"verdict": self._verdict().word, **audit_json(self.outcome, self.repair)}

    def to_pandas(self) -> "pd.DataFrame":
        """One line for each row: its place, fate, cause, rules and token counts."""
        from inspector.dataset.table import rows_table

        return rows_table(self.outcome)

    def _print(self, console: "Console") -> None:
        from inspector.views.audit_terminal import print_audit

        print_audit(self.outcome, console, self.repair)

    def _repr_html_(self) -> str:
        from inspector.views.audit_html import audit_in_notebook

        return audit_in_notebook(self.outcome, self.repair)

    def _verdict(self) -> "Verdict":
        from inspector.views.audit_wording import verdict

        return verdict(self.outcome)

    def _sheet(self) -> str:
        from inspector.views.audit_html import audit_html
        from inspector.views.picture import sheet_html

        return sheet_html(audit_html(self.outcome, "notebook", self.repair), "An audit")

    def _shareable(self) -> "Audit":
        """Without its whole rows, whose other columns may hold anything, such as a key."""
        lanes = (
            replace(lane, findings=tuple(replace(found, shown="") for found in lane.findings))
            for lane in self.outcome.lanes
        )
        return replace(self, outcome=replace(self.outcome, lanes=tuple(lanes)))

    def __repr__(self) -> str:
        return f"<Audit: {self._verdict().sentence}>"


@sparing_inputs()
def audit(
    data: Any,
    *lanes: Any,
    columns: Mapping[str, str] | None = None,
    roles: Mapping[str, str | Sequence[str]] | None = None,
    dataset_info: str | PathLike[str] | dict[str, Any] | None = None,
    encoding: str | None = None,
    dtype: str | None = None,
    group_by: str | None = None,
    id_column: str | None = None,
    ignore: str | Iterable[str] = (),
    baseline: str | PathLike[str] | None = None,
    update_baseline: bool = False,
    repair: str | PathLike[str] | None = None,
    drop_unrepaired: bool = False,
    sample: int | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    serving: str | PathLike[str] | None = None,
    serving_model: str | None = None,
    trust_remote_code: bool = False,
) -> Audit:
    """Gives every row of a dataset a fate and a cause, in each lane.

    `data` is a file, a folder, a glob, a Hub dataset id, a pandas table or any iterable of rows. Lanes are as for
    `inspect`. `columns` and `roles` lead from the usual name to the data's own: `{"prompt": "question"}`. A role
    may have several: `{"assistant": ["bot", "ai"]}`. The other arguments are the command's flags.
    """
    from inspector.dataset.job import Outputs, audit_job
    from inspector.dataset.request import Request
    from inspector.dataset.sources import open_data

    info = fspath(dataset_info) if isinstance(dataset_info, PathLike) else dataset_info
    access = own_access(trust_remote_code=trust_remote_code)
    served = served_with([*map(parse_lane, lanes)], serving, serving_model, access)
    request = Request(served, columns or {}, roles or {}, info, encoding, sample, jobs, ray, rule_names(ignore))
    outputs = Outputs(_path(repair), drop_unrepaired, _path(baseline), update_baseline)
    request = replace(request, group_by=group_by, id_column=id_column, dtype=dtype)
    with audit_job(open_data(data, access), request, outputs, access) as job:
        return Audit(*job.finish())


def _path(given: str | PathLike[str] | None) -> Path | None:
    return None if given is None else Path(given).expanduser()
