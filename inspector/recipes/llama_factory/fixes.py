"""Changes of LLaMA-Factory's settings that might fix a finding."""

import json
from collections.abc import Iterator
from itertools import islice

from inspector.core.fix import Fix, Goal
from inspector.core.sequence import TokenSequence
from inspector.recipes.common_fixes import option
from inspector.recipes.llama_factory.matching import matching_formats
from inspector.templates.lane_tokenizer import LaneTokenizer

_REACHED_BY_FORMAT = {
    *(Goal.SERVED_FORMAT, Goal.END_TOKEN, Goal.START_TOKEN, Goal.NO_EXTRA_TOKEN),
    *(Goal.EMBEDDING_ROWS, Goal.TRAINED_EMBEDDINGS, Goal.ALL_TEXT),
}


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
