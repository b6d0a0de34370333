"""What each row of a run's batch is trained towards, where the loss trains no token."""

from collections.abc import Mapping, Sequence

from inspector.core.example import GivenRow
from inspector.core.targets import GivenTarget
from inspector.inputs.id_keys import SPAN
from inspector.probe.records import CHOICES


def row_targets(
    rows: int, per_row: Mapping[str, Sequence[int]], tags: Sequence[Sequence[int]] | None, stem: str = ""
) -> list[GivenTarget]:
    """`stem` sets this batch's questions apart from those of others."""
    labels, (width, *_) = per_row.get("labels", ()), per_row.get(CHOICES) or [0]
    if all(len(per_row.get(name, ())) == rows for name in SPAN):
        return [GivenTarget(span=[*span]) for span in zip(*(per_row[name] for name in SPAN), strict=True)]
    if width > 1 and width * len(labels) == rows:
        places = (divmod(at, width) for at in range(rows))
        return [GivenTarget(is_right=own == labels[at], group=f"{stem}question-{at}") for at, own in places]
    if tags and len(tags) == rows:
        return [GivenTarget(tags=[*row]) for row in tags]
    return [GivenTarget(label=label) for label in labels] if len(labels) == rows else [GivenTarget()] * rows


def of_column(row: GivenRow, group: str, field: str) -> GivenRow:
    """For one of several texts of a dataset's row, such as an anchor and its positive."""
    name = field.replace("input_ids", "").strip("_.") or field
    return row._replace(name=f"{group}/{name}", target=row.target and row.target.model_copy(update={"group": group}))
