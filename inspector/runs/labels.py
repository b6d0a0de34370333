"""Turns the gradients of one pass into labels, each at its token's own position."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from inspector.core.example import GivenRow
from inspector.core.measurement import Caveat
from inspector.core.sequence import IGNORED
from inspector.probe.records import NO_GRADIENT
from inspector.runs.saved import Pass, Table

_NO_LOSS_MASK = re.compile("attention|attn|type|segment|special|position")
Guess = Callable[[int, int], int | None]
"""From a row and a position that gets gradient, the id that it would be trained towards."""


@dataclass
class Row:
    ids: list[int]
    labels: list[int] | None
    """None where the measurement cannot tell."""
    attention: list[int] | None
    positions: list[int] | None
    asked: list[bool] | None
    """Which tokens the batch's own labels and masks say to train."""

    def given(self, name: str, document_starts: Sequence[int] | None) -> GivenRow:
        labels, attention, positions = (
            tuple(it) if it else None for it in (self.labels, self.attention, self.positions)
        )
        starts = None if document_starts is None else tuple(document_starts)
        return GivenRow(name, tuple(self.ids), labels, attention, positions, starts)


def with_last_target(row: Row) -> bool:
    """A loop that shifts by itself gives the model all ids but the last, and still trains that one. True if so."""
    width, labels = len(row.ids), row.labels or []
    if is_added := len(labels) > width and labels[-1] != IGNORED and _follows_ids(row):
        is_real = row.attention is None or (row.attention[-1] and labels[-1] != row.ids[-1])
        row.ids, width = [*row.ids, labels[-1]], width + 1
        row.attention = row.attention and [*row.attention, int(is_real)]
        row.positions = row.positions and [*row.positions, row.positions[-1] + 1]
    row.labels, row.asked = row.labels and row.labels[:width], row.asked and row.asked[:width]
    return is_added


def _follows_ids(row: Row) -> bool:
    pairs = [(token, label) for token, label in zip(row.ids, row.labels or (), strict=False) if label != IGNORED]
    return 2 * sum(token == label for token, label in pairs) >= len(pairs)


@dataclass
class PassLabels:
    rows: list[Row] = field(default_factory=list)
    asked_by: list[str] = field(default_factory=list)
    caveats: Counter[Caveat] = field(default_factory=Counter)
    has_auxiliary_loss: bool = False


def read_pass(seen: Pass, *, fills_masks: bool) -> PassLabels:
    """A decoder with an encoder, and a model that fills masks, predict the label of the position itself."""
    return _Reader(seen, int(not fills_masks and seen.source is None)).reading()


