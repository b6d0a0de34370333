"""CoLLiE's datasets. Both versions count the answer's ids apart from the row; only the newer one encodes it apart."""

from collections.abc import Iterator
from functools import partial

from inspector.core.case import Settings
from inspector.core.example import Example, Pieces
from inspector.core.fix import Fix, Goal
from inspector.core.sequence import Masking, TokenSequence
from inspector.recipes import parts
from inspector.recipes.advice import IN_A_SCRIPT
from inspector.recipes.draft import Draft
from inspector.recipes.recipe import Prepared, Recipe, RowDropped
from inspector.templates.lane_tokenizer import LaneTokenizer

_ADVICE = {
    **IN_A_SCRIPT,
    Goal.EXACT_MASK: "Move any space at the end of `input` to the start of `output`, and drop rows with an empty "
    "`output`.",
    Goal.NO_EXTRA_TOKEN: "Pass add_special_tokens=False to the dataset if the text has its start and end tokens "
    "already.",
    Goal.START_TOKEN: "Leave the dataset's add_special_tokens on.",
    Goal.END_TOKEN: "End each `output` with `tokenizer.eos_token`. CoLLiE appends none.",
    Goal.SERVED_FORMAT: "Write `input` and `output` in the format that you will serve with. CoLLiE applies no "
    "template.",
    Goal.HIGHER_LIMIT: "Raise the dataset's max_length, or leave it at -1 for no limit.",
    Goal.KEPT_ROW: "Give every row `text`, or `input` and `output` as text. Render a chat yourself first.",
}


class CollieOptions(Settings):
    add_special_tokens: bool = True


def _prepare(example: Example, tokenizer: LaneTokenizer, options: CollieOptions) -> Prepared:
    joined = "CoLLiE does not read `instruction`. This is the row once you have joined it into `input`."
    return Prepared(tokenizer, [joined] * bool(example.row.get("instruction")))


def _build(example: Example, tokenizer: LaneTokenizer, options: CollieOptions, *, encodes_apart: bool) -> list[Draft]:
    sequences = []
    for variant in parts.well_formed(example):
        if not isinstance(variant, Pieces) or example.shape == "preference" or variant.text_of("pair"):
            message = "CoLLiE reads `text`, or `input` and `output`, and would raise on this row."
            raise RowDropped("a shape that CoLLiE does not read", message, stops_trainer=True)
        sequence = parts.start(tokenizer, variant)
        automatic = options.add_special_tokens
        answer = variant.text_of("answer")
        if encodes_apart and example.shape != "text":
            seam = len(sequence.text) - len(answer)
            parts.encode_part(tokenizer, sequence, 0, seam, prefix=automatic)
            parts.encode_part(tokenizer, sequence, seam, len(sequence.text), suffix=automatic)
        else:
            parts.encode_whole(tokenizer, sequence, automatic=automatic)
        counted = (
            0
            if example.shape == "text"
            else len(tokenizer.encode(answer).ids) + len(tokenizer.engine.wrapping.suffix) * automatic
        )
        # It masks labels[:-n], which is nothing when n is 0.
        parts.train(sequence, [range(max(len(sequence) - counted, 0) if counted else 0, len(sequence))])
        sequence.masking = Masking("parts" if encodes_apart else "lengths", trains_all=example.shape == "text")
        parts.cut(sequence, tokenizer.lane.max_length)
        sequences.append(sequence)
    return sequences


def _fixes(goal: Goal, tokenizer: LaneTokenizer, sequence: TokenSequence | None) -> Iterator[Fix]:
    if goal is Goal.END_TOKEN:
        code = "AutoTokenizer.from_pretrained(model, add_eos_token=True)"
        yield Fix("let the tokenizer add the end token", code, {"overrides": {"add_eos_token": True}})
    if goal in (Goal.CLEAN_SEAM, Goal.EXACT_MASK):
        code = "pip install git+https://github.com/OpenMOSS/CoLLiE@3826b3e"
        yield Fix("update CoLLiE, which now encodes the parts separately", code, {"recipe": "collie"})


RECIPES = [
    Recipe(
        "collie",
        summary,
        CollieOptions,
        partial(_build, encodes_apart=apart),
        version,
        "CoLLiE",
        prepare=_prepare,
        fixes=_fixes,
        advice=_ADVICE,
        limit_line="CollieDatasetForTraining(rows, tokenizer, max_length={})",
    )
    for version, apart, summary in [
        ("3826b3e", True, "CoLLiE: encodes input and output apart"),
        ("1.0.7", False, "CoLLiE 1.0.7: encodes them joined, but counts the output's ids apart"),
    ]
]
