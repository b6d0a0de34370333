"""Runs the rules on probes, to judge a tokenizer and its template with no example."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from inspector.core.access import LOCAL, Access
from inspector.core.case import SCHEMA, Lane
from inspector.core.controls import with_template, worded
from inspector.core.example import Chat
from inspector.core.finding import SEVERITIES, Finding, Severity
from inspector.core.printable import CODE_SPAN, harmless, listing, quote, shorten
from inspector.core.rendering import RenderError, whole
from inspector.engines import Engine, generic_reading, load, other_reading
from inspector.engines.sources import Files
from inspector.inputs.rows import read_example
from inspector.pipeline.lanes import run_on
from inspector.pipeline.report_json import finding_json, left_out_json, versions
from inspector.pipeline.results import CheckedFix, LaneResult
from inspector.recipes import without_data_options
from inspector.rules import RULES
from inspector.rules.control_tokens import added_token_inside_word, marker_split
from inspector.rules.embeddings import untrained_token
from inspector.rules.lengths import row_dropped
from inspector.rules.loaders import added_token_renumbered, renumbered, tokenizer_mismatch
from inspector.rules.rendering import content_dropped, template_error
from inspector.rules.serving import template_mismatch
from inspector.templates.lane_tokenizer import LaneTokenizer
from inspector.tokenizer import probes
from inspector.tokenizer.embedding_rows import insist_on_weights, table_findings, weights_json
from inspector.tokenizer.summary import Overview, summarize

_FEATURE_PARTS = {"tools": {"tools", "tool_calls"}, "reasoning": {"reasoning"}}


class _Trial(NamedTuple):
    result: LaneResult
    row: Mapping[str, Any]


class Observation(NamedTuple):
    finding: Finding
    probes: tuple[str, ...] = ()
    result: LaneResult | None = None
    row: Mapping[str, Any] | None = None
    """The first of the probes, and what the lane made of it."""

    @property
    def fix(self) -> CheckedFix | None:
        """A fix that edits the probe mends nothing of the user's."""
        fix = self.result and self.result.fix_for(self.finding)
        return fix if fix and fix.case.example == self.row else None

    @property
    def advice(self) -> str | None:
        if self.result:
            return self.result.advice_for(self.finding)
        return (
            None if self.finding.severity == "note" else self.finding.advice or RULES[self.finding.rule].explanation.fix
        )


class Unchecked(NamedTuple):
    rule: str
    reason: str


@dataclass(frozen=True)
class TokenizerCheck:
    summary: Overview
    observations: list[Observation]
    not_checked: list[Unchecked]
    probe_count: int
    ignored: Mapping[str, int]
    """How many findings were left out, by rule."""

    @property
    def findings(self) -> list[Finding]:
        return [observation.finding for observation in self.observations]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "tokenizer": self.summary.to_dict(),
            "weights": weights_json(self.summary.engine, self.summary.template),
            "versions": versions([self.summary.engine]),
            "findings": [
                finding_json(found.finding, found.fix, found.advice) | {"probes": list(found.probes)}
                for found in self.observations
            ],
            "not_checked": [entry._asdict() for entry in self.not_checked],
            "ignored": left_out_json(self.ignored),
        }


def check(
    lane: Lane, access: Access = LOCAL, ignored: Collection[str] = (), *, weights: bool = False
) -> TokenizerCheck:
    """Weights on this machine are read unasked. `weights` allows their download, and insists on reading some."""
    access = replace(access, weights="any" if weights else "local")
    if weights:
        insist_on_weights(lane, load(lane, access)[0])
    run = _Run(without_data_options(lane), access, ignored)
    run.conversations()
    run.texts()
    tokenizer = LaneTokenizer(lane, access)
    of_tables = map(Observation, table_findings(lane, tokenizer.engine))
    observations = [*_renumberings(lane, access), *_merged([*of_tables, *run.observations])]
    left_out = Counter(found.finding.rule for found in observations if found.finding.rule in ignored)
    observations = [found for found in observations if found.finding.rule not in ignored]
    observations.sort(key=lambda found: SEVERITIES.index(found.finding.severity))
    not_checked = [entry for entry in dict.fromkeys(run.not_checked) if entry.rule not in ignored]
    if isinstance(tokenizer.source, Files) and tokenizer.source.commit and access.policy.reads_weights and not weights:
        switch = worded(command="`check --weights`", page="“Check the weights too”")
        hint = {untrained_token.name: f"; {switch} fetches them"}
        not_checked = [Unchecked(rule, reason + hint.get(rule, "")) for rule, reason in not_checked]
    return TokenizerCheck(summarize(tokenizer), observations, not_checked, run.probe_count, left_out)


