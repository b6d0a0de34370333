"""Which lines of the user's code a measured finding points at, and what to write there."""

from typing import NamedTuple

from inspector.core.batch import Batch
from inspector.core.finding import Finding
from inspector.core.fix import Fix
from inspector.core.provenance import CodeLine
from inspector.core.sequence import EncodedPart
from inspector.rules import RULES
from inspector.rules.needs import GIVEN_LABELS, GRADIENT


class Pointer(NamedTuple):
    file: str
    line: int
    code: str
    what: str
    """What that line does, such as "encodes the text"."""


def pointers(batch: Batch | None, finding: Finding) -> list[Pointer]:
    found: dict[CodeLine | None, str] = {finding.where: ""}
    if batch is None or finding.where:
        return [Pointer(*line, what) for line, what in found.items() if line]
    needs = RULES[finding.rule].needs
    for part in _parts(batch, finding) if GRADIENT not in needs else ():
        found.setdefault(part.source.where, "encodes the text" if part.source.is_own_call else "has the text encoded")
        for prompt in part.source.prompts:
            found.setdefault(prompt.where, "encodes the prompt")
    is_trained = batch.task == "score" or any(sequence.trains for sequence in batch.sequences)
    if not any(found) or GIVEN_LABELS in needs:
        found.setdefault(batch.facts.step_line, "takes the training step" if is_trained else "calls the model")
    return [Pointer(*line, what) for line, what in found.items() if line]


def suggested_code(batch: Batch | None, finding: Finding) -> str | None:
    """Only where the script encodes by itself. Inside a trainer, the advice names the setting."""
    if batch is None or finding.severity == "note" or not any(it.source.is_own_call for it in _parts(batch, finding)):
        return None
    return next((fix.code for fix in finding.fixes() if isinstance(fix, Fix)), None)


def _parts(batch: Batch, finding: Finding) -> list[EncodedPart]:
    """Those that hold the finding's tokens, or else all of its sequence."""
    parts = next((it.parts for it in batch.sequences if it.name == finding.sequence), ())
    tokens = finding.tokens or range(0)
    return [it for it in parts if it.tokens.start < tokens.stop and tokens.start < it.tokens.stop] or [*parts]
