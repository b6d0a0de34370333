"""The reduce step's end: a lane's summary → its findings, with their checked fixes."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from inspector.core.case import Case
from inspector.core.errors import LoadError
from inspector.core.example import Example
from inspector.core.finding import SEVERITIES, Drop
from inspector.core.totals import Totals
from inspector.dataset.comparison import Comparison
from inspector.dataset.emptiness import empty_finding
from inspector.dataset.limit_curve import limit_curve, probe_policy
from inspector.dataset.mapping import Unreadable
from inspector.dataset.plan import Plan, PlannedLane
from inspector.dataset.records import Record
from inspector.dataset.results import Coverage, GroupedFinding, LaneAudit, Outcome, column_of, place_of
from inspector.dataset.sources import Data
from inspector.dataset.summary import Cause, Group, LaneSummary, Summary
from inspector.dataset.trials import Trial, on_all_rows, raises_only_limit
from inspector.pipeline.lanes import run_on
from inspector.pipeline.results import CheckedFix
from inspector.rules import RULES, judge_totals
from inspector.rules.rendering import template_error

_MOST_FIXES = 20
_MOST_APPROXIMATIONS = 12
_RANKS = {name: rank for rank, name in enumerate(RULES)}


@dataclass(frozen=True)
class Conclusions:
    plan: Plan
    summary: Summary
    coverage: Coverage
    head: Sequence[Record]
    """The first rows, on which the recipe is asked what it does with a long row."""
    trial: Trial

    def outcome(self, data: Data) -> Outcome:
        plan, summary = self.plan, self.summary
        lanes = tuple(map(self._of_lane, plan.planned_lanes, summary.lanes))
        costs = [lane.costs for lane in summary.lanes]
        has_text = any(cost.characters for cost in costs[0].values())
        comparison = Comparison([lane.name for lane in lanes], plan.group_by, costs) if has_text else None
        is_compared = not (plan.accepts_all or self.coverage.partial)
        unused = plan.baseline.unused(summary.entries, data) if plan.baseline and is_compared else 0
        has_shards = len(data.shards) > 1
        return Outcome(data.name, lanes, summary, self.coverage, has_shards, plan.id_column, comparison, unused)

    def _of_lane(self, planned: PlannedLane, lane: LaneSummary) -> LaneAudit:
        tokenizer, recipe = planned.tokenizer(self.plan.access), planned.recipe(trains=lane.trains)
        limit = planned.lane.max_length or recipe.default_max_length
        # No tie is left to the order of the rows.
        ranked = sorted(
            lane.groups.items(),
            key=lambda pair: (
                SEVERITIES.index(pair[1].severity),
                -pair[1].rows,
                _RANKS[pair[0].rule],
                pair[1].headline,
            ),
        )
        drops: Counter[str] = Counter()
        for cause, group in ranked:
            drops.update({cause.drop.cause: group.rows} if cause.drop else {})
        shown = [(cause, group) for cause, group in ranked if not cause.left_out]
        findings = [self._finding(planned, *pair, at < _MOST_FIXES) for at, pair in enumerate(shown)]
        findings = self._for_longest_row(findings, planned, lane, limit)
        findings = on_all_rows(findings, planned, lane, limit, self.trial)
        pinned = planned.edited({"recipe": recipe.pinned})
        by_drop = Counter[Drop]()
        for cause, group in ranked:
            by_drop.update({cause.drop: group.rows} if cause.drop else {})
        release = recipe.pinned if recipe.version else None
        totals = Totals(len(self.summary), by_drop, not self.coverage.partial, release, recipe.when_empty)
        for empty in judge_totals(totals).findings:
            commonest = self._finding(planned, *next(pair for pair in ranked if pair[0].drop), False)
            findings.insert(0, empty_finding(self.plan, pinned, empty, commonest, self.coverage, self.trial))
        left_out = {how: Counter[str]() for how in ("ignored", "accepted")}
        for cause, group in ranked:
            left_out.get(cause.left_out or "", Counter())[cause.rule] += group.rows
        left_out["ignored"].update(finding.rule for finding in findings if finding.rule in self.plan.ignored)
        policy = probe_policy(self.plan, pinned, self._examples)
        notes = sorted(lane.approximations, key=lambda note: (-lane.approximations[note], note))
        reasons = sorted(lane.not_checked, key=lambda entry: (_RANKS[entry[0]], lane.not_checked[entry], entry[1]))
        return LaneAudit(
            pinned.lane.edited({"tokenizer": tokenizer.source.pinned}) if tokenizer.source else pinned.lane,
            planned.lane.name or (tokenizer.source.name if tokenizer.source else planned.lane.tokenizer),
            tokenizer.engine,
            lane,
            limit,
            recipe.limit_name,
            limit_curve(column_of(lane, "length"), column_of(lane, "needs"), policy, limit),
            dict(drops.most_common()),
            tuple(finding for finding in findings if finding.rule not in self.plan.ignored),
            tuple(notes[:_MOST_APPROXIMATIONS]),
            {rule: reason for rule, reason in reasons if rule not in self.plan.ignored},
            left_out["ignored"],
            left_out["accepted"],
        )

    @cached_property
    def _examples(self) -> list[Example]:
        examples = []
        for record in self.head:
            with suppress(Unreadable):
                examples.append(self.plan.example(record))
        return examples

    def _finding(self, planned: PlannedLane, cause: Cause, group: Group, seeks_fix: bool) -> GroupedFinding:
        shown, fix, message = "" if group.record.problem else group.record.text, None, group.message
        advice = group.advice or RULES[cause.rule].explanation.fix if group.severity != "note" else None
        with suppress(Unreadable, LoadError):
            example = self.plan.example(group.record)
            shown = json.dumps(example.row, ensure_ascii=False)
            if seeks_fix and not self.coverage.was_interrupted:
                result = run_on(planned.tokenizer(self.plan.access), example, self.plan.ignored)
                for finding in [f for f in result.findings if (f.rule, f.kind, f.drop) == cause[:3]][:1]:
                    fix, advice = result.fix_for(finding), result.advice_for(finding)
        if cause.rule == template_error.name:
            message += " A trainer would stop with an error."
        places = tuple(place_of(position, self.summary, self.coverage) for position in group.positions)
        return GroupedFinding(
            cause.rule,
            group.severity,
            cause.kind,
            group.headline,
            message,
            group.rows,
            places,
            shown,
            fix,
            advice,
            cause.drop,
        )

    def _for_longest_row(
        self, findings: list[GroupedFinding], planned: PlannedLane, lane: LaneSummary, limit: int | None
    ) -> list[GroupedFinding]:
        """A limit that suits a finding's first row would leave the longer ones cut."""

        def raises_limit(fix: CheckedFix | None) -> bool:
            return fix is not None and raises_only_limit(planned.lane, fix.case.lanes[0], limit)

        if lane.longest is None or not any(raises_limit(finding.fix) for finding in findings):
            return findings
        result = run_on(planned.tokenizer(self.plan.access), self.plan.example(lane.longest[1]), self.plan.ignored)
        if (highest := next(filter(raises_limit, map(result.fix_for, result.findings)), None)) is None:
            return findings
        return [
            replace(found, fix=replace(highest, case=Case(found.fix.case.example, highest.case.lanes)))
            if found.fix and raises_limit(found.fix)
            else found
            for found in findings
        ]
