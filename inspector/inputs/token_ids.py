"""Ids that a trainer has already built, under the names that trainers give them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from inspector.core.example import GivenIds, GivenRow, MalformedRow
from inspector.core.sequence import IGNORED
from inspector.inputs import id_keys
from inspector.inputs.columns import Columns
from inspector.inputs.document_marks import Marks, read_marks
from inspector.inputs.id_keys import SIDES, of_side
from inspector.inputs.id_tables import IdTables, Table, check_lengths, check_rows, depth, holds_numbers
from inspector.inputs.targets import as_choices, named_by_group, per_row

_TELLING = frozenset((*id_keys.IDS, *id_keys.PAIR_IDS, *id_keys.PROMPT_IDS))


class _Side(NamedTuple):
    rows: list[GivenRow]
    ids_name: str
    labels_name: str | None
    mask_names: list[str]
    class_name: str | None


def has_token_ids(columns: Columns) -> bool:
    named = (
        name for key, value in columns.items() if (name := key.strip().lower()) in _TELLING and holds_numbers(value)
    )
    return any(_is_telling(columns, name) for name in named)


def _is_telling(columns: Columns, name: str) -> bool:
    """A dataset's own `ids` are no tokens."""
    return name != "ids" or not columns.first("text", "messages", "conversations", "prompt", "instruction", "chosen")


def read_token_ids(columns: Columns) -> list[GivenIds]:
    columns, targets = as_choices(columns) or (columns, None)
    tables = IdTables(columns)
    has_chosen = any(holds_numbers(columns[name]) for name in id_keys.PAIR_IDS) or columns.first(
        "chosen_input_ids", "chosen_ids"
    )
    has_rejected = any(holds_numbers(columns[name]) for name in of_side("rejected", id_keys.IDS))
    if has_chosen and not columns.first("input_ids"):
        sides = [_side(tables, side, side) for side in SIDES]
    elif has_rejected:  # The chosen side may go without its prefix.
        sides = [_side(tables, "chosen" if has_chosen else "", "chosen"), _side(tables, "rejected", "rejected")]
    else:
        sides = [_side(tables, "", "choice" if "target" in columns else "row")]
    first, rows = sides[0], [row for side in sides for row in side.rows]
    pairs = zip(first.rows, sides[1].rows, strict=False) if len(sides) > 1 else _halves(first)
    if len(sides) == 1 and (targets := targets or per_row(tables, rows, first.class_name)):
        rows = named_by_group([row._replace(target=target) for row, target in zip(rows, targets, strict=True)])
    is_plain = len(sides) == 1 and first.labels_name and not first.mask_names and first.ids_name in columns
    editable = {"input_ids": first.ids_name, "labels": first.labels_name or "", "attention_mask": "attention_mask"}
    return [
        GivenIds(
            tuple(rows),
            tuple((chosen.name, rejected.name) for chosen, rejected in pairs),
            tuple(tables.unread([row.ids for row in rows], has_labels=rows[0].labels is not None)),
            _loss_shifts(first),
            not first.labels_name and bool(first.mask_names) and {*first.mask_names} <= {*id_keys.MASKS_EITHER_WAY},
            any(id_keys.MEDIA.search(key.lower()) for key, value in columns.items() if value is not None),
            {usual: columns.spelling(own) for usual, own in editable.items() if is_plain and columns.first(own)},
        )
    ]


def _loss_shifts(side: _Side) -> bool | None:
    """Only the names that transformers uses say that its loss, which shifts, gets the labels."""
    if side.labels_name in id_keys.SHIFTED_LABELS:
        return False
    is_own_loop = side.labels_name in id_keys.TARGETS or not side.ids_name.endswith("_ids")
    return None if side.labels_name and is_own_loop else True


