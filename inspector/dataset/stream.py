"""An audit of batches that are already built, such as those of a run. There is no file, and no recipe to ask."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from inspector.core.batch import Batch, Facts
from inspector.core.finding import Finding
from inspector.core.sequence import TokenSequence
from inspector.core.totals import Totals
from inspector.dataset.results import Coverage, GroupedFinding, LaneAudit, Outcome, Place, grouped, of_all_rows
from inspector.dataset.summary import empty_summary
from inspector.pipeline.figures import figures_of, rows_within
from inspector.pipeline.lanes import in_chunks, judged, lane_name
from inspector.pipeline.results import LaneResult
from inspector.pipeline.tally import Cause, Group, LeftOut, Tally
from inspector.rules import judge_totals
from inspector.templates.lane_tokenizer import LaneTokenizer

_CHUNK_TOKENS = 50_000


class StreamRow(NamedTuple):
    result: LaneResult
    """Of the batch that holds the row."""
    documents: tuple[TokenSequence, ...]


class StreamAudit:
    def __init__(self, tokenizer: LaneTokenizer, ignored: Collection[str] = ()) -> None:
        self._tokenizer, self._ignored, self._facts = tokenizer, frozenset(ignored), Facts()
        self.tally = Tally[StreamRow]()

    def judge(self, batches: Iterable[Batch]) -> Iterator[LaneResult]:
        """Counts each batch as it gives its result. It reads a few ahead."""
        for chunk in in_chunks(batches, lambda batch: sum(map(len, batch.sequences)), _CHUNK_TOKENS):
            for result in judged(self._tokenizer, chunk, self._ignored):
                self.add(result)
                yield result

    def add(self, result: LaneResult) -> None:
        findings = (*result.findings, *result.ignored)
        rows = [*rows_within(result.batch)] if result.batch else []
        for documents, figures in rows or [({}, figures_of(result))]:
            own = (found for found in findings if not found.documents or documents.keys() & found.documents)
            self.tally.add(StreamRow(result, tuple(documents.values())), result, figures, own, self._left_out)
        if result.batch and result.limit:
            self._facts = result.batch.facts

    def outcome(self, name: str | None = None, partial: str | None = None, totals: Totals | None = None) -> Outcome:
        """`partial` is a sentence, unless every row was judged. `totals` may add to those of the tally."""
        tally, tokenizer = self.tally, self._tokenizer
        whole = judge_totals(replace(totals or tally.totals(), is_whole=partial is None), self._ignored)
        findings = [of_all_rows(finding, len(tally)) for finding in whole.findings]
        findings += [_grouped(cause, group) for cause, group in tally.ranked() if not cause.left_out]
        lane = LaneAudit(
            tokenizer.lane,
            lane_name(tokenizer),
            tokenizer.engine,
            tally,
            self._facts.limit,
            self._facts.limit_name,
            tuple(found for found in findings if not whole.explains(found.rule)),
            whole,
            self._ignored,
        )
        summary = empty_summary(0)
        summary.lines.extend([0] * len(tally))
        summary.files += [None] * len(tally)
        return Outcome(name, "pretokenized", (lane,), summary, Coverage(range(len(tally)), partial))

    def _left_out(self, finding: Finding) -> LeftOut:
        return "ignored" if finding.rule in self._ignored else None


def _grouped(cause: Cause, group: Group[StreamRow]) -> GroupedFinding:
    rows = [*group.examples.values()]
    shown = "\n".join(document.text for document in rows[0].documents)
    places = [Place(position, None, None) for position in group.examples]
    return replace(grouped(cause, group, places, shown), results=tuple(row.result for row in rows))
