"""A saved run's measured steps as typed rows: the ids that the model got, and the labels that its gradient shows."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress, groupby
from typing import Any, NamedTuple

from inspector.core.example import GivenIds, GivenRow
from inspector.core.measurement import Caveat, MeasuredRow, Measurement
from inspector.core.sequence import IGNORED
from inspector.inputs.targets import named_by_group
from inspector.probe.records import CHOICES
from inspector.runs.labels import PassLabels, Row, read_pass
from inspector.runs.saved import Pass, SavedAudit, SavedRun
from inspector.runs.targets import of_column, row_targets

_OUTCOMES: dict[str, Any] = {"tokens": "tokens", "scores": "scores", "unknown": "not-finite", "nothing": "inputs"}


class _Line(NamedTuple):
    seen: Pass
    at: int
    row: Row

    @property
    def direction(self) -> int:
        return self.seen.directions[self.at] if self.seen.directions else 0

    @property
    def generated_from(self) -> int | None:
        return self.seen.prompt_ends[self.at] if self.seen.prompt_ends else None


def first_steps(run: SavedRun) -> GivenIds:
    # A value model is trained beside the policy, on the same rows.
    passes = [seen for seen in run.passes if seen.trains == "tokens"] or run.passes
    readings = [read_pass(seen, fills_masks=run.model.fills_masks) for seen in passes]
    lines = [
        _Line(seen, at, row)
        for seen, reading in zip(passes, readings, strict=True)
        for at, row in enumerate(reading.rows)
    ]
    names, pairs = _names(lines)
    own_rows, audit = [*map(_measured_row, names, lines)], run.audit or SavedAudit()
    if run.asked and not run.asked.is_masked:
        own_rows = [row.model_copy(update={"is_masked": False}) for row in own_rows]
    if len(audit.step_sources) == len(own_rows):
        own_rows = [
            row.model_copy(update={"sources": it}) for row, it in zip(own_rows, audit.step_sources, strict=True)
        ]
    measured = Measurement(
        rows=own_rows,
        pairs=pairs,
        trainer=run.trainer,
        libraries=run.libraries,
        steps=run.steps.measured,
        outcome=run.asked.purpose if run.asked else "crashed" if run.crashed else _OUTCOMES[passes[0].trains],
        knows_stops=not run.asked or run.asked.knows_stops,
        asked_by=[*dict.fromkeys(name for reading in readings for name in reading.asked_by)],
        has_auxiliary_loss=any(reading.has_auxiliary_loss for reading in readings),
        attention=run.model.attention,
        documents_attend=_documents_attend(run),
        stand_in_dropped=run.stand_in.dropped if run.stand_in else None,
        caveats=_caveats(run, readings),
        where=run.where,
        frame=audit.frame,
        limit=audit.limit,
        splits_documents=audit.splits_documents,
        stale=audit.stale,
        **_frozen(run),
    )
    rows = [line.row.given(own.name, own.document_starts) for line, own in zip(lines, own_rows, strict=True)]
    if not pairs and not run.model.fills_masks and all(seen.trains == "scores" and not seen.source for seen in passes):
        rows = _with_targets(rows, lines, audit.step_answers)
        own_rows = [own.model_copy(update={"name": row.name}) for own, row in zip(own_rows, rows, strict=True)]
        measured = measured.model_copy(update={"rows": own_rows})
    if all(seen.source for seen in passes):
        rows = [*map(_with_encoder_input, lines, rows)]
    return GivenIds(tuple(rows), tuple((first, second) for first, second in pairs), measured=measured)


def columns_of(run: SavedRun) -> list[Pass]:
    """One pass for each field of the loader's batch that the first step gave the model, if there are several."""
    own = {seen.loaded.ids: seen for seen in run.passes if seen.loaded and seen.step == run.passes[0].step}
    return [*own.values()] if len(own) > 1 and all(seen.trains == "scores" for seen in run.passes) else []


def _with_targets(rows: list[GivenRow], lines: list[_Line], answers: list[list[str] | None]) -> list[GivenRow]:
    has_steps, targeted = lines[0].seen.step != lines[-1].seen.step, list[GivenRow]()
    has_columns = len({line.seen.column for line in lines}) > 1
    for _, group in groupby(lines, lambda line: id(line.seen)):
        seen = next(group).seen
        stem = f"step-{seen.step}/" * has_steps
        for at, target in enumerate(row_targets(len(seen.input_ids), seen.per_row, seen.tags, stem)):
            known = answers[len(targeted)] if len(answers) == len(rows) else None
            row = rows[len(targeted)]._replace(target=target.model_copy(update={"answers": known}))
            targeted.append(of_column(row, f"{stem}row-{at}", seen.column) if seen.column and has_columns else row)
    named = named_by_group(targeted)
    return named if len({row.name for row in named}) == len(named) else rows


