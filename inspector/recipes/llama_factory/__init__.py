"""LLaMA-Factory. It writes chats in its own named formats, not with the model's Jinja template."""

import json
from dataclasses import replace
from functools import partial

from inspector.core.example import Example
from inspector.core.printable import count, listing, quote
from inspector.core.sequence import TokenSequence
from inspector.recipes.common_fixes import option
from inspector.recipes.llama_factory.convert import Converter
from inspector.recipes.llama_factory.entries import Entry, assumed_entry, entry_for
from inspector.recipes.llama_factory.fixes import fixes
from inspector.recipes.llama_factory.options import DEFAULT_CUTOFF, PAIR_STAGES, TRAINER, LlamaFactoryOptions
from inspector.recipes.llama_factory.preparation import chosen_format, fix_tokenizer
from inspector.recipes.llama_factory.stages import Stages
from inspector.recipes.recipe import Recipe, RowDropped
from inspector.recipes.trainer_rows import Row, crash, row_of
from inspector.templates.lane_tokenizer import LaneTokenizer

_NEWEST = "0.9.5"


def _build(
    version: str, example: Example, tokenizer: LaneTokenizer, options: LlamaFactoryOptions
) -> list[TokenSequence]:
    row, is_old = row_of(example), version != _NEWEST
    if is_old:
        tokenizer.note(
            f"Of {version}, only which rows it admits is modelled. The ids and labels are those of {_NEWEST}."
        )
    if options.packing:
        tokenizer.note(
            "Packing is not modelled: this is the row before it is joined with others, cut one token earlier."
        )
    tokenizer.resizes_embeddings = options.resize_vocab
    chat_format = chosen_format(tokenizer, options)
    fix_tokenizer(tokenizer, chat_format)
    entry = entry_for(row, options, tokenizer.access)
    stage = options.stage or ("dpo" if entry.ranking else "sft")
    if stage != "sft" and (options.train_on_prompt or options.mask_history):
        tokenizer.note(
            f"{TRAINER} does not start with train_on_prompt or mask_history in the stage {stage}. Converted it off."
        )
    stages = Stages(tokenizer, chat_format, options)
    if stage == "pt" and entry.is_assumed and "text" in row:
        entry = replace(entry, columns={"prompt": "text"})
    _check_entry(tokenizer, row, entry, stage)
    converter = Converter(example, entry, is_old)
    if stage == "pt":
        return [stages.pretraining(converter.first_prompt())]
    dialogue = converter.dialogue()
    if row.get(column := entry.columns.get("system", "")) and all(p.field != (column,) for p in dialogue.system):
        tokenizer.note(
            f"The conversation opens with a system message, so {TRAINER} ignores the column {quote(column)}."
        )
    if (len(dialogue.answers) < 2) if entry.ranking else (len(dialogue.answers) != 1):
        message = f"The row has {count(len(dialogue.answers), 'answer')}, so {TRAINER} skips it in the stage {stage}."
        raise RowDropped("the wrong number of answers", message)
    if not entry.ranking:
        _check_kto_tag(row, entry, stage)
    return [stages.supervised(dialogue)] if stage == "sft" else stages.last_replies(dialogue)


def _check_kto_tag(row: Row, entry: Entry, stage: str) -> None:
    """A tag makes the converter write two answers, one of them empty. Only the stage kto takes that."""
    column = entry.columns.get("kto_tag", "")
    is_tagged = isinstance(row.get(column), bool)
    if is_tagged and stage != "kto":
        message = f"The entry maps {quote(column)} to kto_tag, so {TRAINER} skips the row in the stage {stage}."
        change = option("use the stage kto", "stage: kto", stage="kto")
        raise RowDropped("a KTO tag outside the stage kto", message, fixes=[change])
    if stage == "kto" and not is_tagged:
        message = f"The stage kto needs true or false in the column mapped to kto_tag, so {TRAINER} skips the row."
        raise RowDropped("no KTO tag", message)


def _check_entry(tokenizer: LaneTokenizer, row: Row, entry: Entry, stage: str) -> None:
    if entry.ranking != (stage in PAIR_STAGES):
        kind, other = ("pairs", "dpo") if entry.ranking else ("single answers", "sft")
        evidence = f"The data holds {kind} (`ranking` is {json.dumps(entry.ranking)}), and the stage is {stage}."
        change = option(f"use the stage {other}", f"stage: {other}", stage=other)
        raise crash(TRAINER, f"{kind} in the stage {stage}", evidence, [change])
    if entry.is_assumed:
        if entry.formatting == "alpaca" and stage != "pt" and "text" in row and "response" not in entry.columns:
            change = option("use the stage pt", "stage: pt", stage="pt")
            raise crash(TRAINER, "plain text", f"The row is plain text, and the stage {stage} needs a reply.", [change])
        if entry.columns.get("messages") == "messages":
            tokenizer.note(
                f"With no dataset_info, the formatting {entry.formatting} with OpenAI's role tags is assumed."
            )
        return
    read = ("prompt", "query", "history") if entry.formatting == "alpaca" else ()
    if absent := [name for key in (*read, "system", "tools") if (name := entry.columns.get(key)) and name not in row]:
        names = listing([*map(quote, absent)])
        tokenizer.note(f"A mapped column is absent ({names}). {TRAINER} raises KeyError unless another row has it.")


def _decided_by(first_row: Row, options: Row) -> Row:
    if options.get("dataset_info") is not None:
        return {}
    entry = assumed_entry(first_row)
    return {"formatting": entry.formatting, "stage": "dpo" if entry.ranking else "sft"}


RECIPES = [
    Recipe(
        "llama-factory",
        summary,
        LlamaFactoryOptions,
        partial(_build, version),
        version,
        DEFAULT_CUTOFF,
        "cutoff_len",
        fixes,
        _decided_by,
    )
    for version, summary in [
        (_NEWEST, "LLaMA-Factory: its own chat formats, with each slot encoded alone"),
        ("0.7.1", "LLaMA-Factory 0.7.1: only which rows it admits"),
    ]
]