@dataclass
class _Run:
    lane: Lane
    access: Access
    ignored: Collection[str]
    observations: list[Observation] = field(default_factory=list)
    not_checked: list[Unchecked] = field(default_factory=list)
    probe_count: int = 0

    def conversations(self) -> None:
        tokenizer = LaneTokenizer(self.lane, self.access)
        if tokenizer.template() is None and not tokenizer.engine.templates:
            self.not_checked.append(Unchecked(template_error.name, "there is no chat template, so no chat was tried"))
            if tokenizer.engine.eos_id is not None:
                # With no template, nothing says in which format the model was trained.
                unserved = self.lane.edited({"model": {"serving_template": None, "server": None}})
                self._record("prompt and answer", self._trial(probes.PROMPT_AND_ANSWER, unserved))
            if self.lane.model.is_served:
                self.not_checked.append(
                    Unchecked(template_mismatch.name, f"give the template of training {with_template()}")
                )
            return
        first = probes.CONVERSATIONS[0]
        opening = self._trial(first.spellings[0], self.lane)
        # Each further probe would wait for the whole time limit again.
        failure = opening.result.batch and opening.result.batch.failure
        if isinstance(failure, RenderError) and failure.kind == "limit":
            self._record(first.name, opening)
            return
        refusals = {}
        for conversation in probes.CONVERSATIONS:
            refusal = self._conversation(tokenizer, conversation)
            if refusal is not None and refusal.kind in ("syntax", "limit"):
                self._record(conversation.name, self._trial(conversation.spellings[0], self.lane))
                return
            if refusal is not None:
                refusals[conversation.name] = refusal
        if len(refusals) == len(probes.CONVERSATIONS) and all(error.kind == "crashed" for error in refusals.values()):
            self._record(first.name, opening)
            return
        for name, error in refusals.items():
            how = "refuses" if error.kind == "rejected" else "cannot render"
            reason = shorten(harmless(str(error)).replace("`", "'").rstrip("."), 200)
            self.not_checked.append(Unchecked(template_error.name, f'the template {how} the probe "{name}": {reason}'))

    def texts(self) -> None:
        plain = self.lane.edited({"recipe": "plain", "options": None, "max_length": None})
        engine = load(plain, self.access)[0]
        for name, text in probes.TEXTS.items():
            self._record(name, self._trial({"text": text}, plain))
        for name, text in probes.around(probes.added_in_use(engine)).items():
            self._record(name, self._trial({"text": text}, plain), only=tokenizer_mismatch.name)
        for name, text in probes.host_words(engine).items():
            self._record(name, self._trial({"text": text}, plain), only=added_token_inside_word.name)

    def _conversation(self, tokenizer: LaneTokenizer, conversation: probes.Conversation) -> RenderError | None:
        """Records the spelling that fares best, or returns why the template renders none."""
        trials, refusal = [], None
        for row in conversation.spellings:
            (chat,) = read_example(row, self.access.limits).variants
            assert isinstance(chat, Chat)
            try:
                tokenizer.renderer(chat).render(whole(chat))
            except RenderError as error:
                refusal = refusal or error
            else:
                trials.append(self._trial(row, self.lane))
        if not trials:
            return refusal
        supported = [trial for trial in trials if not _lacks(trial.result, conversation.feature)]
        if supported:
            best = min(supported, key=lambda trial: len(trial.result.faults))
            self._record(conversation.name, _served_optionally(best) if conversation.feature else best)
            return None
        self.probe_count += 1
        what = "tools or tool calls" if conversation.feature == "tools" else "a reasoning field"
        message = (
            f"The template does not write {what}. That is fine unless your rows have them: they would be left out."
        )
        note = Finding(
            "note", f"the template has no support for {conversation.feature}", message, rule=content_dropped.name
        )
        self.observations.append(Observation(note, (conversation.name,)))
        return None

    def _trial(self, row: dict[str, Any], lane: Lane) -> _Trial:
        example = read_example(row, self.access.limits)
        return _Trial(run_on(LaneTokenizer(lane, self.access), example, self.ignored), example.row)

    def _record(self, name: str, trial: _Trial, only: str | None = None) -> None:
        result = trial.result
        self.probe_count += 1
        self.not_checked += [Unchecked(*entry) for entry in result.not_checked.items() if only in (None, entry[0])]
        for finding in (*result.findings, *result.ignored):
            if finding.rule == row_dropped.name:
                self.not_checked.append(Unchecked(finding.rule, f'the recipe does not take the probe "{name}"'))
            elif (finding.rule, finding.severity) == (untrained_token.name, "note"):
                continue  # The piece is the probe's, not the user's.
            elif only in (None, finding.rule) and finding.rule != added_token_renumbered.name:
                self.observations.append(Observation(finding, (name,), *trial))


