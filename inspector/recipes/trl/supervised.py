"""`SFTTrainer`."""

import hashlib
import json
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from re import search

from inspector.core.example import Chat, Pieces
from inspector.core.fix import Fix
from inspector.core.overlap import shared_prefix
from inspector.core.printable import count
from inspector.core.row_fixes import in_standard_shape
from inspector.core.sequence import IGNORED, Masking
from inspector.recipes import parts
from inspector.recipes.common_fixes import higher_limit, option
from inspector.recipes.draft import Draft
from inspector.recipes.recipe import RowDropped
from inspector.recipes.trainer_rows import crash, its_keys
from inspector.recipes.trl.old_collator import collate
from inspector.recipes.trl.options import OldTrlOptions
from inspector.recipes.trl.rows import Run, is_conversational, is_sharegpt


def build(run: Run) -> Draft:
    options, variant = run.options, _variant(run)
    if options.assistant_only_loss and isinstance(variant, Pieces):
        evidence = "assistant_only_loss is on, and the row is plain text."
        raise crash("TRL", "assistant_only_loss on plain text", evidence, _without_assistant_loss())
    sequence = run.encoded(variant)
    parts.train(sequence, [range(len(sequence))])
    sequence.masking = Masking("offsets", trains_all=True)
    # The old release builds no assistant mask for a prompt and its completion.
    if options.assistant_only_loss and isinstance(variant, Chat) and not (run.is_old and "prompt" in run.row):
        _keep_only(sequence, _assistant_tokens(run, sequence, variant))
        sequence.masking = Masking("generation-tags")
    if "prompt" in run.row and options.completion_only_loss is not False:
        _, prompt = run.prompt(variant)
        first = shared_prefix(prompt, sequence.ids) if run.compares_ids else len(prompt)
        _keep_only(sequence, [range(first, len(sequence))])
        if sequence.masking.trains_all:
            sequence.masking = Masking("lengths")
    elif sequence.masking.trains_all or "prompt" in run.row:
        sequence.layout = sequence.layout.with_targets(reply.turn for reply in sequence.layout.replies)
    _fit(run, sequence)
    if isinstance(options, OldTrlOptions) and options.response_template:
        collate(run.tokenizer, sequence, options.response_template, options.instruction_template)
    return sequence


def _variant(run: Run) -> Pieces | Chat:
    row, is_chat = run.row, is_conversational(run.row)
    if is_chat and run.options.conversational is False:
        raise run.crash("a chat in a plain-text dataset", "The dataset's first row is plain text, and this is a chat.")
    if "prompt" in row:
        run.require("prompt", "completion")
        if is_chat:
            prompt = run.messages("prompt")
            return run.chat("main", [*prompt, *run.messages("completion")], len(prompt))
        pieces = [run.piece("prompt", "prompt"), run.piece("completion", "answer")]
    elif is_chat:
        return run.chat("main", run.messages("conversations" if is_sharegpt(row) else "messages"))
    elif row.get(run.options.dataset_text_field) is None:
        wanted = f"`{run.options.dataset_text_field}`, `messages`, or `prompt` and `completion`"
        evidence = f"Without a formatting function, a row needs {wanted}. {its_keys(row)}"
        stages = [option("train with DPO", "DPOTrainer(...)", stage="dpo")] * ("chosen" in row)
        raise crash("TRL", "no column that TRL reads", evidence, [*stages, *in_standard_shape(run.example)])
    else:
        pieces = [run.piece(run.options.dataset_text_field, "text")]
    # The end token goes to the text column where there is one, even if that is not what gets encoded.
    ended = run.options.dataset_text_field if run.compares_ids else "text"
    eos = run.tokenizer.engine.special.get("eos_token", "")
    is_diverted = isinstance(row.get(ended), str) and not row[ended].endswith(eos)
    gets_eos = not is_diverted if "prompt" in row else ended == run.options.dataset_text_field
    return run.ended("main", pieces) if gets_eos and not run.options.conversational else Pieces("main", tuple(pieces))


