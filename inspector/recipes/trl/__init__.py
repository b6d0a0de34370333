"""TRL's SFT, DPO and reward trainers."""

from collections.abc import Iterator
from functools import partial

from inspector.core.case import Overrides
from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.core.fix import Fix
from inspector.core.printable import quote
from inspector.core.sequence import TokenSequence
from inspector.recipes.common_fixes import option, without_automatic
from inspector.recipes.recipe import Recipe
from inspector.recipes.trainer_rows import Row, row_of
from inspector.recipes.trl import pairs, supervised
from inspector.recipes.trl.old_collator import pad_with_eos
from inspector.recipes.trl.options import OldTrlOptions, TrlOptions
from inspector.recipes.trl.rows import DEFAULT_MAX_LENGTH, Run, is_conversational
from inspector.templates.lane_tokenizer import LaneTokenizer

_SFT_ONLY = ("completion_only_loss", "assistant_only_loss", "packing", "response_template")


def _build(version: str, example: Example, tokenizer: LaneTokenizer, options: TrlOptions) -> list[TokenSequence]:
    row = row_of(example)
    stage = options.stage or _usual_stage(row)
    if options.eos_token is not None:
        if tokenizer.engine.token_id(options.eos_token) is None:
            raise InspectorError(f"TRL refuses the eos_token {quote(options.eos_token)}: it is not in the vocabulary.")
        tokenizer.change_tokenizer(Overrides(eos_token=options.eos_token))
    run = Run(example, tokenizer, options, tuple(map(int, version.split("."))))
    if stage == "sft":
        if getattr(options, "response_template", None):
            pad_with_eos(tokenizer)
        return [supervised.build(run)]
    for name in _SFT_ONLY:
        if getattr(options, name, None):
            tokenizer.note(f"{name} has no effect here: only the stage sft reads it.")
    return pairs.dpo(run) if stage == "dpo" else pairs.reward(run)


def _usual_stage(row: Row) -> str:
    return "sft" if row.get("chosen") is None and row.get("rejected") is None else "dpo"


def _decided_by(first_row: Row, options: Row) -> Row:
    return {"stage": _usual_stage(first_row), "conversational": is_conversational(first_row)}


def _fixes(rule: str, tokenizer: LaneTokenizer, sequence: TokenSequence | None) -> Iterator[Fix]:
    if rule in ("boundary-merge", "mask-offset", "lossy-encoding", "marker-not-found", "pad-masks-eos"):
        yield supervised.UPDATE
    if rule in ("double-bos", "double-eos", "stray-special"):
        yield without_automatic("add_eos_token")
        yield without_automatic("add_bos_token")
    if rule == "missing-eos" and tokenizer.lane.options.get("dataset_text_field"):
        yield supervised.UPDATE
    if rule == "truncated-prompt":
        yield option("keep the start of long rows", 'truncation_mode="keep_start"', truncation_mode="keep_start")


def _release(version: str, options: type[TrlOptions], summary: str) -> Recipe:
    build = partial(_build, version)
    return Recipe("trl", summary, options, build, version, DEFAULT_MAX_LENGTH, fixes=_fixes, decided_by=_decided_by)


RECIPES = [
    _release("1.16.0", TrlOptions, "TRL: the answer starts where the prompt's ids and the row's part"),
    _release("1.14.1", TrlOptions, "TRL 1.14.1: masks as many ids as the prompt has alone"),
    _release("0.19.1", OldTrlOptions, "TRL 0.19.1: also keeps rows with no label, and has the marker collator"),
]
