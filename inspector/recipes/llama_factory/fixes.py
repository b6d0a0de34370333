"""Changes of LLaMA-Factory's settings that might fix a finding."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from inspector.core.fix import Fix, Goal
from inspector.core.sequence import TokenSequence
from inspector.recipes.common_fixes import option
from inspector.recipes.llama_factory.entries import DatasetEntry
from inspector.recipes.llama_factory.matching import matching_formats
from inspector.templates.lane_tokenizer import LaneTokenizer

_REACHED_BY_FORMAT = {
    *(Goal.SERVED_FORMAT, Goal.END_TOKEN, Goal.START_TOKEN, Goal.NO_EXTRA_TOKEN),
    *(Goal.EMBEDDING_ROWS, Goal.TRAINED_EMBEDDINGS, Goal.ALL_TEXT),
}
_TEMPLATE = "Set `template` to the format of the model's own family."
_HIGHER = "Raise cutoff_len (2,048 by default), which the prompts and the replies share."
ADVICE = {
    **dict.fromkeys((Goal.START_TOKEN, Goal.END_TOKEN, Goal.TRAINED_END_TOKEN, Goal.CLEAN_SEAM), _TEMPLATE),
    **dict.fromkeys((Goal.HIGHER_LIMIT, Goal.WHOLE_PROMPT), _HIGHER),
    Goal.EXACT_MASK: "Leave train_on_prompt off, and map each role with `tags` in dataset_info.json.",
    Goal.ONE_ENCODING: "LLaMA-Factory encodes each part of its `template` alone. Serve with its own chat or API "
    "command, which does the same, or choose a `template` whose parts meet at special tokens.",
    Goal.NO_EXTRA_TOKEN: "Take start and end tokens out of the rows: the `template` writes them.",
    Goal.SERVED_FORMAT: "Match `template`, default_system and enable_thinking to what the server writes. Or serve with "
    "LLaMA-Factory's own chat or API command, and the same `template`.",
    Goal.RENDERING: _TEMPLATE,
    Goal.HISTORY_AS_GENERATED: "Set `mask_history: true`, and give each reply a row of its own.",
    Goal.WHOLE_DOCUMENTS: "Train chats in `stage: sft`, whose packing keeps rows whole, or set `packing: false`.",
    Goal.SEPARATE_DOCUMENTS: "Set `neat_packing: true`, or `packing: false`.",
    Goal.EMBEDDING_ROWS: "Set `resize_vocab: true`.",
    Goal.TRAINED_EMBEDDINGS: "Set `additional_target: embed_tokens,lm_head`, or start from the instruction-tuned "
    "model. For a base model, `template: default` needs no new token.",
    Goal.KEPT_ROW: "Describe the data in its entry of dataset_info.json: `formatting`, every key of `columns` and "
    "`tags` that it uses, and `ranking` for pairs. Turns must alternate, from a user's to a reply.",
}


def column_advice(column: str, entry: DatasetEntry) -> tuple[str, list[Fix]]:
    key = {"input": "query", "context": "query", "system_prompt": "system"}.get(column.lower(), column.lower())
    if entry.columns.get(key) == column and key == "system":
        return "A system message in the conversation takes the column's place. Keep only one of the two.", []
    if entry.formatting != "alpaca" and key in ("history", "query"):
        return f"Only the formatting alpaca reads `{column}`. Put its text into the conversation.", []
    mapped = replace(entry, columns={**entry.columns, key: column}).to_dict()
    code = f'"columns": {json.dumps(mapped["columns"], ensure_ascii=False)}'
    fix = option(f"map `{column}` in dataset_info.json", code, dataset_info=mapped, dataset=None)
    return f'Add `"{key}": "{column}"` to the `columns` of the entry in dataset_info.json.', [fix]


def other_formats(tokenizer: LaneTokenizer) -> Iterator[Fix]:
    for name, system in islice(matching_formats(tokenizer, tokenizer.shipped_template()), 3):
        summary, code = f"use the template {name}", f"template: {name}"
        if system is not None:
            summary += " with the model's own default system prompt" if system else " with no default system prompt"
            code += f"\ndefault_system: {json.dumps(system, ensure_ascii=False)}"
        yield option(summary, code, template=name, default_system=system)


def fixes(goal: Goal, tokenizer: LaneTokenizer, sequence: TokenSequence | None) -> Iterator[Fix]:
    if goal is Goal.EMBEDDING_ROWS:
        yield option("let LLaMA-Factory resize the embeddings", "resize_vocab: true", resize_vocab=True)
    if goal in _REACHED_BY_FORMAT:
        yield from other_formats(tokenizer)
    if goal is Goal.SERVED_FORMAT:
        yield option("keep the empty reasoning block out of the prompt", "enable_thinking: true", enable_thinking=None)
        yield option(
            "train only the last reply, which leaves history as served", "mask_history: true", mask_history=True
        )
    if goal is Goal.END_TOKEN:
        yield option("use the template default, which ends each reply", "template: default", template="default")