def _with_encoder_input(line: _Line, decoder: GivenRow) -> GivenRow:
    """An encoder that read no text, but sound or an image, is shown with the token that starts the decoder."""

    def read(name: str) -> tuple[int, ...] | None:
        table = getattr(line.seen.source, name)
        return tuple(table[line.at]) if table and len(table) == len(line.seen.input_ids) else None

    ids, attention = read("input_ids") or decoder.ids[:1], read("attention_mask")
    attention = attention if attention and len(attention) == len(ids) else None
    return decoder._replace(ids=ids, attention_mask=attention, position_ids=None, decoder_ids=decoder.ids)


def _names(lines: list[_Line]) -> tuple[list[str], list[list[str]]]:
    """Also the pairs: each ranks a row that is made more likely over one that is made less so."""
    names: list[str] = []
    pairs: list[list[str]] = []
    has_steps = lines[0].seen.step != lines[-1].seen.step
    for step, group in groupby(lines, lambda line: line.seen.step):
        own, prefix = [*group], f"step-{step}/" * has_steps
        chosen, rejected = ([at for at, line in enumerate(own) if line.direction == sign] for sign in (1, -1))
        named = {at: f"{prefix}row-{at}" for at in range(len(own))}
        if 2 * len(chosen) == 2 * len(rejected) == len(own):
            sides = [*zip(chosen, rejected, strict=True)]
            for number, side in enumerate(sides if all(_is_pair(own[a], own[b]) for a, b in sides) else ()):
                pairs.append([f"{prefix}chosen-{number}", f"{prefix}rejected-{number}"])
                named.update(zip(side, pairs[-1], strict=True))
        names += named.values()
    return (["main"] if len(names) == 1 else names), pairs


def _is_pair(first: _Line, second: _Line) -> bool:
    """The rejected side shows where the prompt ends: some losses also train the chosen side's prompt."""

    def attended(row: Row, values: list[int]) -> list[int]:
        return [*compress(values, row.attention)] if row.attention else values

    labels = attended(second.row, second.row.labels or [])
    length = next((at for at, label in enumerate(labels) if label != IGNORED), 0)
    ours, theirs = (attended(line.row, line.row.ids)[:length] for line in (first, second))
    return first.generated_from is None and ours == theirs and CHOICES not in first.seen.per_row


def _measured_row(name: str, line: _Line) -> MeasuredRow:
    row, starts = line.row, line.seen.document_starts
    # Nothing predicts a row's first token, and only the document before it predicts a document's.
    firsts = {row.attention.index(1) if row.attention and 1 in row.attention else 0, *starts[line.at]}
    firsts = set() if line.seen.source else firsts
    unasked, unreached = [], []
    for at, (label, is_asked) in enumerate(zip(row.labels or (), row.asked or (), strict=False)):
        if label != IGNORED and not is_asked:
            unasked.append(at)
        # Clipping and entropy thresholds leave out some of a rollout's tokens on purpose.
        elif label == IGNORED and is_asked and at not in firsts and line.generated_from is None:
            unreached += [at] * bool(not row.attention or row.attention[at])
    return MeasuredRow(
        name=name,
        document_starts=starts[line.at] if any(starts) else None,
        generated_from=line.generated_from,
        unasked=unasked,
        unreached=unreached,
    )


def _documents_attend(run: SavedRun) -> bool | None:
    if run.stand_in and "attn_implementation" in run.stand_in.dropped:
        return None
    found = {seen.documents_attend for seen in run.passes if any(seen.document_starts)}
    return True if True in found else False if found == {False} else None


def _frozen(run: SavedRun) -> dict[str, Any]:
    inputs, outputs = run.model.tables.input, run.model.tables.output
    if all(rows.trains and not rows.exceptions for rows in filter(None, (inputs, outputs))):
        return {}
    trains_all = all(rows.trains for rows in filter(None, (inputs, outputs)))
    new = run.tokenizer.new_ids if run.tokenizer else None
    return {
        "trains_all_rows": trains_all,
        "frozen_inputs": None if new is None else inputs.frozen(new),
        "frozen_outputs": outputs.frozen(new) if new and outputs else [],
    }


def _caveats(run: SavedRun, readings: list[PassLabels]) -> dict[Caveat, int]:
    def of_run() -> Iterator[tuple[Caveat, int]]:
        yield "steps-passed-over", run.steps.passed_over
        yield "steps-missing", 0 if run.crashed else run.steps.asked - run.steps.measured
        yield "tokenizer-not-held", int(run.tokenizer is not None and not run.tokenizer.is_held)

    return dict(sum((reading.caveats for reading in readings), +Counter(dict(of_run()))))
