"""Unsloth's `train_on_responses_only`, which labels rows that are already encoded and cut."""

import re
from collections.abc import Iterator
from functools import partial

from inspector.core.batch import Unread
from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.core.fix import Goal
from inspector.core.layout import Reply
from inspector.core.printable import count, quote
from inspector.core.row_fixes import without_opening_blanks
from inspector.core.sequence import IGNORED, Masking
from inspector.recipes import parts
from inspector.recipes.common_fixes import as_exchange, higher_limit
from inspector.recipes.draft import Draft
from inspector.recipes.recipe import FileLoader, Prepared, Recipe, RowDropped
from inspector.recipes.trainer_rows import crash, text_column
from inspector.recipes.unmodelled import Trainer
from inspector.recipes.unsloth.detection import Markers, template_markers
from inspector.recipes.unsloth.fixes import ADVICE, column_advice, fixes, other_markers
from inspector.recipes.unsloth.markers import Matcher, matcher
from inspector.recipes.unsloth.options import DEFAULT_MAX_LENGTH, TRAINER, UnslothOptions
from inspector.recipes.unsloth.rows import encoded
from inspector.templates.lane_tokenizer import LaneTokenizer

_OWN_WAYS = ("<|call|>", "<|tool_response>", "<start_function_response>", "<function_results>")
_NEWEST = "2026.12.13"
# The model's limit caps the trainer's.
_LIMIT_LINE = "FastLanguageModel.from_pretrained(model, max_seq_length={0})\nSFTConfig(max_length={0})"


def _build(is_newest: bool, example: Example, tokenizer: LaneTokenizer, options: UnslothOptions) -> list[Draft]:
    sequence = encoded(example, tokenizer, options, ends_texts=is_newest)
    instruction, response, in_context = _markers(tokenizer, options, is_newest)
    if not sequence.layout.replies and sequence.chat is None:
        sequence.layout = sequence.layout._replace(
            replies=tuple(_replies_in(tokenizer, sequence, instruction, response))
        )
    if options.last_response_only:
        earlier = [reply._replace(is_target=False) for reply in sequence.layout.replies[:-1]]
        sequence.layout = sequence.layout._replace(replies=(*earlier, *sequence.layout.replies[-1:]))
    limit = tokenizer.lane.max_length or DEFAULT_MAX_LENGTH
    found = matcher(tokenizer.engine, instruction, response, is_newest, in_context)
    sequence.remarks += _special_cases(tokenizer, sequence) if is_newest else []
    sequence.labels = _labels(tokenizer, sequence.ids, found, options)
    had_labels = sequence.trained_count > 0
    parts.cut_inside_wrapping(tokenizer, sequence, limit)
    if sequence.cut:
        kept = sequence.kept([*range(len(sequence))])
        for at, label in zip(kept, _labels(tokenizer, sequence.kept(sequence.ids), found, options), strict=True):
            sequence.labels[at] = label
    sequence.masking = Masking("marker", other_roles=frozenset({"text"}))  # Formatted text holds its replies.
    if sequence.trained_count:
        return [sequence]
    if had_labels:
        evidence = f"The row has {count(len(sequence), 'token')}, and the limit of {limit:,} cuts off every reply."
        cause, fixes = "all labels are cut off", [higher_limit([sequence], _LIMIT_LINE)]
        advice = ADVICE[Goal.HIGHER_LIMIT]
    else:
        cause, evidence = _why_no_label(sequence, found, response)
        fixes = [*other_markers(tokenizer, response, is_newest), *without_opening_blanks(*example.chats)]
        fixes += as_exchange(example) if sequence.chat is None else []
        advice = ADVICE[Goal.EXACT_MASK]
    message = f"{evidence} Unsloth removes a row with no label, and stops with an error if none is left."
    raise RowDropped(cause, message, fixes=fixes, sequences=[sequence], advice=advice)


def _special_cases(tokenizer: LaneTokenizer, sequence: Draft) -> list[Unread]:
    """What the newest release tells by probing the template, case by case."""
    engine, own = (
        tokenizer.engine,
        (sequence.text[it.start : it.end] for it in sequence.layout.segments if it.turn is not None),
    )
    typed = (found[0] for text in own for found in engine.marker_pattern.finditer(text))
    met = [token for token in _OWN_WAYS if token in sequence.text]
    met += [
        token for token in typed if engine.added_ids.get(token) in engine.special_ids - {engine.eos_id, engine.bos_id}
    ]
    if not met:
        return []
    message = f"Unsloth masks around {quote(met[0])} in a way of its own, which is not modelled. The labels may differ."
    advice = "Measure what is really trained: `inspector run -- YOUR TRAINING COMMAND`."
    return [Unread("Unsloth's mask is not modelled for this row", message, advice, kind="special-case")]


