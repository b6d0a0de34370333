"""What LLaMA-Factory does before the first row: it settles on a format, and edits the tokenizer to suit."""

from collections.abc import Iterator
from dataclasses import replace

from inspector.core.case import AddedToken, Overrides
from inspector.core.errors import InspectorError, unknown_name
from inspector.core.rendering import RenderError
from inspector.recipes.llama_factory.fixes import other_formats
from inspector.recipes.llama_factory.formats import CONTENT, NamedFormat, Slot, guessed, named
from inspector.recipes.llama_factory.options import TRAINER, LlamaFactoryOptions
from inspector.recipes.llama_factory.tools import TOOL_FORMATS
from inspector.recipes.trainer_rows import crash
from inspector.templates.lane_tokenizer import LaneTokenizer


def chosen_format(tokenizer: LaneTokenizer, options: LlamaFactoryOptions) -> NamedFormat:
    chosen = _guessed(tokenizer) if options.template is None else named(options.template)
    if options.train_on_prompt and (options.mask_history or chosen.efficient_eos):
        other = "mask_history" if options.mask_history else f"the template {chosen.name}"
        raise InspectorError(f"{TRAINER} refuses train_on_prompt together with {other}. Turn one off.")
    if options.default_system is not None:
        chosen = replace(chosen, default_system=options.default_system)
    if chosen.kind == "reasoning" and chosen.preserve_thinking != options.preserve_thinking:
        chosen = replace(chosen, preserve_thinking=options.preserve_thinking)
    if options.tool_format is None:
        return chosen
    if options.tool_format not in TOOL_FORMATS:
        raise InspectorError(unknown_name("tool_format", options.tool_format, TOOL_FORMATS))
    call: list[Slot] = [CONTENT] if chosen.efficient_eos else [CONTENT, {"special": "eos_token"}]
    slots = {**chosen.slots, "function": call}
    return replace(chosen, tool_format=options.tool_format, call_format=options.tool_format, slots=slots)


def format_remarks(tokenizer: LaneTokenizer, chosen: NamedFormat, options: LlamaFactoryOptions) -> Iterator[str]:
    if options.template is None and _single_template(tokenizer) is None:
        yield f"No template is named and the tokenizer has no single chat template, so {TRAINER} uses `empty`."
    if chosen.multimodal:
        yield f"The template {chosen.name} is for a model that takes media. Only its text is modelled."


def _single_template(tokenizer: LaneTokenizer) -> str | None:
    return None if tokenizer.lane.template is None and len(tokenizer.engine.templates) > 1 else tokenizer.template()


def _guessed(tokenizer: LaneTokenizer) -> NamedFormat:
    if (template := _single_template(tokenizer)) is None:
        return named("empty")
    try:
        found = guessed(tokenizer.engine, template, tokenizer.access.apart_from_visit)
        if all(CONTENT in str(found.slots[kind][0]) for kind in ("system", "user", "assistant")):
            return found
        reason = "a message's text is missing from what it cuts out"
    except RenderError as error:
        reason = str(error).rstrip(".")
    evidence = f"No template is named, and guessing one from the chat template fails: {reason}."
    raise crash(TRAINER, "no template is named", evidence, other_formats(tokenizer))


def fixed_tokenizer(tokenizer: LaneTokenizer, chat_format: NamedFormat) -> LaneTokenizer:
    engine, words = tokenizer.engine, chat_format.stop_words
    eos = engine.special.get("eos_token", "<|endoftext|>")
    if chat_format.replace_eos:
        eos, *words = words
    is_new = eos != engine.special.get("eos_token")
    # Adding a token again also resets its flags.
    tokens = [AddedToken(content=word, special=True, normalized=False) for word in [eos] * is_new + words]
    changed = [token for token in tokens if engine.added.get(engine.added_ids.get(token.content, -1)) != token]
    pad = eos if engine.pad_id is None else None
    if is_new or changed or pad:
        return tokenizer.changed(Overrides(added_tokens=changed, eos_token=eos if is_new else None, pad_token=pad))
    return tokenizer
