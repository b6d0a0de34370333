"""LLaMA-Factory. It writes chats in its own named formats, not with the model's Jinja template."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from inspector.core.batch import Remark
from inspector.core.case import validate
from inspector.core.example import Example
from inspector.core.fix import Fix
from inspector.core.printable import count, listing, quote
from inspector.recipes.common_fixes import option
from inspector.recipes.draft import Draft
from inspector.recipes.llama_factory import config
from inspector.recipes.llama_factory.convert import Converter
from inspector.recipes.llama_factory.entries import (
    DatasetEntry,
    assumed_entry,
    entry_for,
    named_columns,
    quota,
    with_data_entry,
    with_row_entry,
)
from inspector.recipes.llama_factory.fixes import ADVICE, column_advice, fixes
from inspector.recipes.llama_factory.ignored import without_effect
from inspector.recipes.llama_factory.matching import matching_formats
from inspector.recipes.llama_factory.options import DEFAULT_CUTOFF, PAIR_STAGES, TRAINER, LlamaFactoryOptions
from inspector.recipes.llama_factory.preparation import chosen_format, fixed_tokenizer, format_remarks
from inspector.recipes.llama_factory.stages import Stages, lowest_limit
from inspector.recipes.recipe import DatasetInfo, FileLoader, Prepared, Recipe, Row, RowDropped
from inspector.recipes.trainer_rows import crash, row_of
from inspector.templates.lane_tokenizer import LaneTokenizer

_NEWEST = "0.9.5"


def _prepare(version: str, example: Example, tokenizer: LaneTokenizer, options: LlamaFactoryOptions) -> Prepared:
    chat_format = chosen_format(tokenizer, options)
    remarks = [*_left_out(version, example.row, tokenizer, options), *format_remarks(tokenizer, chat_format, options)]
    fixed = fixed_tokenizer(tokenizer, chat_format)
    return Prepared(fixed, remarks, options.resize_vocab, saves_own_format=chat_format.replaces_template)


def _left_out(version: str, row: Row, tokenizer: LaneTokenizer, options: LlamaFactoryOptions) -> Iterator[Remark]:
    entry, stage = _entry_and_stage(row, tokenizer, options)
    if version != _NEWEST:
        yield f"Of {version}, only which rows it admits is modelled. The ids and labels are those of {_NEWEST}."
    if options.packing:
        yield "Packing is not modelled: this is the row before it is joined with others, cut one token earlier."
    if stage != "sft" and (options.train_on_prompt or options.mask_history):
        yield f"{TRAINER} does not start with train_on_prompt or mask_history in the stage {stage}. Turn it off."
    if (taken := quota(tokenizer.lane.options)) and taken.is_random:
        yield (
            f"{TRAINER} draws {count(taken.rows, 'row')} at random, and repeats some if the data has fewer. An audit "
            "takes the first ones, each once."
        )
    yield from without_effect(row, entry, options)
    if stage == "pt":
        yield "The stage pt packs rows unless packing is false. This is the row without packing."
    read = ("prompt", "query", "history") if entry.formatting == "alpaca" else ()
    if entry.is_assumed:
        if entry.columns.get("messages") == "messages":
            yield f"With no dataset_info, the formatting {entry.formatting} with OpenAI's role tags is assumed."
    elif absent := [name for key in (*read, "system", "tools") if (name := entry.columns.get(key)) and name not in row]:
        names = listing([*map(quote, absent)])
        yield f"A mapped column is absent ({names}). {TRAINER} raises KeyError unless another row has it."


def _entry_and_stage(row: Row, tokenizer: LaneTokenizer, options: LlamaFactoryOptions) -> tuple[DatasetEntry, str]:
    if options.stage is None and options.dataset_info is None:
        options = options.model_copy(update={"stage": _decided_by(row, {})["stage"]})
    entry = entry_for(row, options, tokenizer.access)
    stage = options.stage or ("dpo" if entry.ranking else "sft")
    if stage == "pt" and entry.is_assumed and "text" in row:
        entry = replace(entry, columns={"prompt": "text"})
    return entry, stage


def _build(version: str, example: Example, tokenizer: LaneTokenizer, options: LlamaFactoryOptions) -> list[Draft]:
    row = row_of(example)
    entry, stage = _entry_and_stage(row, tokenizer, options)
    stages = Stages(tokenizer, chosen_format(tokenizer, options), options)
    _check_entry(row, entry, stage)
    converter = Converter(example, entry, version != _NEWEST)
    if stage == "pt":
        return [stages.pretraining(converter.first_prompt())]
    dialogue = converter.dialogue()
    if (len(dialogue.answers) < 2) if entry.ranking else (len(dialogue.answers) != 1):
        message = f"The row has {count(len(dialogue.answers), 'answer')}, so {TRAINER} skips it in the stage {stage}."
        raise RowDropped("the wrong number of answers", message)
    if not entry.ranking:
        _check_kto_tag(row, entry, stage)
    return [stages.supervised(dialogue)] if stage == "sft" else stages.last_replies(dialogue)


def _column_advice(column: str, example: Example, tokenizer: LaneTokenizer) -> tuple[str, list[Fix]]:
    options = validate(LlamaFactoryOptions, tokenizer.lane.options, "option")
    return column_advice(column, _entry_and_stage(example.row, tokenizer, options)[0])


def _check_kto_tag(row: Row, entry: DatasetEntry, stage: str) -> None:
    """A tag makes the converter write two answers, one of them empty. Only the stage kto takes that."""
    column = entry.columns.get("kto_tag", "")
    is_tagged = isinstance(row.get(column), bool)
    if is_tagged and stage != "kto":
        message = f"The entry maps {quote(column)} to kto_tag, so {TRAINER} skips the row in the stage {stage}."
        change = option("use the stage kto", "stage: kto", stage="kto")
        raise RowDropped("a KTO tag outside the stage kto", message, fixes=[change])
    if stage == "kto" and not is_tagged:
        message = f"The stage kto needs true or false in the column mapped to kto_tag, so {TRAINER} skips the row."
        raise RowDropped(
            "no KTO tag", message, advice="Map a column of true and false to kto_tag in dataset_info.json."
        )


def _check_entry(row: Row, entry: DatasetEntry, stage: str) -> None:
    if entry.ranking != (stage in PAIR_STAGES):
        kind, other = ("pairs", "dpo") if entry.ranking else ("single answers", "sft")
        evidence = f"The data holds {kind} (`ranking` is {json.dumps(entry.ranking)}), and the stage is {stage}."
        change = option(f"use the stage {other}", f"stage: {other}", stage=other)
        raise crash(TRAINER, f"{kind} in the stage {stage}", evidence, [change])
    is_text = entry.formatting == "alpaca" and "text" in row and "response" not in entry.columns
    if entry.is_assumed and is_text and stage != "pt":
        change = option("use the stage pt", "stage: pt", stage="pt")
        raise crash(TRAINER, "plain text", f"The row is plain text, and the stage {stage} needs a reply.", [change])


def _usual_options(tokenizer: LaneTokenizer) -> dict[str, str]:
    best = next(matching_formats(tokenizer, tokenizer.template()), None)
    return {"template": best[0]} if best else {}


def _decided_by(first_row: Row, options: Row) -> Row:
    if options.get("dataset_info") is not None:
        return {}
    entry = assumed_entry(first_row, is_kto=True)
    is_labelled = isinstance(first_row.get(entry.columns.get("kto_tag", "")), bool) and "text" not in first_row
    return {"formatting": entry.formatting, "stage": "dpo" if entry.ranking else "kto" if is_labelled else "sft"}


RECIPES = [
    Recipe(
        "llama-factory",
        summary,
        LlamaFactoryOptions,
        partial(_build, version),
        version,
        TRAINER,
        DEFAULT_CUTOFF,
        "cutoff_len",
        partial(_prepare, version),
        fixes,
        ADVICE,
        column_advice=_column_advice,
        limit_line="cutoff_len: {}",
        decided_by=_decided_by,
        named_columns=named_columns,
        usual_options=_usual_options,
        lowest_limit=lowest_limit,
        quota=quota,
        when_empty=when_empty,
        dataset_info=DatasetInfo(with_data_entry, with_row_entry),
        file_loader=FileLoader(keeps_mixed_types=False, reads_every_split=True),
        config=config.READER,
        is_whole=version == _NEWEST,
    )
    for version, summary, when_empty in [
        (
            _NEWEST,
            "LLaMA-Factory: its own chat formats, with each slot encoded alone",
            "LLaMA-Factory then stops with an error that it finds no valid samples, and names no row.",
        ),
        (
            "0.7.1",
            "LLaMA-Factory 0.7.1: only which rows it admits",
            "LLaMA-Factory 0.7.1 then stops with a bare `StopIteration`.",
        ),
    ]
]
