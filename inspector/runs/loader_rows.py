"""The loader's other batches never reach the model. The measured step shows which of their fields is the mask."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

from inspector.core.errors import InspectorError
from inspector.core.example import GivenRow
from inspector.core.sequence import IGNORED
from inspector.probe.records import MASK_NAMES, LoaderBatch
from inspector.runs.labels import Row, with_last_target
from inspector.runs.saved import LoadedTables, Pass, Table
from inspector.runs.targets import row_targets

Fields = dict[str, list[int] | None]
"""One row of each of a batch's tables."""
Labeller = Callable[[list[int], Fields], list[int]]
"""From a row's ids and fields, the label at each token's own position, and perhaps one beyond."""
_ATTENTION = "attention_mask"


class LoaderRows:
    def __init__(
        self, seen: Pass, loaded: LoadedTables, measured: Sequence[Row], *, pad_id: int | None, has_targets: bool
    ) -> None:
        self._ids, self._has_decoder = loaded.ids, seen.source is not None
        self._has_targets, self._has_tags = has_targets, seen.tags is not None
        self.labeller = None
        """None where no field agrees with the gradient."""
        tables = {_ATTENTION: seen.attention_mask, **loaded.tables}
        rows = [(_fields(tables, at), row) for at, row in enumerate(measured) if row.labels]
        if rows and not any(map(_departs_from_batch, measured)):
            agreeing = (it for it in _labellers(loaded, pad_id) if all(self._agrees(it, *row) for row in rows))
            self.labeller = next(agreeing, None)

    def _agrees(self, labeller: Labeller, fields: Fields, row: Row) -> bool:
        """Nothing predicts a row's first token, so the gradient says nothing of its label."""
        ours, theirs = labeller(fields[self._ids] or [], fields), row.labels or []
        first = row.attention.index(1) + 1 if row.attention and 1 in row.attention else 1
        length = min(len(ours), len(theirs))
        return abs(len(ours) - len(theirs)) <= 1 and ours[first:length] == theirs[first:length]

    def rows(self, batch: LoaderBatch) -> Iterator[GivenRow]:
        """Without names."""
        attention = batch.tables.get(self._ids.replace("input_ids", _ATTENTION)) if "input_ids" in self._ids else None
        tables = {**batch.tables, _ATTENTION: attention or batch.attention_mask, "position_ids": batch.position_ids}
        is_marked = any(batch.document_starts)
        try:
            tags = batch.tables.get("labels") if self._has_tags else None
            targets = row_targets(len(batch.tables[self._ids]), batch.per_row or {}, tags)
            for at, ids in enumerate(batch.tables[self._ids]):
                target = targets[at] if self._has_targets else None
                fields, starts = _fields(tables, at), batch.document_starts[at]
                row = Row(
                    ids, self.labeller and self.labeller(ids, fields), fields[_ATTENTION], fields["position_ids"], None
                )
                if not self._has_decoder:
                    with_last_target(row)
                    _check(row, starts)
                    counts_places = target and (target.tags or target.span)
                    row = row if is_marked or counts_places else _with_little_padding(row)
                yield row.given("", starts if is_marked else None)._replace(target=target)
        except (LookupError, ValueError) as error:
            raise InspectorError(
                "A batch of your DataLoader has other fields or shapes than the measured one."
            ) from error


def _check(row: Row, starts: list[int]) -> None:
    lengths = {len(values) for values in (row.ids, row.labels, row.attention, row.positions) if values is not None}
    if len(lengths) > 1 or not row.ids or starts != sorted({at for at in starts if 0 < at < len(row.ids)}):
        raise ValueError(lengths)


def _fields(tables: dict[str, Table | None], at: int) -> Fields:
    return {name: table[at] if table else None for name, table in tables.items()}


def _departs_from_batch(row: Row) -> bool:
    """The loss trains what the batch masks. That is a finding of the step, and no field tells it of other rows."""
    return any(
        label != IGNORED and not is_asked for label, is_asked in zip(row.labels or (), row.asked or (), strict=False)
    )


def _labellers(loaded: LoadedTables, pad_id: int | None) -> Iterator[Labeller]:
    """The likelier first: labels, masks, and the ids themselves. A loss may also skip the pad token by its id."""
    names = sorted(loaded.tables.keys() - {loaded.ids, _ATTENTION}, key=lambda name: (name not in MASK_NAMES, name))
    masks = [name for name in names if {value for row in loaded.tables[name] for value in row} <= {0, 1}]
    labels = [name for name in names if name not in masks]
    for skipped, shift, name in product((None, pad_id), (0, 1), labels):
        yield partial(_from_labels, name, shift, skipped)
    for skipped, shift, name in product((None, pad_id), (0, 1), masks):
        yield partial(_from_masks, (name, _ATTENTION), shift, skipped)
    for skipped, own in product((None, pad_id), ((_ATTENTION,), ())):
        yield partial(_from_masks, own, 0, skipped)


def _from_labels(name: str, shift: int, skipped: int | None, _: list[int], fields: Fields) -> list[int]:
    return [IGNORED] * shift + [IGNORED if label < 0 or label == skipped else label for label in fields[name] or ()]


def _from_masks(names: Sequence[str], shift: int, skipped: int | None, ids: list[int], fields: Fields) -> list[int]:
    labels = [IGNORED if token == skipped else token for token in ids]
    for name in names:
        if mask := fields.get(name):
            mask = [0] * (shift * (name != _ATTENTION)) + mask
            labels = [label if is_on else IGNORED for label, is_on in zip(labels, mask, strict=False)]
    return labels


def _with_little_padding(row: Row) -> Row:
    """Of padding that is neither attended nor trained, one token at each end says all. It can be most of a batch."""
    attention, labels = row.attention, row.labels
    if not attention or 1 not in attention:
        return row
    start, stop = max(attention.index(1) - 1, 0), len(attention) - attention[::-1].index(1) + 1
    if labels and {*labels[:start], *labels[stop:]} - {IGNORED}:
        return row
    return Row(
        row.ids[start:stop],
        labels and labels[start:stop],
        attention[start:stop],
        row.positions and row.positions[start:stop],
        None,
    )
