"""Axolotl."""

from collections.abc import Iterator

from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.core.fix import Fix, Goal
from inspector.core.printable import count
from inspector.core.sequence import TokenSequence, reply_tokens
from inspector.recipes import parts
from inspector.recipes.axolotl import chats, config, pairs, texts
from inspector.recipes.axolotl.options import DEFAULT_SEQUENCE_LEN, TRAINER, AxolotlOptions
from inspector.recipes.common_fixes import option, without_automatic
from inspector.recipes.draft import Draft
from inspector.recipes.recipe import FileLoader, Prepared, Recipe, Row, RowDropped
from inspector.recipes.trainer_rows import row_of
from inspector.templates.lane_tokenizer import LaneTokenizer


def _build(example: Example, tokenizer: LaneTokenizer, options: AxolotlOptions) -> list[Draft]:
    row, limit = row_of(example), tokenizer.lane.max_length or DEFAULT_SEQUENCE_LEN
    stage, kind = _stage_and_type(row, options)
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
        raise RowDropped("under the shortest length", message, sequences=[sequence])
    if options.sample_packing and not sequence.trained_count:
        message = "No token of the row is trained, and with sample_packing Axolotl drops such a row."
        raise RowDropped("no label", message, sequences=[sequence])
    return [sequence]


def _prepare(example: Example, tokenizer: LaneTokenizer, options: AxolotlOptions) -> Prepared:
    return Prepared(tokenizer, [*_left_out(example.row, tokenizer, options)], resizes_embeddings=True)


def _left_out(row: Row, tokenizer: LaneTokenizer, options: AxolotlOptions) -> Iterator[str]:
    stage, kind = _stage_and_type(row, options)
    if options.sample_packing:
        yield "Packing is not modelled: this is the row before it is joined with others."
    if options.split_thinking:
        yield "split_thinking is not modelled: reasoning stays inside each message's content."
    if stage != "sft" or kind == "chat_template":
        yield from _named_template(tokenizer, options.chat_template)
    if stage == "dpo":
        yield "Axolotl's DPO is modelled for the types chat_template.default and .argilla_chat, with TRL 1.14.1."
    if (stage, kind) == ("sft", "chat_template"):
        for name, column in (("field_system", "system"), ("field_tools", "tools")):
            if getattr(options, name) != column:
                yield f"{name} has no effect: the type chat_template always reads the column `{column}`."


def _named_template(tokenizer: LaneTokenizer, name: str | None) -> Iterator[str]:
    if tokenizer.lane.template is not None or name in (None, "tokenizer_default"):
        return
    advice = "Set the lane's template to its file in axolotl/utils/chat_templates/templates."
    if tokenizer.shipped_template() is None:
        raise InspectorError(f"Axolotl's own template {name} is not modelled, and the tokenizer has none. {advice}")
    if not str(name).startswith("tokenizer_default"):
        yield f"Axolotl's own template {name} is not modelled, and the tokenizer's is used. {advice}"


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


def _fixes(goal: Goal, tokenizer: LaneTokenizer, sequence: TokenSequence | None) -> Iterator[Fix]:
    if goal is Goal.TRAINED_END_TOKEN and sequence:
        yield option("train each turn's end token", "train_on_eos: turn", train_on_eos=None, train_on_eot=None)
        closers = (reply_tokens(sequence, tokenizer.engine, reply).closer for reply in sequence.layout.replies)
        if texts := [*dict.fromkeys(tokenizer.engine.text(sequence.ids[at]) for at in closers if at is not None)]:
            code = "eot_tokens:" + "".join(f"\n  - {text!r}" for text in texts)
            yield option("name the token that ends a turn", code, eot_tokens=[*texts])
    if goal is Goal.NO_EXTRA_TOKEN:
        yield without_automatic("add_bos_token")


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
        _fixes,
        decided_by=_decided_by,
        named_columns=_named_columns,
        file_loader=FileLoader(),
        config=config.READER,
    )
]
