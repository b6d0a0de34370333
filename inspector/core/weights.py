"""What a model's weights say about its tokens."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

Role = Literal["input", "output"]
Cause = Literal["zero", "mean", "alike", "broken", "unsaved"]
"""Why a row counts as untrained: it is near zero, at the table's mean, like other rows, not finite, or absent."""


class Table(NamedTuple):
    """One row for each token: the embedding that the model reads, or the one that it scores its output with."""

    name: str
    """Of the tensor, and where it lies."""
    roles: tuple[Role, ...]
    """Both if the two are tied."""
    width: int
    norms: Sequence[float]
    untrained: Mapping[int, Cause]


class Weights(NamedTuple):
    tables: tuple[Table, ...] = ()
    unsaved: Mapping[Role, frozenset[int]] = {}
    """The tokens that an adapter added, and saved no row for."""
    is_adapter: bool = False
    unread: str | None = None
    """Why some table was not read, as a clause."""

    def untrained(self, role: Role) -> Mapping[int, Cause]:
        found = next((table.untrained for table in self.tables if role in table.roles), {})
        unsaved: dict[int, Cause] = dict.fromkeys(self.unsaved.get(role, ()), "unsaved")
        return {**found, **unsaved} if unsaved else found
