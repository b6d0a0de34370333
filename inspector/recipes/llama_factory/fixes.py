"""Changes of LLaMA-Factory's settings that might fix a finding."""

import json
from collections.abc import Iterator
from itertools import islice

from inspector.core.fix import Fix
from inspector.core.sequence import TokenSequence
from inspector.recipes.common_fixes import option
from inspector.recipes.llama_factory.matching import matching_formats
from inspector.templates.lane_tokenizer import LaneTokenizer

_FIXED_BY_FORMAT = {
    *("template-mismatch", "marker-split", "missing-eos", "missing-bos", "double-bos", "double-eos"),
    *("stop-token-mismatch", "id-out-of-range", "untrained-token", "lossy-encoding"),
}


def other_formats(tokenizer: LaneTokenizer) -> Iterator[Fix]:
    for name, system in islice(matching_formats(tokenizer, tokenizer.shipped_template()), 3):
        summary, code = f"use the template {name}", f"template: {name}"
        if system is not None:
            summary += " with the model's own default system prompt" if system else " with no default system prompt"
            code += f"\ndefault_system: {json.dumps(system, ensure_ascii=False)}"
        yield option(summary, code, template=name, default_system=system)


def fixes(rule: str, tokenizer: LaneTokenizer, sequence: TokenSequence | None) -> Iterator[Fix]:
    if rule == "id-out-of-range":
        yield option("let LLaMA-Factory resize the embeddings", "resize_vocab: true", resize_vocab=True)
    if rule in _FIXED_BY_FORMAT:
        yield from other_formats(tokenizer)
    if rule == "template-mismatch":
        yield option("keep the empty reasoning block out of the prompt", "enable_thinking: true", enable_thinking=None)
        yield option(
            "train only the last reply, which leaves history as served", "mask_history: true", mask_history=True
        )
    if rule == "missing-eos":
        yield option("use the template default, which ends each reply", "template: default", template="default")
