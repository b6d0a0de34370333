"""TRL's SFT, DPO, KTO, reward and GRPO trainers."""

from collections.abc import Iterator
from functools import partial
from typing import cast

from inspector.core.case import Overrides
from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.core.fix import Fix, Goal
from inspector.core.printable import quote
from inspector.core.sequence import TokenSequence
from inspector.recipes.common_fixes import option, without_automatic
from inspector.recipes.draft import Draft
from inspector.recipes.recipe import FileLoader, Prepared, Recipe, Row
from inspector.recipes.trainer_rows import SIDES, row_of, text_column
from inspector.recipes.trl import advice, config, online, pairs, supervised
from inspector.recipes.trl.old_collator import pad_with_eos
from inspector.recipes.trl.options import UPDATE, OldTrlOptions, TrlOptions
from inspector.recipes.trl.rows import DEFAULT_MAX_LENGTH, TrlRun, is_conversational, usual_stage
from inspector.templates.lane_tokenizer import LaneTokenizer

_OWN_LIMIT_IN_OLD_DPO = {Goal.WHOLE_PROMPT: "max_prompt_length", Goal.HIGHER_LIMIT: "max_completion_length"}
_SFT_ONLY = ("completion_only_loss", "assistant_only_loss", "packing", "response_template")


def _prepare(release: tuple[int, ...], example: Example, tokenizer: LaneTokenizer, options: TrlOptions) -> Prepared:
    if options.eos_token is not None:
        if tokenizer.engine.token_id(options.eos_token) is None:
            raise InspectorError(f"TRL refuses the eos_token {quote(options.eos_token)}: it is not in the vocabulary.")
        tokenizer = tokenizer.changed(Overrides(eos_token=options.eos_token))
    run = TrlRun(example, tokenizer, options, release)
    if run.stage != "sft":
        unread = (name for name in _SFT_ONLY if getattr(options, name, None))
        prepared = Prepared(tokenizer, [f"{name} has no effect here: only the stage sft reads it." for name in unread])
    else:
        prepared = pad_with_eos(tokenizer) if run.has_own_collator else Prepared(tokenizer)
    is_saved = options.eos_token is not None and not run.is_old
    return prepared._replace(adds_stop_ids=[cast(int, tokenizer.engine.eos_id)] * is_saved, limit=run.limit_setting)


def _build(release: tuple[int, ...], example: Example, tokenizer: LaneTokenizer, options: TrlOptions) -> list[Draft]:
    row_of(example)
    run = TrlRun(example, tokenizer, options, release)
    if run.stage in ("sft", "grpo"):
        return [supervised.build(run) if run.stage == "sft" else online.grpo(run)]
    if run.stage == "kto":
        return [pairs.kto(run)]
    drafts = pairs.dpo(run) if run.stage == "dpo" else pairs.reward(run)
    drafts[0].remarks += pairs.unread_prompt(run)
    return drafts


def _decided_by(first_row: Row, options: Row) -> Row:
    return {"stage": usual_stage(first_row), "conversational": is_conversational(first_row)}


def _fixes(goal: Goal, tokenizer: LaneTokenizer, sequence: TokenSequence | None) -> Iterator[Fix]:
    if goal in (Goal.CLEAN_SEAM, Goal.EXACT_MASK, Goal.ALL_TEXT, Goal.PADDING_BY_POSITION):
        yield UPDATE
    if goal is Goal.NO_EXTRA_TOKEN:
        yield without_automatic("add_eos_token")
        yield without_automatic("add_bos_token")
    if goal is Goal.END_TOKEN and tokenizer.lane.options.get("dataset_text_field"):
        yield UPDATE
    name = _OWN_LIMIT_IN_OLD_DPO.get(goal)
    if name and sequence and sequence.name in SIDES:
        yield option(
            f"raise {name} to {len(sequence):,}", f"DPOConfig({name}={len(sequence)})", **{name: len(sequence)}
        )
    if goal is Goal.WHOLE_PROMPT:
        yield option("keep the start of long rows", 'truncation_mode="keep_start"', truncation_mode="keep_start")


def _release(version: str, options: type[TrlOptions], summary: str) -> Recipe:
    release = tuple(map(int, version.split(".")))
    return Recipe(
        "trl",
        summary,
        options,
        partial(_build, release),
        version,
        "TRL",
        DEFAULT_MAX_LENGTH,
        prepare=partial(_prepare, release),
        fixes=_fixes,
        advice=advice.OLD if release < (1,) else advice.COUNTS_PROMPT if release < (1, 14, 2) else advice.CURRENT,
        column_advice=advice.for_column,
        limit_line="SFTConfig(max_length={})",
        decided_by=_decided_by,
        named_columns=text_column,
        file_loader=FileLoader(stops_on_null=("chat_template_kwargs",)),
        first_row_decides=("conversational",),
        config=config.READER,
    )


RECIPES = [
    _release("1.20.0", TrlOptions, "TRL: the answer starts where the ids of the prompt and of the whole row differ"),
    _release("1.16.0", TrlOptions, "TRL 1.16.0: knows fewer templates, and passes an empty list of tools on"),
    _release("1.14.1", TrlOptions, "TRL 1.14.1: masks as many ids as the prompt has alone"),
    _release("0.19.1", OldTrlOptions, "TRL 0.19.1: also keeps rows with no label, and has the marker collator"),
]
