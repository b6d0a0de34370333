"""Opens a saved run as an ordinary case: its batches are the example, and its file is the lane's tokenizer."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import compress, groupby
from pathlib import Path
from typing import Any, NamedTuple

from inspector import recipes
from inspector.core.access import Access
from inspector.core.case import Case, Lane
from inspector.core.errors import InspectorError
from inspector.core.files import parse_json, read_bytes
from inspector.core.measurement import Caveat, MeasuredRow, Measurement
from inspector.core.sequence import IGNORED
from inspector.engines.saved_run import MOST_BYTES
from inspector.engines.sources import ABSENT_PREFIX
from inspector.runs.labels import PassLabels, Row, read_pass
from inspector.runs.saved import Pass, SavedRun, is_saved_run, parse_run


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


def open_run(path: Path, access: Access, source: str | None = None) -> Case:
    """`source` is what a lane calls this file, such as an upload's name; by default its path."""
    document = parse_json(read_bytes(path, access.limits.upload_bytes or MOST_BYTES), path.name)
    if not is_saved_run(document):
        raise InspectorError(f"{path.name} is not a saved run. `inspector run --save` and the probe write one.")
    return run_case(document, source or str(path), access)


def run_case(document: Mapping[str, Any], source: str, access: Access) -> Case:
    run = parse_run(document)
    example = _example(run)
    limits = access.limits
    if len(example["input_ids"]) > limits.sequences or len(json.dumps(example)) > limits.example_bytes:
        raise InspectorError(
            f"The run's batches are over the limit of {limits.sequences:,} rows or {limits.example_bytes / 1e6:g} MB. "
            + ("Measure fewer steps." if access.policy.reads_paths else "Open it on your own machine.")
        )
    name = run.model.name or (run.tokenizer and run.tokenizer.name) or "the run"
    tokenizer = source if run.tokenizer else f"{ABSENT_PREFIX}a tokenizer that the probe did not find"
    return Case(example, (Lane(tokenizer=tokenizer, name=name, recipe=_recipe(run)),))


def _recipe(run: SavedRun) -> str | None:
    """It gives advice in the trainer's own words. Of its modelled releases, the last one up to the run's is taken."""

    def numbers(version: str | None) -> list[int]:
        return [*map(int, re.findall(r"\d{1,9}", version or "")[:3])]

    for library, version in run.libraries.items():
        releases = [recipe for recipe in recipes.RECIPES if recipe.trainer and recipe.name.replace("-", "") == library]
        if releases:
            return next((it for it in releases if numbers(it.version) <= numbers(version)), releases[-1]).pinned
    return None


def _example(run: SavedRun) -> dict[str, Any]:
    # A value model is trained beside the policy, on the same rows.
    passes = [seen for seen in run.passes if seen.trains == "tokens"] or run.passes
    readings = [read_pass(seen, fills_masks=run.model.fills_masks) for seen in passes]
    lines = [
        _Line(seen, at, row)
        for seen, reading in zip(passes, readings, strict=True)
        for at, row in enumerate(reading.rows)
    ]
    names, pairs = _names(lines)
    tables: dict[str, Any] = {
        "input_ids": [line.row.ids for line in lines],
        "labels": [line.row.labels for line in lines],
        "attention_mask": [line.row.attention for line in lines],
        "position_ids": [line.row.positions for line in lines],
    }
    if all(seen.source for seen in passes):
        tables = _with_sources(lines, tables)
    measured = Measurement(
        rows=[*map(_measured_row, names, lines)],
        pairs=pairs,
        trainer=run.trainer,
        libraries=run.libraries,
        steps=run.steps.measured,
        outcome="crashed" if run.crashed else "not-finite" if passes[0].trains == "unknown" else passes[0].trains,
        asked_by=[*dict.fromkeys(name for reading in readings for name in reading.asked_by)],
        has_auxiliary_loss=any(reading.has_auxiliary_loss for reading in readings),
        attention=run.model.attention,
        documents_attend=_documents_attend(run),
        stand_in_dropped=run.stand_in.dropped if run.stand_in else None,
        caveats=_caveats(run, readings),
        **_frozen(run),
    )
    kept = {name: table for name, table in tables.items() if any(table)}
    return {**kept, "measured": measured.model_dump(exclude_defaults=True)}


def _with_sources(lines: list[_Line], tables: Mapping[str, Any]) -> dict[str, Any]:
    """An encoder that read no text, but sound or an image, is shown with the token that starts the decoder."""

    def source(line: _Line, name: str) -> list[int] | None:
        table = getattr(line.seen.source, name)
        return table[line.at] if table and len(table) == len(line.seen.input_ids) else None

    return {
        "input_ids": [source(line, "input_ids") or line.row.ids[:1] for line in lines],
        "attention_mask": [source(line, "attention_mask") for line in lines],
        "labels": tables["labels"],
        "decoder_input_ids": tables["input_ids"],
    }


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
    return first.generated_from is None and ours == theirs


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
