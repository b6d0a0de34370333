"""Changes of the markers, or of the row, that might fix a finding under Unsloth."""

from collections.abc import Iterator

from inspector.core.fix import Fix, Goal
from inspector.core.sequence import TokenSequence
from inspector.recipes.common_fixes import option
from inspector.recipes.draft import Draft
from inspector.recipes.unsloth.detection import template_markers
from inspector.templates.lane_tokenizer import LaneTokenizer


def other_markers(tokenizer: LaneTokenizer, response: str | None) -> Iterator[Fix]:
    def using(summary: str, instruction: object, response: str) -> Fix:
        code = f"train_on_responses_only(trainer, instruction_part={instruction!r}, response_part={response!r})"
        return option(summary, code, instruction_part=instruction, response_part=response)

    if found := template_markers(tokenizer):
        yield using("use the template's own markers", *found)
    instruction = tokenizer.lane.options.get("instruction_part")
    if instruction and response and response.strip() and response != response.rstrip():
        yield using("end the response marker before its whitespace", instruction, response.rstrip())


def without_leading_space(sequence: Draft | TokenSequence) -> Iterator[Fix]:
    replies = [message for message in (sequence.chat.messages if sequence.chat else ()) if message.role == "assistant"]
    texts = {m.content_field: m.fields["content"] for m in replies if isinstance(m.fields.get("content"), str)}
    if edits := {field: text.lstrip() for field, text in texts.items() if field and text != text.lstrip()}:
        code = 'message["content"] = message["content"].lstrip()'
        yield Fix("remove the whitespace that opens a reply", code, fields=edits)


def fixes(goal: Goal, tokenizer: LaneTokenizer, sequence: TokenSequence | None) -> Iterator[Fix]:
    if goal in (Goal.EXACT_MASK, Goal.TRAINED_END_TOKEN, Goal.CLEAN_SEAM):
        yield from other_markers(tokenizer, str(tokenizer.lane.options.get("response_part") or ""))
    if sequence and goal in (Goal.EXACT_MASK, Goal.CLEAN_SEAM):
        yield from without_leading_space(sequence)
    if sequence and goal is Goal.END_TOKEN:
        ended = sequence.text + tokenizer.engine.special.get("eos_token", "")
        if edits := {s.field: ended for s in sequence.layout.segments if s.field and s.role == "text"}:
            yield Fix("append the end token to the text", "text += tokenizer.eos_token", fields=edits)