def _keep_only(sequence: Draft, stretches: list[range]) -> None:
    before, sequence.labels = sequence.labels or [], [IGNORED] * len(sequence)
    for stretch in stretches:
        sequence.labels[stretch.start : stretch.stop] = before[stretch.start : stretch.stop]


def _assistant_tokens(run: Run, sequence: Draft, chat: Chat) -> list[range]:
    template = run.tokenizer.renderer(chat).source
    if _has_generation_blocks(template):
        stretches = [sequence.overlapping(*span) for span in run.tokenizer.locate(chat).generation_spans]
    elif not run.is_old and (name := _known_name(template)):
        sequence.remarks.append(
            f"TRL swaps in its own training version of this template ({name}), which is not modelled. Each reply is "
            "shown trained through its closer; TRL's version may add the whitespace after it, and writes past turns "
            "as it writes the last. For exact ids, set the lane's template to that file in trl/chat_templates."
        )
        # These renderings are of a template that TRL does not use, so the rules must not judge them.
        sequence.renderings = ()
        stretches = [reply.with_closer for reply in parts.target_replies(run.tokenizer, sequence)]
    else:
        evidence = "assistant_only_loss is on, and the template has no `{% generation %}` block."
        raise crash("TRL", "the template has no generation block", evidence, _without_assistant_loss())
    if not any(stretches):
        evidence = "assistant_only_loss is on, and no token of this row lies in a `{% generation %}` block."
        raise crash("TRL", "no assistant token", evidence, in_standard_shape(run.example))
    return stretches


def _without_assistant_loss() -> Iterator[Fix]:
    yield option("turn assistant_only_loss off", "SFTConfig(assistant_only_loss=False)", assistant_only_loss=None)


@lru_cache(maxsize=32)
def _has_generation_blocks(template: str) -> bool:
    return bool(search(r"\{%[-+]?\s*generation\s*[-+]?%\}", template))


def _known_name(template: str) -> str | None:
    return _known_templates().get(hashlib.sha256(template.encode(errors="replace")).hexdigest())


@cache
def _known_templates() -> dict[str, str]:
    return dict(json.loads(Path(__file__).with_name("known_templates.json").read_bytes())["templates"])


def _fit(run: Run, sequence: Draft) -> None:
    options = run.options
    if options.packing:
        masks = " This release also discards the masks when it packs, and trains everything." * run.is_old
        sequence.remarks.append(f"Packing is not modelled: this is the row before it is joined with others.{masks}")
        parts.cut(sequence, run.limit if options.packing_strategy in ("bfd", "ffd") else None)
        return
    if run.is_old and options.truncation_mode:
        sequence.remarks.append("truncation_mode has no effect: this release's SFTTrainer always keeps the start.")
    parts.cut(sequence, run.limit, "left" if options.truncation_mode == "keep_end" and not run.is_old else "right")
    if run.is_old or sequence.trained_count:
        return
    if any(label != IGNORED for label in sequence.labels or []):
        evidence = f"The row has {count(len(sequence), 'token')}, and max_length {run.limit:,} cuts off every label."
        cause, fix = "all labels are cut off", higher_limit([sequence], "SFTConfig(max_length={})")
    else:
        evidence = f"The mask for the prompt covers all of the row's {count(len(sequence), 'token')}."
        if not run.compares_ids:
            evidence += " This release counts the ids of the prompt alone, and the whole row has no more than that."
        cause, fix = "every label is masked", UPDATE
    message = f"{evidence} TRL removes a row with no label."
    raise RowDropped(cause, message, fixes=[fix], sequences=[sequence])


UPDATE = Fix(
    "update TRL, which now starts the answer where the ids part",
    'pip install "trl>=1.14.2"',
    {"recipe": "trl", "options": dict.fromkeys(OldTrlOptions.__annotations__)},
)
