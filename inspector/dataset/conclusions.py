"""The reduce step's end: a lane's summary → its findings, with their checked fixes."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from inspector.core.case import Case, Lane
from inspector.core.errors import LoadError
from inspector.core.example import Example
from inspector.dataset.comparison import CostComparison
from inspector.dataset.emptiness import with_rescue
from inspector.dataset.limit_curve import Policy, limit_curve, probe_policy, round_limit
from inspector.dataset.mapping import Unreadable
from inspector.dataset.plan import Plan, PlannedLane
from inspector.dataset.records import Record
from inspector.dataset.results import (
    Coverage,
    GroupedFinding,
    LaneAudit,
    Outcome,
    column_of,
    grouped,
    of_all_rows,
    place_of,
)
from inspector.dataset.sources import Data
from inspector.dataset.summary import DataSummary
from inspector.dataset.token_files import TokenRows
from inspector.dataset.trials import Trial, on_all_rows, raises_only_limit
from inspector.pipeline.lanes import lane_name, run_on
from inspector.pipeline.results import CheckedFix
from inspector.pipeline.tally import Cause, Group, Tally
from inspector.rules import judge_totals
from inspector.rules.datasets import dataset_empty
from inspector.rules.rendering import template_error

_MOST_FIXES = 20


@dataclass(frozen=True)
class Conclusions:
    plan: Plan
    summary: DataSummary
    coverage: Coverage
    head: Sequence[Record]
    """The first rows, on which the recipe is asked what it does with a long row."""
    trial: Trial

    def outcome(self, data: Data) -> Outcome:
        plan, summary = self.plan, self.summary
        lanes = tuple(map(partial(self._of_lane, tokens=data.token_rows), plan.planned_lanes, summary.lanes))
        has_text = any(costs[0].characters for costs in summary.costs.values())
        comparison = CostComparison([lane.name for lane in lanes], plan.group_by, summary.costs) if has_text else None
        is_compared = not (plan.accepts_all or self.coverage.partial)
        unused = plan.baseline.unused(summary.entries, data) if plan.baseline and is_compared else 0
        has_shards = len(data.shards) > 1
        return Outcome(
            data.name, summary.format, lanes, summary, self.coverage, has_shards, plan.id_column, comparison, unused
        )

    def _of_lane(self, planned: PlannedLane, lane: Tally[Record], tokens: TokenRows | None) -> LaneAudit:
        usual = self.summary.formats.get(self.summary.format)
        recipe = planned.recipe(trains=lane.trains, usual_row=usual and self.plan.example(usual.first))
        tokenizer, pinned = planned.tokenizer(self.plan.access), planned.edited({"recipe": recipe.pinned})
        limit, limit_name, _ = recipe.limit(planned.lane, tokenizer.engine)
        release, is_whole = recipe.pinned if recipe.version else None, not self.coverage.partial
        totals = replace(lane.totals(), is_whole=is_whole, release=release, when_empty=recipe.when_empty)
        totals = replace(totals, ids_past_type=tokens.ids_past_type) if tokens else totals
        whole, ranked = judge_totals(totals, self.plan.ignored), lane.ranked()
        shown = [(cause, group) for cause, group in ranked if not cause.left_out and not whole.explains(cause.rule)]
        findings = [self._finding(planned, *pair, at < _MOST_FIXES) for at, pair in enumerate(shown)]
        lengths = column_of(lane, "length")
        findings, enough = _with_one_limit(findings, planned.lane, limit, int(lengths.max(initial=0)))
        findings = on_all_rows(findings, planned, lane, limit, self.trial)
        of_all = [of_all_rows(finding, len(lane)) for finding in whole.findings]
        for at, finding in enumerate(of_all):
            if finding.rule == dataset_empty.name:
                leading = next(pair for pair in ranked if pair[0].drop)
                commonest = (
                    findings[shown.index(leading)] if leading in shown else self._finding(planned, *leading, False)
                )
                of_all[at] = with_rescue(finding, commonest, self.plan, pinned, self.coverage, self.trial)
        policy = Policy() if recipe.splits_rows else probe_policy(self.plan, pinned, self._examples)
        return LaneAudit(
            pinned.lane.edited({"tokenizer": tokenizer.source.pinned}) if tokenizer.source else pinned.lane,
            lane_name(tokenizer),
            tokenizer.engine,
            lane,
            limit,
            limit_name,
            (*of_all, *findings),
            whole,
            self.plan.ignored,
            limit_curve(lengths, column_of(lane, "needs"), policy, limit, enough),
            tokens.counts if tokens else {},
        )

    @cached_property
    def _examples(self) -> list[Example]:
        examples = []
        for record in self.head:
            with suppress(Unreadable):
                examples.append(self.plan.example(record))
        return examples

    def _finding(self, planned: PlannedLane, cause: Cause, group: Group[Record], seeks_fix: bool) -> GroupedFinding:
        record = next(iter(group.examples.values()))
        places = (place_of(position, self.summary, self.coverage) for position in group.examples)
        found = grouped(cause, group, places, "" if record.problem else record.text)
        if cause.rule == template_error.name:
            found = replace(found, message=f"{found.message} A trainer would stop with an error.")
        with suppress(Unreadable, LoadError):
            example = self.plan.example(record)
            found = replace(found, shown=json.dumps(example.row, ensure_ascii=False))
            if seeks_fix and not self.coverage.was_interrupted:
                result = run_on(planned.tokenizer(self.plan.access), example, self.plan.ignored)
                for finding in [f for f in result.findings if (f.rule, f.kind, f.drop) == cause[:3]][:1]:
                    found = replace(
                        found, fix=result.fix_for(finding), advice=result.advice_for(finding) or found.advice
                    )
        return found


def _with_one_limit(
    findings: list[GroupedFinding], own: Lane, limit: int | None, longest: int
) -> tuple[list[GroupedFinding], int | None]:
    """A limit that suits a finding's first row would leave longer ones cut. So all get one that fits the longest."""
    raising = {id(it): it.fix for it in findings if it.fix and raises_only_limit(own, it.fix.case.lanes[0], limit)}
    if not raising:
        return findings, None
    enough = round_limit(max(longest, *(fix.case.lanes[0].max_length or 0 for fix in raising.values())))

    def raised(fix: CheckedFix) -> CheckedFix:
        (lane,) = fix.case.lanes
        summary = fix.summary.replace(f"{lane.max_length:,}", f"{enough:,}")
        case = Case(fix.case.example, (lane.edited({"max_length": enough}),))
        pinned = fix.pinned_lane and fix.pinned_lane.edited({"max_length": enough})
        return CheckedFix(summary, fix.code.replace(str(lane.max_length), str(enough)), case, pinned)

    return [replace(it, fix=raised(raising[id(it)])) if id(it) in raising else it for it in findings], enough
