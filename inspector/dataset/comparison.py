"""The lanes' tokenizers side by side: over all rows, and for each value of one column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

from inspector.dataset.text_cost import TextCost

Costs = Sequence[TextCost]
"""One for each lane."""


@dataclass(frozen=True)
class CostComparison:
    names: Sequence[str]
    column: str | None
    by_group: Mapping[str, Costs]

    @cached_property
    def totals(self) -> Costs:
        return [reduce(TextCost.plus, costs) for costs in zip(*self.by_group.values(), strict=True)]

    @cached_property
    def groups(self) -> dict[str, Costs]:
        """Those with most rows first. Without a column there are none."""
        groups = self.by_group.items() if self.column else ()
        return dict(sorted(groups, key=lambda entry: (-entry[1][0].rows, entry[0])))

    @property
    def is_telling(self) -> bool:
        """Lanes that differ only in their recipe have nothing to compare."""
        return bool(self.column) or len(set(self.names)) > 1 or len(set(self.totals)) > 1

    def to_dict(self) -> dict[str, Any]:
        lanes = [
            {
                "name": name,
                **_cost_json(self.totals[at]),
                "groups": [{"group": group, **_cost_json(costs[at])} for group, costs in self.groups.items()],
            }
            for at, name in enumerate(self.names)
        ]
        return {"group_by": self.column, "lanes": lanes}


def _cost_json(cost: TextCost) -> dict[str, Any]:
    return {
        **{name: getattr(cost, name) for name in ("rows", "characters", "words", "tokens")},
        "tokens_per_character": cost.per_character,
        "tokens_per_word": cost.per_word,
        "unknown_share": cost.lost_share,
        "byte_share": cost.byte_share,
    }
