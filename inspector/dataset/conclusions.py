"""The reduce step's end: a lane's summary → its findings, with fixes checked on one example each."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from inspector.core.errors import LoadError
from inspector.core.example import Example
from inspector.core.finding import SEVERITIES
from inspector.core.printable import count
from inspector.dataset.emptiness import empty_finding
from inspector.dataset.limit_curve import limit_curve, probe_policy
from inspector.dataset.mapping import Unreadable
from inspector.dataset.plan import Plan, PlannedLane
from inspector.dataset.records import Record
from inspector.dataset.results import Coverage, GroupedFinding, LaneAudit, column_of, place_of
from inspector.dataset.summary import Cause, Group, LaneSummary, Summary
from inspector.pipeline.lanes import run_on
from inspector.rules import RULES
from inspector.rules.loaders import tokenizer_mismatch
from inspector.rules.rendering import template_error

_MOST_FIXES = 20
_MOST_APPROXIMATIONS = 12


@dataclass(frozen=True)
class Conclusions:
    plan: Plan
    summary: Summary
    coverage: Coverage
    head: Sequence[Record]
    """The first rows: the ones on which loaders were compared, and on which other settings are tried."""
    ignored: Collection[str]

    def of_lane(self, planned: PlannedLane, lane: LaneSummary) -> LaneAudit:
        tokenizer, recipe = planned.tokenizer(self.plan.access), planned.recipe(trains=lane.trains)
        planned = planned.edited({"recipe": recipe.pinned})
        limit = planned.lane.max_length or recipe.default_max_length
        ranked = sorted(lane.groups.items(), key=lambda pair: (SEVERITIES.index(pair[1].severity), -pair[1].rows))
        findings = [self._finding(planned, *pair, at < _MOST_FIXES) for at, pair in enumerate(ranked)]
        dropping = [finding for finding in findings if finding.drop]
        drops: Counter[str] = Counter()
        for finding in dropping:
            drops[finding.drop.cause if finding.drop else ""] += finding.rows
        if dropping and drops.total() == len(self.summary):
            findings.insert(0, empty_finding(self.plan, planned, dropping[0], self.head, self.coverage))
        policy = probe_policy(self.plan, planned, self._examples)
        return LaneAudit(
            planned.lane.edited({"tokenizer": tokenizer.source.pinned}) if tokenizer.source else planned.lane,
            planned.lane.name or (tokenizer.source.name if tokenizer.source else planned.lane.tokenizer),
            tokenizer.engine,
            lane,
            limit,
            recipe.limit_name,
            limit_curve(column_of(lane, "length"), column_of(lane, "needs"), policy, limit),
            dict(drops.most_common()),
            tuple(finding for finding in findings if finding.rule not in self.ignored),
            self._approximations(lane, compares_loaders=bool(tokenizer.source and tokenizer.source.has_two_readings)),
            {rule: reason for rule, reason in lane.not_checked if rule not in self.ignored},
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
        advice = RULES[cause.rule].explanation.fix if group.severity != "note" else None
        with suppress(Unreadable, LoadError):
            example = self.plan.example(group.record)
            shown = json.dumps(example.row, ensure_ascii=False)
            if seeks_fix and not self.coverage.was_interrupted and cause.rule not in self.ignored:
                result = run_on(planned.tokenizer(self.plan.access), example, self.ignored)
                for finding in [f for f in result.findings if (f.rule, f.headline) == cause[:2]][:1]:
                    fix, advice = result.fix_for(finding), result.advice_for(finding)
        if cause.rule == template_error.name:
            message += " A trainer would stop with an error."
        places = tuple(place_of(position, self.summary, self.coverage) for position in group.positions)
        return GroupedFinding(
            cause.rule, group.severity, cause.headline, message, group.rows, places, shown, fix, advice, cause.drop
        )

    def _approximations(self, lane: LaneSummary, *, compares_loaders: bool) -> tuple[str, ...]:
        notes = [note for note, _ in lane.approximations.most_common(_MOST_APPROXIMATIONS)]
        if (
            compares_loaders
            and len(self.summary) > self.coverage.compared
            and tokenizer_mismatch.name not in self.ignored
        ):
            notes.append(
                f"Loaders were compared ({tokenizer_mismatch.name}) on the first "
                f"{count(self.coverage.compared, 'row')} only."
            )
        return tuple(notes)
