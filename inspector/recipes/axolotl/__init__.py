"""Axolotl."""

from functools import partial

from inspector.core.batch import Remark
from inspector.core.case import Lane, validate
from inspector.core.example import Example
from inspector.core.fix import Goal
from inspector.core.printable import count
from inspector.core.rendering import RenderError
from inspector.recipes import parts
from inspector.recipes.axolotl import chats, config, ignored, pairs, texts
from inspector.recipes.axolotl.fixes import ADVICE, fixes
from inspector.recipes.axolotl.options import DEFAULT_SEQUENCE_LEN, TRAINER, AxolotlOptions
from inspector.recipes.axolotl.templates import in_lane, with_named_template
from inspector.recipes.draft import Draft
from inspector.recipes.recipe import FileLoader, Limit, Prepared, Recipe, Row, RowDropped
from inspector.recipes.trainer_rows import row_of
from inspector.recipes.trl.online import grpo
from inspector.recipes.trl.options import TrlOptions
from inspector.recipes.trl.rows import TrlRun
from inspector.templates.lane_tokenizer import LaneTokenizer

_LIMIT_LINE = "sequence_len: {}"


def _build(example: Example, tokenizer: LaneTokenizer, options: AxolotlOptions) -> list[Draft]:
    row, limit = row_of(example), tokenizer.lane.max_length or DEFAULT_SEQUENCE_LEN
    stage, kind = _stage_and_type(row, options)
    if stage == "grpo":
        return [_prompt(example, tokenizer)]
    if stage != "sft":
        return (
            pairs.dpo(example, tokenizer, options, limit) if stage == "dpo" else pairs.reward(example, tokenizer, limit)
        )
    match kind:
        case "alpaca":
            sequence = texts.alpaca(example, tokenizer, options, limit)
        case "input_output":
            sequence = texts.input_output(example, tokenizer, options)
        case _:
            sequence, turns = chats.encoded_chat(example, tokenizer, options)
            if len(sequence) <= limit or options.excess_length_strategy == "truncate":
                chats.label(tokenizer, sequence, turns, options)
    if sequence.kept_length > limit:
        if options.excess_length_strategy != "truncate":
            raise pairs.too_long([sequence], len(sequence), limit, stops=options.excess_length_strategy != "drop")
        parts.cut(sequence, limit)
    if len(sequence) < options.min_sample_len:
        message = f"The row has {count(len(sequence), 'token')}, and Axolotl drops rows under {options.min_sample_len}."
        raise RowDropped("under the shortest length", message, sequences=[sequence], advice="Lower min_sample_len.")
    if options.sample_packing and not sequence.trained_count:
        message = "No token of the row is trained, and with sample_packing Axolotl drops such a row."
        raise RowDropped("no label", message, sequences=[sequence], advice=ADVICE[Goal.EXACT_MASK])
    return [sequence]


def _prompt(example: Example, tokenizer: LaneTokenizer) -> Draft:
    """With no `type`, the rows go as they are to the TRL release that Axolotl pins."""
    unlimited = in_lane(tokenizer, tokenizer.lane.model_copy(update={"max_length": None}))
    return grpo(TrlRun(example, unlimited, TrlOptions.model_validate({"stage": "grpo"}), (1, 14, 1)))


def _prepare(example: Example, tokenizer: LaneTokenizer, options: AxolotlOptions) -> Prepared:
    stage, kind = _stage_and_type(example.row, options)
    remarks: list[Remark] = [
        *ignored.other_class(tokenizer, options),
        *ignored.misplaced(tokenizer.lane, options, partial(_outcome, example, tokenizer)),
    ]
    if stage != "sft" or kind == "chat_template":
        tokenizer, unread = with_named_template(tokenizer, options.chat_template)
        remarks += unread
    if (stage, kind) == ("sft", "chat_template"):
        remarks += ignored.in_chats(example, options)
    if stage == "dpo":
        remarks += ignored.in_dpo(example, options)
        remarks.append(
            "Axolotl's DPO is modelled for the types chat_template.default and .argilla_chat, with TRL 1.14.1."
        )
    if options.sample_packing:
        remarks.append("Packing is not modelled: this is the row before it is joined with others.")
    limit = Limit(None, "sequence_len", _LIMIT_LINE) if stage == "grpo" else None
    return Prepared(tokenizer, remarks, resizes_embeddings=True, limit=limit)


def _outcome(example: Example, tokenizer: LaneTokenizer, lane: Lane) -> ignored.Outcome:
    options = validate(AxolotlOptions, lane.options, "option")
    tokenizer = in_lane(tokenizer, lane)
    try:
        drafts = _build(example, with_named_template(tokenizer, options.chat_template)[0], options)
    except (RowDropped, RenderError):
        return None
    return [(draft.kept(draft.ids), draft.kept(draft.labels or [])) for draft in drafts]


def _stage_and_type(row: Row, options: AxolotlOptions) -> tuple[str, str]:
    return options.stage or _usual_stage(row, options.field_chosen), options.type or _usual_type(row)


def _named_columns(options: Row) -> dict[str, str]:
    names = ("messages", "chosen", "rejected")
    return {str(own): name for name in names if (own := options.get(f"field_{name}"))}


def _usual_stage(row: Row, chosen: object) -> str:
    return "sft" if row.get(str(chosen)) is None else "dpo"


def _usual_type(row: Row) -> str:
    if row.get("segments") is not None:
        return "input_output"
    return "chat_template" if row.get("instruction") is None or row.get("messages") else "alpaca"


def _decided_by(first_row: Row, options: Row) -> Row:
    return {"stage": _usual_stage(first_row, options.get("field_chosen", "chosen")), "type": _usual_type(first_row)}


RECIPES = [
    Recipe(
        "axolotl",
        "Axolotl: finds each turn by replacing its content, and drops long rows",
        AxolotlOptions,
        _build,
        "0.21.0",
        TRAINER,
        DEFAULT_SEQUENCE_LEN,
        "sequence_len",
        _prepare,
        fixes,
        ADVICE,
        column_advice=ignored.column_advice,
        limit_line=_LIMIT_LINE,
        decided_by=_decided_by,
        named_columns=_named_columns,
        file_loader=FileLoader(),
        config=config.READER,
    )
]
