"""Axolotl."""

from collections.abc import Iterator

from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.core.fix import Fix
from inspector.core.printable import count
from inspector.core.sequence import TokenSequence, reply_tokens
from inspector.recipes import parts
from inspector.recipes.axolotl import chats, pairs, texts
from inspector.recipes.axolotl.options import DEFAULT_SEQUENCE_LEN, AxolotlOptions
from inspector.recipes.common_fixes import option, without_automatic
from inspector.recipes.recipe import Recipe, RowDropped
from inspector.recipes.trainer_rows import Row, row_of
from inspector.templates.lane_tokenizer import LaneTokenizer


def _build(example: Example, tokenizer: LaneTokenizer, options: AxolotlOptions) -> list[TokenSequence]:
    row, limit = row_of(example), tokenizer.lane.max_length or DEFAULT_SEQUENCE_LEN
    _note_what_is_left_out(tokenizer, options)
    tokenizer.resizes_embeddings = True
    stage = options.stage or _usual_stage(row, options.field_chosen)
    kind = options.type or _usual_type(row)
    if stage != "sft" or kind == "chat_template":
        _check_named_template(tokenizer, options.chat_template)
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
            fate = "drops it" if options.excess_length_strategy == "drop" else "would stop with an error"
            raise pairs.too_long([sequence], len(sequence), limit, fate)
        parts.cut(sequence, limit)
    if len(sequence) < options.min_sample_len:
        message = f"The row has {count(len(sequence), 'token')}, and Axolotl drops rows under {options.min_sample_len}."
        raise RowDropped("under the shortest length", message, sequences=[sequence])
    if options.sample_packing and not sequence.trained_count:
        message = "No token of the row is trained, and with sample_packing Axolotl drops such a row."
        raise RowDropped("no label", message, sequences=[sequence])
    return [sequence]


def _note_what_is_left_out(tokenizer: LaneTokenizer, options: AxolotlOptions) -> None:
    if options.sample_packing:
        tokenizer.note("Packing is not modelled: this is the row before it is joined with others.")
    if options.split_thinking:
        tokenizer.note("split_thinking is not modelled: reasoning stays inside each message's content.")


def _check_named_template(tokenizer: LaneTokenizer, name: str | None) -> None:
    if tokenizer.lane.template is not None or name in (None, "tokenizer_default"):
        return
    advice = "Set the lane's template to its file in axolotl/utils/chat_templates/templates."
    if tokenizer.shipped_template() is None:
        raise InspectorError(f"Axolotl's own template {name} is not modelled, and the tokenizer has none. {advice}")
    if not str(name).startswith("tokenizer_default"):
        tokenizer.note(f"Axolotl's own template {name} is not modelled, and the tokenizer's is used. {advice}")


def _usual_stage(row: Row, chosen: object) -> str:
    return "sft" if row.get(str(chosen)) is None else "dpo"


def _usual_type(row: Row) -> str:
    if row.get("segments") is not None:
        return "input_output"
    return "chat_template" if row.get("instruction") is None or row.get("messages") else "alpaca"


def _decided_by(first_row: Row, options: Row) -> Row:
    return {"stage": _usual_stage(first_row, options.get("field_chosen", "chosen")), "type": _usual_type(first_row)}


def _fixes(rule: str, tokenizer: LaneTokenizer, sequence: TokenSequence | None) -> Iterator[Fix]:
    if rule == "eos-masked" and sequence:
        yield option("train each turn's end token", "train_on_eos: turn", train_on_eos=None, train_on_eot=None)
        closers = (reply_tokens(sequence, tokenizer.engine, reply).closer for reply in sequence.layout.replies)
        if texts := [*dict.fromkeys(tokenizer.engine.text(sequence.ids[at]) for at in closers if at is not None)]:
            code = "eot_tokens:" + "".join(f"\n  - {text!r}" for text in texts)
            yield option("name the token that ends a turn", code, eot_tokens=[*texts])
    if rule == "double-bos":
        yield without_automatic("add_bos_token")


RECIPES = [
    Recipe(
        "axolotl",
        "Axolotl: finds each turn by replacing its content, and drops long rows",
        AxolotlOptions,
        _build,
        "0.21.0",
        DEFAULT_SEQUENCE_LEN,
        "sequence_len",
        _fixes,
        _decided_by,
    )
]
