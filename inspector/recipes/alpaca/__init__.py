"""Stanford Alpaca's `train.py`."""

from inspector.core.case import AddedToken, Overrides, Settings
from inspector.core.example import Example, Piece, Pieces
from inspector.core.fields import kind_of
from inspector.core.fix import Goal
from inspector.core.printable import quote
from inspector.core.sequence import Masking
from inspector.recipes import parts
from inspector.recipes.advice import IN_A_SCRIPT
from inspector.recipes.common_fixes import as_instruction
from inspector.recipes.draft import Draft
from inspector.recipes.recipe import Prepared, Recipe
from inspector.recipes.trainer_rows import crash, its_keys, row_of
from inspector.templates.lane_tokenizer import LaneTokenizer

_MAX_LENGTH = 512
_STAND_INS = {"pad_token": "[PAD]", "eos_token": "</s>", "bos_token": "<s>", "unk_token": "<unk>"}
_SEAM = "Begin each `output` with a space or a line break, so that it does not merge with the colon of `### Response:`."
_ADVICE = {
    **dict.fromkeys((Goal.CLEAN_SEAM, Goal.EXACT_MASK), _SEAM),
    Goal.NO_EXTRA_TOKEN: "Take any end token out of `output`, and load the tokenizer with add_eos_token=False: the "
    "script appends one itself.",
    Goal.START_TOKEN: "Load the tokenizer with add_bos_token=True.",
    Goal.PADDING_BY_POSITION: "Leave the tokenizer's pad_token unset, so that the script adds `[PAD]`.",
    Goal.SERVED_FORMAT: "Serve the model with the Alpaca prompt, or write the model's own format into PROMPT_DICT.",
    Goal.HIGHER_LIMIT: "Raise --model_max_length (512 by default).",
    Goal.TRAINED_EMBEDDINGS: IN_A_SCRIPT[Goal.TRAINED_EMBEDDINGS],
    Goal.KEPT_ROW: "Give every row `instruction` and `output`, and `input` if it has one.",
}


class AlpacaOptions(Settings):
    pass


def alpaca_prompt(instruction: Piece, context: Piece | None, after: str = "") -> list[Piece]:
    paired = ", paired with an input that provides further context" * (context is not None)
    task = f"Below is an instruction that describes a task{paired}."
    opening = f"{task} Write a response that appropriately completes the request.\n\n### Instruction:\n"
    given = [Piece("\n\n### Input:\n", "template"), context] if context else []
    return [Piece(opening, "template"), instruction, *given, Piece(f"\n\n### Response:{after}", "template")]


def _build(example: Example, tokenizer: LaneTokenizer, options: AlpacaOptions) -> list[Draft]:
    row = row_of(example)
    for column in ("instruction", "output"):
        if column not in row:
            evidence = f"`{column}` is missing. {its_keys(row)}"
            raise crash("Alpaca's script", f"no `{column}`", evidence, as_instruction(example))

    def printed(column: str, role: str) -> Piece:
        if isinstance(row[column], str):
            return Piece(row[column], role, (column,))
        return Piece(str(row[column]), role)

    context = None if row.get("input", "") == "" else printed("input", "prompt")
    source, answer = alpaca_prompt(printed("instruction", "prompt"), context), printed("output", "answer")
    prompt = "".join(piece.text for piece in source)
    sequence = parts.start(
        tokenizer, Pieces("main", (*source, answer, Piece(tokenizer.engine.special["eos_token"], "template")))
    )
    parts.encode_whole(tokenizer, sequence, automatic=True)
    limit, pad = tokenizer.lane.max_length or _MAX_LENGTH, tokenizer.engine.pad_id
    parts.cut_inside_wrapping(tokenizer, sequence, limit)
    counted = parts.encoded_ids(tokenizer, prompt, automatic=True)
    parts.train(sequence, [range(sum(token != pad for token in counted), len(sequence))])
    if len(counted) > limit:
        # The prompt is counted after its own cut, so that pad ids in it leave the row's last ids unmasked.
        kept = sequence.kept([*range(len(sequence))])
        suffix = tokenizer.engine.wrapping.suffix
        masked = sum(token != pad for token in (*counted[: limit - len(suffix)], *suffix))
        parts.mask(sequence, kept[:masked])
        parts.train(sequence, [range(at, at + 1) for at in kept[masked:]])
    sequence.masking = Masking("lengths")
    return [sequence]


def _prepare(example: Example, tokenizer: LaneTokenizer, options: AlpacaOptions) -> Prepared:
    """The script adds missing tokens and resizes the model. That changes this row's ids only if the row holds one."""
    values = {column: example.row[column] for column in ("input", "instruction", "output") if column in example.row}
    remarks = [
        f"`{column}` is {kind_of(value)}, and the script prints it as {quote(str(value))}."
        for column, value in values.items()
        if not isinstance(value, str)
    ]
    missing = {name: token for name, token in _STAND_INS.items() if name not in tokenizer.engine.special}
    if "eos_token" in missing or any(token in str(value) for token in missing.values() for value in values.values()):
        added = [AddedToken(content=token, special=True, normalized=False) for token in missing.values()]
        missing.pop("unk_token", None)
        tokenizer = tokenizer.changed(Overrides.model_validate({"added_tokens": added, **missing}))
    return Prepared(tokenizer, remarks, resizes_embeddings=True)


RECIPES = [
    Recipe(
        "alpaca",
        "Stanford Alpaca: a fixed prompt; masks as many ids as the prompt has alone",
        AlpacaOptions,
        _build,
        "761dc5b",
        "Stanford Alpaca",
        _MAX_LENGTH,
        "model_max_length",
        _prepare,
        advice=_ADVICE,
        limit_line="--model_max_length {}",
    )
]
