"""`inspector.diff`, and what it returns."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.api.results import Finding, Judged, Result
from inspector.core.access import Access, own_access
from inspector.core.case import SCHEMA, Lane, parse_lane
from inspector.core.printable import harmless
from inspector.pipeline.report_json import lines_json, not_checked_json

if TYPE_CHECKING:
    from rich.console import Console

    from inspector.runs.diff import RowDifference, RunDiff
    from inspector.runs.diff.aligning import AlignedRow
    from inspector.tokenizer.diff import TokenizerDiff
    from inspector.views.wording import Verdict


@dataclass(frozen=True, repr=False)
class Diff(Result):
    _result: "TokenizerDiff"

    @property
    def changes_ids(self) -> bool:
        """Whether some text reaches the model as other ids."""
        return self._result.changes_ids

    def to_dict(self) -> dict[str, Any]:
        return self._result.to_dict()

    def _print(self, console: "Console") -> None:
        from inspector.views.tokenizer_terminal import print_diff

        print_diff(self._result, console)

    def _verdict(self) -> "Verdict":
        from inspector.views.tokenizer_wording import diff_verdict

        return diff_verdict(self._result)

    def _sheet(self) -> str:
        from inspector.views.picture import sheet_html
        from inspector.views.tokenizer_html import as_cards, diff_html

        engines = [side.engine for side in self._result.sides]
        return sheet_html(as_cards(diff_html(self._result), engines=engines), "Two tokenizers compared")

    def __repr__(self) -> str:
        return f"<Diff: {self._verdict().sentence}>"


@dataclass(frozen=True, repr=False)
class RowsDiff(Judged):
    """Of two runs or tokenized datasets."""

    _result: "RunDiff"

    @property
    def changes_ids(self) -> bool:
        """Whether their tokenizers give some text other ids."""
        return bool(self._result.tokenizers and self._result.tokenizers.changes_ids)

    @property
    def differs(self) -> bool:
        """Whether anything that the model sees differs."""
        return self._result.verdict in ("error", "warning")

    @property
    def findings(self) -> list[Finding]:
        return [Finding(it.rule, it.severity, it.message, rows=it.rows) for it in self._result.findings]

    def assert_clean(self, *args: Any, **kwargs: Any) -> None:
        """Also raises `AssertionError` if rows differ."""
        __tracebackhide__ = True
        super().assert_clean(*args, **kwargs)
        if self._result.differs:
            raise AssertionError(str(self))

    def to_dict(self) -> dict[str, Any]:
        from inspector.views.diff_wording import caveats

        result = self._result
        return {
            **(result.tokenizers.to_dict() if result.tokenizers else {"schema": SCHEMA}),
            "verdict": result.verdict,
            "sides": [{"name": it.name, "rows": len(it.rows), "complete": not it.partial} for it in result.sides],
            "rows": result.rows and dict(result.rows),
            "differences": [*map(_difference_json, result.differences)],
            "other_differences": [*result.other_causes],
            "changes": [change._asdict() for change in result.settings],
            "findings": [
                {**it.model_dump(include={"rule", "severity", "message", "rows", "advice"}), "fix": None}
                | lines_json(it.where, None)
                for it in result.findings
            ],
            "not_checked": not_checked_json(result.not_checked),
            "notes": [*caveats(result)],
        }

    def _print(self, console: "Console") -> None:
        from inspector.views.diff_terminal import print_run_diff

        print_run_diff(self._result, console)

    def _verdict(self) -> "Verdict":
        from inspector.views.diff_wording import verdict

        return verdict(self._result)

    def _sheet(self) -> str:
        from inspector.views.diff_html import run_diff_html
        from inspector.views.picture import sheet_html

        return sheet_html(run_diff_html(self._result), "Two runs compared")

    def _repr_html_(self) -> str:
        from inspector.views.audit_html import in_notebook
        from inspector.views.diff_html import run_diff_html

        return in_notebook(run_diff_html(self._result))

    def __repr__(self) -> str:
        return f"<RowsDiff: {str(self).splitlines()[0]}>"


def _difference_json(difference: "RowDifference") -> dict[str, Any]:
    def side(row: "AlignedRow") -> dict[str, Any]:
        tokens = [token._asdict() for token in (*row.before, *row.differing, *row.after)]
        return {
            "row": row.row,
            "start": row.start,
            "tokens": [{**it, "text": it["text"] and harmless(it["text"])} for it in tokens],
        }

    example = difference.pair and dict(zip("ab", map(side, difference.pair), strict=True))
    alone = difference.alone and {difference.kind[-1]: {"row": difference.alone[0], "text": difference.alone[1]}}
    return {"kind": difference.kind, "rows": difference.rows, "example": example or alone}


def diff_rows(given: Sequence[Any], lanes: Sequence[Lane], access: Access, ignored: Collection[str]) -> RowsDiff | None:
    """None unless both have rows. `lanes` read the datasets' ids: one for both, or one for each."""
    from inspector.dataset.sources import open_data
    from inspector.engines.formats import holds_saved_run
    from inspector.runs.diff import diff_sides
    from inspector.runs.diff.sides import data_side, run_side, tokenized_data
    from inspector.runs.measuring import Wanted

    given = [fspath(it) if isinstance(it, PathLike) else it for it in given]
    are_runs = [isinstance(it, str) and holds_saved_run(Path(it)) for it in given]
    data = [None if is_run else tokenized_data(it, access) for it, is_run in zip(given, are_runs, strict=True)]
    if not any(data) and not all(are_runs):
        return None
    # Beside a dataset of ids, the other is read as one too, which then says what is wrong with it.
    data = [
        own or (None if is_run else open_data(it, access))
        for it, is_run, own in zip(given, are_runs, data, strict=True)
    ]
    wanted = Wanted((), access, (), sys.maxsize)
    runs = {at: run_side(Path(it), wanted) for at, it in enumerate(given) if are_runs[at]}
    lanes = [*lanes] or [run.tokenizer.lane for run in runs.values()]
    a, b = (
        data_side(own, lanes[at % len(lanes)] if lanes else None, access) if own else runs[at]
        for at, own in enumerate(data)
    )
    return RowsDiff(diff_sides(a, b, ignored))


def diff(a: Any, b: Any, *, tokenizer: Any = None, trust_remote_code: bool = False) -> Diff | RowsDiff:
    """Shows what changed from one tokenizer to another, each a lane as for `inspect`.

    Or from one saved run or dataset of ids to another. `tokenizer` is then the lane that reads a dataset's ids.
    """
    from inspector.tokenizer import diff as diffing

    access = own_access(trust_remote_code=trust_remote_code)
    rows = diff_rows((a, b), [] if tokenizer is None else [parse_lane(tokenizer)], access, ())
    return rows or Diff(diffing.diff(parse_lane(a), parse_lane(b), access))
