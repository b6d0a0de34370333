"""`DataCollatorForCompletionOnlyLM`, which TRL had until 0.19."""

from inspector.core.case import Overrides
from inspector.core.sequence import IGNORED, Masking
from inspector.recipes import parts
from inspector.recipes.draft import Draft
from inspector.recipes.recipe import Prepared
from inspector.templates.lane_tokenizer import LaneTokenizer


def pad_with_eos(tokenizer: LaneTokenizer) -> Prepared:
    if tokenizer.engine.pad_id is None and (eos := tokenizer.engine.special.get("eos_token")):
        assumed = "The collator needs a pad token and there is none, so the usual pad_token = eos_token is assumed."
        return Prepared(tokenizer.changed(Overrides(pad_token=eos)), [assumed])
    return Prepared(tokenizer)


def collate(tokenizer: LaneTokenizer, sequence: Draft, response: str, instruction: str | None) -> None:
    """It searches the row after the cut. What was cut off is labelled as it would be with no limit."""
    markers = tokenizer.encode(response).ids, None if instruction is None else tokenizer.encode(instruction).ids
    # It searches the labels, in which the pad id is masked already.
    ids = [IGNORED if token == tokenizer.engine.pad_id else token for token in sequence.ids]
    flags = _trained(ids, *markers)
    if sequence.cut:
        flags[: sequence.kept_length] = _trained(sequence.kept(ids), *markers)
    sequence.labels = [token if flag else IGNORED for token, flag in zip(sequence.ids, flags, strict=True)]
    sequence.masking = Masking("marker")
    for marker, run in zip((instruction, response), markers[::-1], strict=True):
        if run is not None and not parts.find_runs(ids, run):
            sequence.amend_masking(missing_marker=marker)
    turns = [reply.turn for reply in sequence.layout.replies]
    sequence.layout = sequence.layout.with_targets(turns[-1:] if instruction is None else turns)
    parts.mask_pad_id(tokenizer, sequence)


def _trained(ids: list[int], response: list[int], instruction: list[int] | None) -> list[bool]:
    answers = [at + len(response) for at in parts.find_runs(ids, response)]
    if instruction is None:
        questions, answers = [0], answers[-1:]
    else:
        questions = parts.find_runs(ids, instruction)
    if not (answers and questions):
        return [False] * len(ids)
    if questions[0] > answers[0]:
        questions.insert(0, 0)
    masked = [*zip([0, *questions[1:]], answers, strict=False)]
    if len(questions) > len(answers):
        masked.append((questions[-1], len(ids)))
    flags = [True] * len(ids)
    for start, end in masked:
        flags[start:end] = [False] * (end - start)
    return flags
