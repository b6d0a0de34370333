"""`inspector.audit` and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from inspector.core.access import own_access
from inspector.core.case import parse_lane

if TYPE_CHECKING:
    import pandas as pd

    from inspector.dataset.results import Outcome


@dataclass(frozen=True, repr=False)
class Audit:
    """`to_dict` and `to_pandas` are the public part; a notebook draws the audit by itself."""

    outcome: "Outcome"

    def to_dict(self) -> dict[str, Any]:
        from inspector.dataset.audit_json import audit_json

        return audit_json(self.outcome)

    def to_pandas(self) -> "pd.DataFrame":
        """One line for each row: its place, fate, cause, rules and token counts."""
        from inspector.dataset.table import rows_table

        return rows_table(self.outcome)

    def _repr_html_(self) -> str:
        from inspector.views.audit_html import audit_in_notebook

        return audit_in_notebook(self.outcome)

    def __repr__(self) -> str:
        from inspector.views.audit_wording import verdict

        return f"<Audit: {verdict(self.outcome).sentence}>"


def audit(
    data: Any,
    *lanes: Any,
    columns: Mapping[str, str] | None = None,
    roles: Mapping[str, str | Sequence[str]] | None = None,
    dataset_info: str | PathLike[str] | dict[str, Any] | None = None,
    encoding: str | None = None,
    sample: int | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    trust_remote_code: bool = False,
) -> Audit:
    """Gives every row of a dataset a fate and a cause, in each lane.

    `data` is a file, a folder, a glob, a Hub dataset id, a pandas table or any iterable of rows. Lanes are as for
    `inspect`. `columns` and `roles` lead from the usual name to the data's own: `{"prompt": "question"}`. A role
    may have several: `{"assistant": ["bot", "ai"]}`.
    """
    from inspector.dataset.run import Request, Run

    info = fspath(dataset_info) if isinstance(dataset_info, PathLike) else dataset_info
    request = Request([*map(parse_lane, lanes)], columns or {}, roles or {}, info, encoding, sample, jobs, ray)
    return Audit(Run(data, request, own_access(trust_remote_code=trust_remote_code)).finish())
