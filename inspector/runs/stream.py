"""A run's records as a stream of batches: one for each row of the loader, or for each pair."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, groupby
from pathlib import Path
from typing import NamedTuple

from inspector.core.batch import Batch
from inspector.core.errors import InspectorError
from inspector.core.example import Example, GivenIds, GivenRow
from inspector.core.measurement import MeasuredRow, Measurement
from inspector.inputs.targets import named_by_group
from inspector.pipeline.lanes import built
from inspector.probe.records import PURPOSES, LoaderBatch, LoaderEnd, ModelInput
from inspector.runs.first_steps import columns_of
from inspector.runs.labels import read_pass
from inspector.runs.loader_rows import LoaderRows
from inspector.runs.records import RecordReader
from inspector.runs.saved import SavedRun
from inspector.runs.targets import of_column
from inspector.templates.lane_tokenizer import LaneTokenizer


class LoadedRow(NamedTuple):
    sides: tuple[GivenRow, ...]
    """One; the chosen and the rejected; or the choices or columns of a row, which have names and a group."""
    number: int | None = None
    """In the loader's dataset."""
    purpose: str | None = None
    """Only where nothing is trained."""
    is_masked: bool = True


class LoaderStream:
    def __init__(self, run: SavedRun, steps: GivenIds, folder: Path, pad_id: int | None) -> None:
        self.ends: list[LoaderEnd] = []
        self.indices: set[int] = set()
        self._records = RecordReader(folder, LoaderBatch, LoaderEnd)
        self._seen: set[int] = set()
        seen = next((it for it in run.passes if it.trains == "tokens"), run.passes[0])
        measured = read_pass(seen, fills_masks=run.model.fills_masks).rows
        half = len(measured) // 2
        self._has_pairs = bool(steps.pairs)
        # A pair whose sides reach the model apart cannot be put together from the loader's batch.
        is_readable = not self._has_pairs or seen.directions == [1] * half + [-1] * half
        has_targets = steps.rows[0].target is not None
        reader = partial(LoaderRows, pad_id=pad_id, has_targets=has_targets)
        self.reader = reader(seen, seen.loaded, measured) if seen.loaded and is_readable else None
        columns = columns_of(run) if has_targets else []
        self._columns = {it.loaded.ids: reader(it, it.loaded, []) for it in columns if it.loaded}

    def rows(self, processes: int, waited: Callable[[], bool]) -> Iterator[LoadedRow]:
        """`waited` returns after a while, with whether more may still be written."""
        is_live = True
        while self.reader:
            for record in self._records:
                if isinstance(record, LoaderEnd):
                    # A training script may first have asked its model more than is noted.
                    self.ends += [record] * (record.outcome != "enough")
                else:
                    yield from self._unseen(record, self._units(record, self.reader))
            if not is_live or len(self.ends) >= processes:
                return
            is_live = waited()

    def _units(self, batch: LoaderBatch, reader: LoaderRows) -> list[tuple[GivenRow, ...]]:
        """What came of each row of the dataset."""
        if self._columns:
            sides = ([of_column(it, "", name) for it in own.rows(batch)] for name, own in self._columns.items())
            return [*zip(*sides, strict=False)]
        rows = [*reader.rows(batch)]
        if self._has_pairs:
            return [*zip(rows[: len(rows) // 2], rows[len(rows) // 2 :], strict=False)]
        groups = groupby(named_by_group(rows), lambda row: (row.target and row.target.group) or id(row))
        return [tuple(group) for _, group in groups]

    def _unseen(self, batch: LoaderBatch, units: list[tuple[GivenRow, ...]]) -> Iterator[LoadedRow]:
        """Ranks may share rows, and a sampler fills its last batch with rows that it gave before."""
        indices = batch.indices or []
        self.indices.update(indices)
        for at, sides in enumerate(units):
            index = indices[at] if len(indices) == len(units) else None
            real = [
                token for token, is_real in zip(sides[0].ids, sides[0].attention_mask or (), strict=False) if is_real
            ]
            key = hash((index if index is not None else (*indices, at), *(real or sides[0].ids)))
            if not indices or key not in self._seen:
                self._seen.add(key)
                yield LoadedRow(sides, index)


class InputStream:
    """What a command that has ended asked the run's model."""

    def __init__(self, run: SavedRun, folder: Path) -> None:
        self.ends: list[LoaderEnd] = [*RecordReader(folder, LoaderEnd)]
        self.other_models: set[str] = set()
        self._model, self._folder = run.model.name, folder
        self._purposes: set[str] = set()

    def rows(self) -> Iterator[LoadedRow]:
        for purpose in PURPOSES:
            # The first reading shows which other purposes there are.
            if self._purposes and purpose not in self._purposes:
                continue
            for given in (given for given in self._inputs() if given.purpose == purpose):
                if [*map(len, given.ids)] != [*map(len, given.attention_mask)] or not all(given.ids):
                    raise InspectorError("The run's rows are damaged. Measure the run again.")
                for ids, mask in zip(given.ids, given.attention_mask, strict=True):
                    # Only a prompt's padding can be at fault.
                    row = GivenRow("", tuple(ids), None, tuple(mask))
                    yield LoadedRow((row if purpose == "prompts" else _unpadded(row),), None, purpose, given.is_masked)

    def _inputs(self) -> Iterator[ModelInput]:
        """A loop that writes by itself looks like scoring for two calls. Its prompt is then noted again, as one."""
        waiting: list[ModelInput] = []
        for given in RecordReader(self._folder, ModelInput):
            if given.model != self._model:
                self.other_models.add(given.model)
                continue
            self._purposes.add(given.purpose)
            opening = next(
                (at for at, it in enumerate(waiting) if (it.purpose, it.ids) == ("choices", given.ids)), None
            )
            waiting = [*waiting[: opening if given.purpose == "prompts" else None], given]
            yield from waiting[:-2]
            waiting = waiting[-2:]
        yield from waiting


def _unpadded(row: GivenRow) -> GivenRow:
    ids = tuple(compress(row.ids, row.attention_mask or ())) or row.ids
    return GivenRow(row.name, ids, None, (1,) * len(ids))


def as_given(rows: Sequence[LoadedRow], like: Measurement) -> GivenIds:
    """With what the step measured of the model, and nothing of its gradient."""
    units = [_named(row.sides, at) for at, row in enumerate(rows)]
    sides = [side for unit in units for side in unit]
    pairs = [[side.name for side in unit] for unit in units if len(unit) == 2 and not unit[0].target]
    own_rows = [
        MeasuredRow(
            name=it.name,
            document_starts=None if it.document_starts is None else [*it.document_starts],
            is_masked=is_masked,
        )
        for it, is_masked in zip(sides, (row.is_masked for row in rows for _ in row.sides), strict=True)
    ]
    unmeasured: dict[str, object] = {"steps": 0, "asked_by": [], "has_auxiliary_loss": False, "caveats": {}}
    unmeasured["outcome"] = rows[0].purpose or like.outcome
    measured = like.model_copy(update={**unmeasured, "rows": own_rows, "pairs": pairs})
    return GivenIds(tuple(sides), tuple((first, second) for first, second in pairs), measured=measured)


def _named(sides: tuple[GivenRow, ...], number: int) -> list[GivenRow]:
    group = f"row-{number}"
    if len(sides) == 1:
        return [sides[0]._replace(name=group)]
    return [
        side._replace(
            name=f"{group}/{side.name.rpartition('/')[2]}", target=side.target.model_copy(update={"group": group})
        )
        if side.target
        else side._replace(name=f"{('chosen', 'rejected')[at]}-{number}")
        for at, side in enumerate(sides)
    ]


def row_batches(given: GivenIds, tokenizer: LaneTokenizer) -> Iterator[Batch]:
    """The rows are read together, since each shows something of the others, and are then judged apart."""
    assert given.measured
    sources = (source for row in given.measured.rows for source in row.sources if not source.is_words)
    tokenizer.encode_ahead({source.texts[0]: None for source in sources})
    whole = built(tokenizer, Example({}, "ids", (given,)))
    facts, leaders = whole.facts._replace(is_collated=False), whole.leaders
    rows = {row.name: (row, own) for row, own in zip(given.rows, given.measured.rows, strict=True)}
    sequences, units = {sequence.name: sequence for sequence in whole.sequences}, dict[str, list[str]]()
    for name in rows:
        units.setdefault(leaders.get(name, name), []).append(name)
    for names in units.values():
        links = tuple(link for link in whole.links if link.first in names)
        pairs = tuple(pair for pair in given.pairs if pair[0] in names)
        measured = given.measured.model_copy(
            update={"rows": [rows[it][1] for it in names], "pairs": [*map(list, pairs)]}
        )
        own = GivenIds(tuple(rows[it][0] for it in names), pairs, measured=measured)
        members = dict.fromkeys([*names, *(link.second for link in links)])
        parts = tuple(sequences[it] for it in members if it in sequences)
        yield replace(whole, example=Example({}, "ids", (own,)), sequences=parts, links=links, facts=facts)