def _halves(side: _Side) -> Iterator[tuple[GivenRow, GivenRow]]:
    """Preference trainers stack the chosen rows on the rejected ones, so the two halves have the same prompts."""
    rows, half = side.rows, len(side.rows) // 2
    pairs = [*zip(rows[:half], rows[half:], strict=False)]
    if len(rows) % 2 or not all(_prompt(one) and _prompt(one) == _prompt(other) for one, other in pairs):
        return
    is_preference_mask = side.labels_name is None and side.mask_names == ["completion_mask"]
    has_one_prompt = len({_prompt(row) for row in rows}) < half  # As a group of rollouts has.
    if not has_one_prompt and (is_preference_mask or any(one.ids != other.ids for one, other in pairs)):
        yield from pairs if side.ids_name == "input_ids" else ()


def _prompt(row: GivenRow) -> tuple[int, ...]:
    length = next((at for at, label in enumerate(row.labels or ()) if label != IGNORED), 0)
    return row.ids[:length]


def _side(tables: IdTables, side: str, stem: str) -> _Side:
    columns = tables.columns
    ids_name = tables.of_numbers(*of_side(side, id_keys.IDS)) or tables.name(*of_side(side, ("input_ids", "ids")))
    labels_name = _labels_name(tables, side)
    has_class_label = bool(labels_name and ids_name and _is_one_per_row(columns[labels_name], columns[ids_name]))
    is_labelled_alike = labels_name is None and ids_name and _is_one_per_row(columns["label"], columns[ids_name])
    class_name = labels_name if has_class_label else "label" if is_labelled_alike else None
    labels = tables.table(labels_name) if labels_name and not has_class_label else None
    prompt_name = tables.of_numbers(*id_keys.PROMPT_IDS)
    if ids_name is None and (side or not prompt_name):
        name = of_side(side, id_keys.IDS)[0]
        raise MalformedRow(f"`{name}` is not a list of ids", f"`{name}` is missing or null, not a list of ids.")
    ids = tables.table(ids_name) if ids_name else []
    answer_name = None if side else tables.of_numbers(*id_keys.ANSWER_IDS)
    masks: dict[str, Table] = {}
    if prompt_name and (not ids_name or (side and not labels and not _opens_with(tables, prompt_name, ids))):
        answer = ids_name or answer_name
        ids, marks, answers = _joined(tables, prompt_name, answer, of_side(side, id_keys.ATTENTION) * bool(side))
        masks = {answer: answers} if answer else {}
    else:
        tables.name(*id_keys.PROMPT_ATTENTION)
        marks = read_marks(tables, ids, side) if all(ids) else Marks(None, None, None)
    if not all(ids):
        raise MalformedRow("no ids", f"`{ids_name}` holds no ids.")
    masks |= dict(_masks(tables, side, ids, answer_name, is_inverted=ids_name == "tokens" and labels is None))
    if ids_name and not masks and not labels_name and (side or answer_name) and (prompt_name or answer_name):
        masks = {"answer": _after_prompt(tables, prompt_name, answer_name, ids, marks.attention)}
    labels = _labelled(ids, labels, labels_name, masks)
    decoder_name = tables.of_numbers("decoder_input_ids")
    decoder = tables.table(decoder_name) if decoder_name else None
    check_rows("decoder_input_ids", decoder or ids, ids)
    extras = (labels, *marks, decoder)
    values: list[list[Any]] = [[table[at] if table else None for table in extras] for at in range(len(ids))]
    rows = [GivenRow(f"{stem}-{at}", row, *values[at]) for at, row in enumerate(ids)]
    if len(rows) == 1:
        rows = [rows[0]._replace(name=stem if stem in SIDES else "main")]
    return _Side(rows, ids_name or "prompt_ids", labels_name, [*masks], class_name)


def _labels_name(tables: IdTables, side: str) -> str | None:
    """Where there are shifted labels, a loss takes those and leaves the others."""
    usual = tables.of_numbers(*of_side(side, id_keys.LABELS)) or tables.name(*of_side(side, id_keys.LABELS))
    shifted = tables.name(*of_side(side, id_keys.SHIFTED_LABELS))
    # `label` is more often a class, one for each row.
    is_per_token = not side and depth(tables.columns["label"]) == depth(tables.columns["input_ids"]) > 0
    return shifted or usual or tables.of_numbers(*of_side(side, id_keys.TARGETS), *["label"] * is_per_token)


