"""The ways in which a batch says where its packed documents start."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from inspector.core.example import MalformedRow
from inspector.inputs import id_keys
from inspector.inputs.id_tables import IdTables, Table, check_rows, depth


class Marks(NamedTuple):
    attention: Table | None
    positions: Table | None
    starts: Table | None
    """For each row, where a document other than the first begins."""


def read_marks(tables: IdTables, ids: Table, side: str) -> Marks:
    attention, by_attention = _attention(tables, ids, side)
    positions = _positions(tables, ids, side)
    real = attention or [(1,) * len(row) for row in ids]
    by_position = positions and [*map(_restarts, positions, real)]
    found = [by_attention, by_position, *([] if side else [_by_lengths(tables, ids), _by_numbers(tables, ids)])]
    marked = [starts for starts in found if starts]
    # Positions that count straight through a row mark nothing.
    if not any(any(starts) for starts in marked):
        return Marks(attention, positions, None)
    return Marks(attention, positions, [tuple(sorted(set().union(*row))) for row in zip(*marked, strict=True)])


def _attention(tables: IdTables, ids: Table, side: str) -> tuple[Table | None, Table | None]:
    name = tables.name(*id_keys.of_side(side, id_keys.ATTENTION))
    if name is None:
        return None, None
    value = tables.columns[name]
    if depth(value) > 2:
        value = [_numbered(name, square[0] if depth(square) > 2 else square) for square in value]
    attention = tables.table(name, ids, value)
    return attention, [*map(_changes, attention)]


def _numbered(name: str, square: Any) -> list[int]:
    """A mask with a line for each token, as a document's number for each token. An additive mask attends at 0."""
    if not all(isinstance(line, list) and len(line) == len(square) and depth(line) == 1 for line in square):
        raise MalformedRow(f"`{name}` is not a mask", f"`{name}` has more than two dimensions, and is not square.")
    is_additive = any(isinstance(value, int | float) and value < 0 for line in square for value in line)
    attended = [[bool(value) != is_additive for value in line] for line in square]
    return [line.index(True) + 1 if line[at] else 0 for at, line in enumerate(attended)]


def _positions(tables: IdTables, ids: Table, side: str) -> Table | None:
    name = tables.of_numbers(*id_keys.of_side(side, id_keys.POSITIONS))
    if name is None:
        return None
    value = tables.columns[name]
    # A model that takes images counts positions along several axes. The first is the text's.
    if depth(value) > 2:
        value = value[0] if len(value[0]) == len(ids) else [axes[0] for axes in value]
    elif depth(value) == 2 and len(value) != len(ids):
        value = [value[0]] * len(ids)
    return tables.table(name, ids, value)


def _restarts(positions: Sequence[int], attention: Sequence[int]) -> tuple[int, ...]:
    real = [at for at, attended in enumerate(attention) if attended]
    first = min((positions[at] for at in real), default=0)
    return tuple(at for before, at in pairwise(real) if first == positions[at] < positions[before])


def _changes(numbers: Sequence[int]) -> tuple[int, ...]:
    real = [at for at, number in enumerate(numbers) if number]
    return tuple(at for before, at in pairwise(real) if numbers[at] != numbers[before])


def _by_numbers(tables: IdTables, ids: Table) -> Table | None:
    name = tables.of_numbers(*id_keys.DOCUMENT_NUMBERS)
    return None if name is None else [_changes([number + 1 for number in row]) for row in tables.table(name, ids)]


def _by_lengths(tables: IdTables, ids: Table) -> Table | None:
    if name := tables.of_numbers(*id_keys.CUMULATIVE_LENGTHS):
        ends = tables.table(name)
    elif name := tables.of_numbers(*id_keys.LENGTHS):
        ends = [tuple(accumulate(row)) for row in tables.table(name)]
    else:
        return None
    sizes = [*map(len, ids)]
    if max(max(row, default=0) for row in ends) > (sum(sizes) if len(ends) == 1 else max(sizes)):
        raise MalformedRow(f"`{name}` does not fit the ids", f"`{name}` reaches past the last id.")
    if len(ends) == 1:  # It counts through the rows as if they were one.
        ends = [tuple(end - offset for end in ends[0]) for offset in accumulate(sizes[:-1], initial=0)]
    check_rows(name, ends, ids)
    return [tuple(end for end in row if 0 < end < size) for row, size in zip(ends, sizes, strict=True)]