def _markers(tokenizer: LaneTokenizer, options: UnslothOptions, is_newest: bool) -> Markers:
    if options.instruction_part and options.response_part:
        return Markers(options.instruction_part, options.response_part)
    if options.instruction_part or options.response_part:
        raise InspectorError("Unsloth takes both instruction_part and response_part, or neither. Give the other too.")
    if (found := template_markers(tokenizer, is_newest)) is None:
        evidence = "No markers are given, and no chat template shows them."
        raise crash(TRAINER, "no markers", evidence, advice=ADVICE[Goal.EXACT_MASK])
    return found


def _prepare(is_newest: bool, example: Example, tokenizer: LaneTokenizer, options: UnslothOptions) -> Prepared:
    remarks = []
    if "prompt" in example.row and "completion" in example.row:
        remarks.append("Unsloth first masks `prompt` in a way that depends on the installed TRL. That is not modelled.")
    if not (options.instruction_part or options.response_part) and (found := template_markers(tokenizer, is_newest)):
        remarks.append(
            f"The markers {quote(found[0])} and {quote(found[1])} were read off the template. "
            "Unsloth prints the ones that it detects; set them here if they differ."
        )
    return Prepared(tokenizer, remarks)


def _labels(tokenizer: LaneTokenizer, ids: list[int], found: Matcher, options: UnslothOptions) -> list[int]:
    labels, spans = [IGNORED] * len(ids), found.spans(ids)
    for span in spans[-1:] if options.last_response_only else spans:
        labels[span.start : span.stop] = ids[span.start : span.stop]
    for text in options.mask_out_tokens:
        alone, spaced = tokenizer.encode(text).ids, tokenizer.encode(f" {text}").ids
        for run in [alone] if parts.find_runs(spaced, alone) else [alone, spaced]:
            for at in parts.find_runs(ids, run):
                labels[at : at + len(run)] = [IGNORED] * len(run)
    return labels


def _replies_in(tokenizer: LaneTokenizer, sequence: Draft, instruction: str, response: str) -> Iterator[Reply]:
    """Formatted text has no messages. A reply is what a reader finds after the response marker's text."""
    text, engine = sequence.text, tokenizer.engine
    specials = {engine.text(token) for token in set(sequence.ids) & engine.special_ids & engine.marker_ids}
    ends = re.compile("|".join(map(re.escape, filter(None, [instruction.strip(), response.strip(), *specials]))) or "$")
    for hit in re.finditer(re.escape(response), text):
        end = ends.search(text, hit.end())
        words = text[hit.end() : end.start() if end else len(text)].rstrip()
        yield Reply(hit.end(), hit.end() + len(words), seam=hit.end())


def _why_no_label(sequence: Draft, found: Matcher, response: str) -> tuple[str, str]:
    if parts.find_runs(sequence.ids, found.response.core):
        return "nothing follows the response marker", f"Nothing is left to train after {quote(response)}."
    if sequence.chat and not sequence.layout.replies:
        return "no assistant turn", f"The chat has no `assistant` turn, so the marker {quote(response)} is not in it."
    at = sequence.text.find(response)
    if at < 0:
        return "the response marker is not found", f"The response marker {quote(response)} is not in the row's text."
    tokens = sequence.overlapping(at, at + len(response))
    evidence = f"The response marker {quote(response)} is in the text, but not its ids {found.response.core}"
    fused = quote(sequence.text[sequence.starts[tokens.start] : sequence.ends[tokens.stop - 1]]) if tokens else "others"
    ids = sequence.ids[tokens.start : tokens.stop]
    return "the response marker's ids change in context", f"{evidence}: beside its neighbours, {fused} is {ids}."


# It formats and masks rows in a way of its own.
COMMAND_LINE = Trainer(
    "Unsloth's command line", r"unsloth|unsloth-cli\.py", "training.train_on_completions", "unsloth train --config {}"
)
RECIPES = [
    Recipe(
        "unsloth",
        summary,
        UnslothOptions,
        partial(_build, version == _NEWEST),
        version,
        TRAINER,
        DEFAULT_MAX_LENGTH,
        "max_seq_length",
        partial(_prepare, version == _NEWEST),
        partial(fixes, version == _NEWEST),
        ADVICE,
        column_advice=column_advice,
        limit_line=_LIMIT_LINE,
        named_columns=text_column,
        file_loader=FileLoader(),
        when_empty="Unsloth then stops with an error that all labels are masked.",
    )
    for version, summary in [
        (_NEWEST, "Unsloth: trains what follows the response marker's ids"),
        ("2026.10.9", "Unsloth 2026.10.9: also trains a tool's result that has no user marker"),
    ]
]
