"""What a recipe is, and how it turns a row down."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from inspector.core.case import Lane, Settings
from inspector.core.example import Example
from inspector.core.fix import Fix
from inspector.core.sequence import TokenSequence
from inspector.templates.lane_tokenizer import LaneTokenizer


class RowDropped(Exception):
    def __init__(
        self,
        cause: str,
        message: str,
        *,
        fixes: Iterable[Fix] = (),
        sequences: Iterable[TokenSequence] = (),
    ) -> None:
        """`cause` is a few words that hold for every such row, so that an audit can group by them.

        `message` names this row's evidence. `sequences` are what was built before the row was turned down, if anything.
        """
        super().__init__(message)
        self.cause, self.fixes, self.sequences = cause, tuple(fixes), tuple(sequences)


def _no_fixes(rule: str, tokenizer: LaneTokenizer, sequence: TokenSequence | None) -> Iterable[Fix]:
    return ()


def _nothing_decided(first_row: Mapping[str, Any], options: Mapping[str, Any]) -> Mapping[str, Any]:
    return {}


@dataclass(frozen=True)
class Recipe:
    name: str
    summary: str
    options: type[Settings]
    build: Callable[[Example, LaneTokenizer, Any], list[TokenSequence]]
    """Takes an instance of `options`. Raises `RowDropped` or `RenderError`."""
    version: str | None = None
    """The trainer's release; None for a generic recipe."""
    default_max_length: int | None = None
    limit_name: str = "max_length"
    """What the trainer calls its length limit."""
    fixes: Callable[[str, LaneTokenizer, TokenSequence | None], Iterable[Fix]] = _no_fixes
    """Changes of this recipe's own settings that might fix a rule's finding."""
    decided_by: Callable[[Mapping[str, Any], Mapping[str, Any]], Mapping[str, Any]] = _nothing_decided
    """Takes a dataset's first row and the lane's options, and gives the options that then hold for every row."""

    def settle(self, first_row: Mapping[str, Any], lane: Lane) -> Lane:
        """Writes those into the lane, where the user has not set them."""
        decided = self.decided_by(first_row, lane.options)
        return lane.edited({"options": {key: value for key, value in decided.items() if lane.options.get(key) is None}})

    @property
    def pinned(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name