def _served_optionally(trial: _Trial) -> _Trial:
    """Most Modelfiles are written without tools and reasoning, as most rows are."""
    if not (trial.result.batch and trial.result.batch.serving):
        return trial
    findings = tuple(
        replace(
            found, severity="note", message=f"{found.message} That matters only for tools or reasoning.", fixes=tuple
        )
        if found.rule == template_mismatch.name
        else found
        for found in trial.result.findings
    )
    return trial._replace(result=replace(trial.result, findings=findings))


def _lacks(result: LaneResult, feature: str | None) -> bool:
    parts = _FEATURE_PARTS.get(feature or "", set())
    return any(chunk.part in parts for sequence in result.sequences for chunk in sequence.dropped)


def _merged(observations: list[Observation]) -> list[Observation]:
    """One for each fault, naming every probe that shows it."""
    merged: list[Observation] = []
    for new in observations:
        for at, old in enumerate(merged):
            if _covers(old.finding, new.finding):
                merged[at] = old._replace(probes=(*old.probes, *new.probes))
                break
            if _covers(new.finding, old.finding):
                merged[at] = new._replace(probes=(*new.probes, *old.probes))
                break
        else:
            merged.append(new)
    return merged


def _covers(one: Finding, other: Finding) -> bool:
    if (one.rule, one.headline, one.severity) != (other.rule, other.headline, other.severity):
        return False
    # These name the tokens at fault, and each probe can bring other ones.
    names_tokens = one.rule in (marker_split.name, added_token_inside_word.name, untrained_token.name)
    return not names_tokens or set(CODE_SPAN.findall(other.message)) <= set(CODE_SPAN.findall(one.message))


def _renumberings(lane: Lane, access: Access) -> Iterator[Observation]:
    """From the whole table of added tokens, which probes would cover only in part."""
    engine = load(lane, access)[0]
    if renumbered(engine):
        message = f"{_renumbering(engine)} The model looks up the wrong embeddings. Use the loader files."
        yield _renumbered("error", "added tokens get other ids than the config declares", message)
    elif engine.declared_ids and engine.loader == "files":
        other = other_reading(lane, access)
        how = "AutoTokenizer" if other else "PreTrainedTokenizerFast, which needs no repo code"
        if (other := other or generic_reading(lane, access)) and renumbered(other):
            message = f"Loaded with {how}, {_renumbering(other)} Declare the tokens that fill the gaps too."
            yield _renumbered("warning", "another loader renumbers the added tokens", message)


def _renumbering(engine: Engine) -> str:
    moved = renumbered(engine).items()
    changes = [f"{quote(engine.text(token))} the id {token} for the declared {declared}" for token, declared in moved]
    return f"{engine.library} gives {listing(changes)}."


def _renumbered(severity: Severity, headline: str, message: str) -> Observation:
    return Observation(Finding(severity, headline, message, rule=added_token_renumbered.name))
