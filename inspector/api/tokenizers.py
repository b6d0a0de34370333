"""`inspector.check`, and what it returns."""

from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

from inspector.api.results import Finding, Judged
from inspector.core.access import own_access
from inspector.core.case import parse_lane
from inspector.serving import served_with

if TYPE_CHECKING:
    from rich.console import Console

    from inspector.tokenizer import check as checking
    from inspector.views.wording import Verdict


@dataclass(frozen=True, repr=False)
class Check(Judged):
    _result: "checking.TokenizerCheck"

    @property
    def findings(self) -> list[Finding]:
        return [Finding(found.rule, found.severity, found.message) for found in self._result.findings]

    def to_dict(self) -> dict[str, Any]:
        return self._result.to_dict()

    def _print(self, console: "Console") -> None:
        from inspector.views.tokenizer_terminal import print_check

        print_check(self._result, console)

    def _verdict(self) -> "Verdict":
        from inspector.views.tokenizer_wording import check_verdict

        return check_verdict(self._result)

    def _sheet(self) -> str:
        from inspector.views.picture import sheet_html
        from inspector.views.tokenizer_html import as_cards, check_html, summary_html

        summary = self._result.summary
        return sheet_html(
            as_cards(check_html(self._result), summary_html(summary), engines=[summary.engine]), "A check"
        )

    def __repr__(self) -> str:
        return f"<Check: {self._verdict().sentence}>"


def check(
    source: Any,
    *,
    weights: bool = False,
    serving: str | PathLike[str] | None = None,
    serving_model: str | None = None,
    trust_remote_code: bool = False,
) -> Check:
    """Checks a tokenizer and its template, with no example. `source` is a lane, as for `inspect`."""
    from inspector.tokenizer import check as checking

    access = own_access(trust_remote_code=trust_remote_code)
    (lane,) = served_with([parse_lane(source)], serving, serving_model, access)
    return Check(checking.check(lane, access, weights=weights))
