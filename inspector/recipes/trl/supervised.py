"""`SFTTrainer`."""

from inspector.core.example import Chat, Pieces
from inspector.core.overlap import shared_prefix
from inspector.core.printable import count
from inspector.core.row_fixes import in_standard_shape
from inspector.core.sequence import IGNORED, Masking
from inspector.recipes import parts
from inspector.recipes.common_fixes import higher_limit, option
from inspector.recipes.draft import Draft
from inspector.recipes.recipe import RowDropped
from inspector.recipes.trainer_rows import crash, its_keys
from inspector.recipes.trl import ignored
from inspector.recipes.trl.assistant_mask import assistant_tokens
from inspector.recipes.trl.old_collator import collate
from inspector.recipes.trl.options import UPDATE, OldTrlOptions
from inspector.recipes.trl.rows import TrlRun, is_conversational, is_sharegpt


def build(run: TrlRun) -> Draft:
    options, variant = run.options, _variant(run)
    if options.assistant_only_loss and isinstance(variant, Pieces):
        raise _no_chat(run)
    sequence = run.encoded(variant)
    parts.train(sequence, [range(len(sequence))])
    sequence.masking = Masking("offsets", trains_all=True)
    # The old release builds no assistant mask for a prompt and its completion.
    if options.assistant_only_loss and isinstance(variant, Chat) and not (run.is_old and "prompt" in run.row):
        _keep_only(sequence, assistant_tokens(run, sequence, variant))
        sequence.masking = Masking("generation-tags")
    if "prompt" in run.row and options.completion_only_loss is not False:
        _, prompt = run.prompt(variant)
        first = shared_prefix(prompt, sequence.ids) if run.compares_ids else len(prompt)
        _keep_only(sequence, [range(first, len(sequence))])
        if sequence.masking.trains_all:
            sequence.masking = Masking("lengths")
    elif sequence.masking.trains_all or "prompt" in run.row:
        sequence.layout = sequence.layout.with_targets(reply.turn for reply in sequence.layout.replies)
    if discarded := None if sequence.masking.trains_all else ignored.discarded_mask(run):
        parts.train(sequence, [range(len(sequence))])
        sequence.masking = Masking("offsets", trains_all=True)
    _fit(run, sequence)
    sequence.remarks += [discarded] if discarded else ignored.passed_over(run, sequence)
    if isinstance(options, OldTrlOptions) and options.response_template:
        collate(run.tokenizer, sequence, options.response_template, options.instruction_template)
    return sequence


def _no_chat(run: TrlRun) -> RowDropped:
    evidence = "assistant_only_loss needs messages, and the row is plain text."
    advice = "Give the row as `messages`. Or give it as `prompt` and `completion`, and remove assistant_only_loss."
    unset = dict.fromkeys(("assistant_only_loss", "completion_only_loss"))
    fix = option("let TRL mask `prompt`, without assistant_only_loss", "SFTConfig(assistant_only_loss=False)", **unset)
    return crash("TRL", "assistant_only_loss on plain text", evidence, [fix] * ("prompt" in run.row), advice)


def _variant(run: TrlRun) -> Pieces | Chat:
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


def _fit(run: TrlRun, sequence: Draft) -> None:
    options = run.options
    if options.packing:
        sequence.remarks.append("Packing is not modelled: this is the row before it is joined with others.")
        parts.cut(sequence, run.limit if options.packing_strategy in ("bfd", "ffd") else None)
        return
    parts.cut(sequence, run.limit, "left" if options.truncation_mode == "keep_end" and not run.is_old else "right")
    if run.is_old or sequence.trained_count:
        return
    if any(label != IGNORED for label in sequence.labels or []):
        evidence = f"The row has {count(len(sequence), 'token')}, and max_length {run.limit:,} cuts off every label."
        cause, fix = "all labels are cut off", higher_limit([sequence], "SFTConfig(max_length={})")
        advice = "Raise max_length, or shorten the prompt."
    else:
        evidence = f"The mask for the prompt covers all of the row's {count(len(sequence), 'token')}."
        if not run.compares_ids:
            evidence += " This release counts the ids of the prompt alone, and the whole row has no more than that."
        cause, fix = "every label is masked", UPDATE
        advice = "Give the row an answer in `completion`, or drop it."
    message = f"{evidence} TRL removes a row with no label."
    raise RowDropped(cause, message, fixes=[fix], sequences=[sequence], advice=advice)