class _Reader:
    def __init__(self, seen: Pass, step: int) -> None:
        self._seen, self._step, self._ids = seen, step, seen.input_ids
        self._targets = seen.targets or []
        self._masks = seen.masks or dict(self._masks_by_value())
        self._labels = {name: mask for name, mask in self._masks.items() if name.endswith("labels") or _ignores(mask)}
        self._result = PassLabels()

    def reading(self) -> PassLabels:
        seen, result = self._seen, self._result
        asked = self._asked() if seen.trains != "scores" else None
        if asked and self._targets and self._is_auxiliary(asked):
            result.has_auxiliary_loss = True
            asked = self._asked()
        is_hidden = asked is None and self._hides_mask()
        result.caveats["mask-hidden"] += is_hidden * len(self._ids)
        guess = self._best_guess()
        for at, ids in enumerate(self._ids):
            attention, positions = (table and table[at] for table in (seen.attention_mask, seen.position_ids))
            row = Row(ids, None, attention or None, positions or None, asked[at] if asked else None)
            if seen.trains == "tokens" and not is_hidden:
                row.labels = self._row_labels(at, row, guess)
            result.caveats["last-target-added"] += with_last_target(row)
            result.rows.append(row)
        self._excuse_silent_rows()
        return result

    # Targets

    def _guesses(self) -> Iterator[Guess]:
        """The likelier first."""

        def read(table: Sequence[Sequence[int]], offset: int) -> Guess:
            def guess(row: int, at: int) -> int | None:
                found = table[row][at + offset] if at + offset < len(table[row]) else IGNORED
                return None if found == IGNORED else found

            return guess

        for table in self._labels.values():
            yield from (read(table, offset) for offset in dict.fromkeys((self._step, 0)))
        fills_masks = not self._step and self._seen.source is None
        yield from (read(self._ids, offset) for offset in ((0,) if fills_masks else (1, 0, 2)))

    def _best_guess(self) -> Guess:
        """For the positions whose target was not measured: what the measured ones follow."""
        known = [(row, at, it) for row, found in enumerate(self._targets) for at, it in enumerate(found) if it >= 0]
        votes = [(sum(guess(row, at) == target for row, at, target in known), guess) for guess in self._guesses()]
        most, best = max(votes, key=lambda vote: vote[0])
        if self._targets and (not most or 2 * most < len(known)):
            self._result.caveats["targets-assumed"] += any(it != NO_GRADIENT for row in self._targets for it in row)
            return votes[0][1]
        return best

    def _row_labels(self, row_number: int, row: Row, guess: Guess) -> list[int]:
        """One longer than the row, where the last position predicts a token beyond it."""
        labels, caveats = [IGNORED] * self._step, self._result.caveats
        for at, target in enumerate(self._targets[row_number]):
            own = at + self._step
            is_asked = row.asked is not None and row.asked[own]
            is_reached = target != NO_GRADIENT and (is_asked or not self._result.has_auxiliary_loss)
            # Half precision rounds the gradient of a token that is predicted well to zero.
            is_rounded = self._seen.may_underflow and is_asked and not is_reached and self._is_real(row, own)
            caveats["underflow"] += is_rounded
            if not (is_reached or is_rounded):
                labels.append(IGNORED)
            elif target >= 0 and self._seen.is_exact:
                labels.append(target)
            else:
                following = row.ids[own] if own < len(row.ids) else target if target >= 0 else IGNORED
                labels.append(following if (guessed := guess(row_number, at)) is None else guessed)
                caveats["targets-inferred"] += is_reached
        return labels

    def _is_real(self, row: Row, at: int) -> bool:
        return at < len(row.ids) and (row.attention is None or all(row.attention[at - self._step : at + 1]))

    # What the batch asked for

    def _masks_by_value(self) -> Iterator[tuple[str, Table]]:
        """A loop of one's own calls the fields of its batch what it likes, or gives them no name."""
        seen, width = self._seen, len(self._ids[0])
        if seen.loaded is None or seen.source is not None or not self._step or not self._targets:
            return
        tables = {name: [row[:width] for row in table] for name, table in seen.loaded.tables.items()}
        for name, table in tables.items():
            if [*map(len, table)] != [*map(len, self._ids)] or _NO_LOSS_MASK.search(name):
                continue
            cells = [
                (row[at : at + 2], it) for row, own in zip(self._ids, table, strict=True) for at, it in enumerate(own)
            ]
            if _ignores(table) and all(it == IGNORED or it in ids or len(ids) == 1 for ids, it in cells):
                yield name, table
            elif {it for _, it in cells} == {0, 1} and len({ids[0] for ids, it in cells if not it}) > 1:
                # Which way round such a mask is meant is not known. But a loss that reaches all tokens has used none.
                reached = (row[: _last(own)] for row, own in zip(self._targets, table, strict=True))
                yield from [(name, table)] * all(NO_GRADIENT not in row for row in reached)

    def _asked(self) -> list[list[bool]] | None:
        """By each token's own position, with one more beyond the row where the model predicts the next token."""
        marks = []
        for name, table in self._masks.items():
            flags = [[value != IGNORED if name in self._labels else value != 0 for value in row] for row in table]
            if self._step and self._stands_before(name, flags):
                marks.append([[False, *row] for row in flags])
            else:
                # A batch that lost its last column says nothing about the token beyond.
                is_telling = not self._result.has_auxiliary_loss
                beyond = [[is_telling and row[-1] != NO_GRADIENT] * self._step for row in self._targets]
                marks.append([row + more for row, more in zip(flags, beyond or [[False]] * len(flags), strict=True)])
        if not marks:
            return None
        self._result.asked_by = [*dict.fromkeys(name.removeprefix("batch.") for name in self._masks)]
        return [[all(flags) for flags in zip(*rows, strict=True)] for rows in zip(*marks, strict=True)]

    def _stands_before(self, name: str, flags: list[list[bool]]) -> bool:
        """Whether a mask marks the positions that predict, and not the tokens that they predict."""
        if name.endswith("shift_labels"):
            return True
        reached = [[target != NO_GRADIENT for target in row] for row in self._targets]
        if name in self._labels:
            # Shifted labels that the loss shifts again are a fault of their own, and are then read as the loss does.
            rows = zip(self._ids, self._labels[name], strict=True)
            pairs = [(ids[at : at + 2], it) for ids, row in rows for at, it in enumerate(row) if it != IGNORED]
            is_shifted = sum(it in ids[1:] for ids, it in pairs) > sum(it == ids[0] for ids, it in pairs)
            return is_shifted and _agreement(flags, reached, 0) >= _agreement(flags, reached, 1)
        if any(self._stands_before(other, self._flags(other)) for other in self._labels):
            return True
        # A row's last token predicts nothing, so a mask that covers it is one of tokens.
        attention = self._seen.attention_mask or [[1] * len(row) for row in flags]
        lasts = map(_last, attention)
        return flags == reached and not any(row[last] for row, last in zip(flags, lasts, strict=True))

    def _flags(self, name: str) -> list[list[bool]]:
        return [[label != IGNORED for label in row] for row in self._labels[name]]

    def _is_auxiliary(self, asked: list[list[bool]]) -> bool:
        """Such as a z-loss or an entropy bonus: it reaches all other tokens, and pulls towards none of them."""
        inside, outside = [], []
        for at, (ids, targets, flags) in enumerate(zip(self._ids, self._targets, asked, strict=True)):
            attention = self._seen.attention_mask[at] if self._seen.attention_mask else [1] * len(ids)
            for place, target in enumerate(targets[: len(ids) - self._step]):
                if flags[place + self._step]:
                    inside.append(target >= 0)
                elif attention[place] and attention[place + self._step]:
                    if target == NO_GRADIENT:
                        return False
                    outside.append(target == ids[place + self._step])
        return bool(outside) and 4 * sum(outside) * len(inside) < sum(inside) * len(outside)

    def _hides_mask(self) -> bool:
        """With no mask to ask, a token that only an auxiliary loss reaches looks like one that is predicted well."""
        targets = [target for row in self._targets for target in row]
        is_everywhere = bool(targets) and NO_GRADIENT not in targets and not self._seen.is_sampled
        return is_everywhere and 2 * sum(target >= 0 for target in targets) < len(targets)

    def _excuse_silent_rows(self) -> None:
        """A row's advantage or weight may be zero. One whose own labels are all masked has no such excuse."""
        rows, ends = self._result.rows, self._seen.prompt_ends or [None] * len(self._ids)
        silent = [row.labels is not None and set(row.labels) == {IGNORED} for row in rows]
        for row, is_silent, end in zip(rows, silent, ends, strict=True):
            # With no mask to ask, a row that fills the batch may have lost its answer to the length limit.
            has_targets = any(row.asked[1:]) if row.asked else row.attention is not None and not all(row.attention)
            if is_silent and (end is not None or (has_targets and not all(silent))):
                row.labels = None
                self._result.caveats["rows-without-gradient"] += 1


def _ignores(table: Table) -> bool:
    return any(IGNORED in row for row in table)


def _last(mask: Sequence[int]) -> int:
    return max((at for at, value in enumerate(mask) if value), default=0)


def _agreement(flags: list[list[bool]], reached: list[list[bool]], offset: int) -> int:
    return sum(
        a == b for one, two in zip(flags, reached, strict=False) for a, b in zip(one[offset:], two, strict=False)
    )