def _labelled(ids: Table, labels: Table | None, name: str | None, masks: dict[str, Table]) -> Table | None:
    if labels:
        check_rows(name or "", labels, ids)
    for mask_name, mask in masks.items():
        check_lengths(mask_name, mask, labels or ids)
        labels = [
            tuple(label if is_trained else IGNORED for label, is_trained in zip(row, flags, strict=True))
            for row, flags in zip(labels or ids, mask, strict=True)
        ]
    return labels


def _masks(
    tables: IdTables, side: str, ids: Table, answer_name: str | None, *, is_inverted: bool
) -> Iterator[tuple[str, Table]]:
    for name in filter(tables.of_numbers, of_side(side, (*id_keys.MASKS, *id_keys.MASKS_EITHER_WAY))):
        mask = tables.flags(name)
        check_rows(name, mask, ids)
        answers = [*map(len, tables.table(answer_name))] if answer_name else None
        # A mask may cover the answer alone, or each target but the first token, which nothing predicts.
        is_tail = [*map(len, mask)] in (answers, [len(row) - 1 for row in ids]) or name.startswith(
            ("response", "action")
        )
        if is_tail:
            yield name, [(0,) * (len(row) - len(flags)) + flags for row, flags in zip(ids, mask, strict=True)]
        else:
            yield name, mask
    # Beside `tokens`, a `mask` is true for what is left out, and the labels are made from it.
    if tables.columns.first("tokens") and tables.of_numbers("mask") and is_inverted:
        yield "mask", [tuple(not flag for flag in row) for row in tables.flags("mask")]


def _joined(
    tables: IdTables, prompt_name: str, answer_name: str | None, side_attention: tuple[str, ...]
) -> tuple[Table, Marks, Table]:
    """The ids as the model gets them, and which are the answer's."""
    prompts = tables.table(prompt_name)
    answers: Table = tables.table(answer_name) if answer_name else [()] * len(prompts)
    check_rows(answer_name or "", answers, prompts)
    names = tables.name(*id_keys.PROMPT_ATTENTION), tables.name(*(side_attention or id_keys.ANSWER_ATTENTION))
    before, after = (
        tables.table(name, part) if name else [(1,) * len(row) for row in part]
        for name, part in zip(names, (prompts, answers), strict=True)
    )
    ids = [*map(tuple.__add__, prompts, answers)]
    marks = Marks([*map(tuple.__add__, before, after)], None, None) if any(names) else read_marks(tables, ids, "")
    attention = marks.attention or [(1,) * len(row) for row in ids]
    return ids, marks, [(0,) * len(p) + flags[len(p) :] for p, flags in zip(prompts, attention, strict=True)]


def _opens_with(tables: IdTables, prompt_name: str, ids: Table) -> bool:
    prompts = _real_prompts(tables, prompt_name)
    return len(prompts) == len(ids) and all(row[: len(p)] == p for p, row in zip(prompts, ids, strict=True))


def _real_prompts(tables: IdTables, name: str) -> Table:
    prompts, mask_name = tables.table(name), tables.name(*id_keys.PROMPT_ATTENTION)
    if mask_name is None:
        return prompts
    rows = zip(prompts, tables.table(mask_name, prompts), strict=True)
    return [tuple(token for token, is_real in zip(*row, strict=True) if is_real) for row in rows]


def _after_prompt(
    tables: IdTables, prompt_name: str | None, answer_name: str | None, ids: Table, attention: Table | None
) -> Table:
    """For whole rows that come with their prompt or their answer once more."""
    part = tables.table(answer_name) if answer_name else _real_prompts(tables, prompt_name or "")
    check_rows(answer_name or prompt_name or "", part, ids)
    starts = [len(row) - len(own) if answer_name else len(own) for row, own in zip(ids, part, strict=True)]
    flags = attention or [(1,) * len(row) for row in ids]
    return [(0,) * start + row[start:] for start, row in zip(starts, flags, strict=True)]


def _is_one_per_row(labels: Any, ids: Any) -> bool:
    if isinstance(labels, list) and depth(ids) > 1:
        return len(labels) == len(ids) and all(isinstance(label, int | float) for label in labels)
    return isinstance(labels, int | float)
