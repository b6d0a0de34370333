"""`assistant_only_loss`: which template TRL renders with, and which tokens it then trains."""

import re
from collections.abc import Iterator

from inspector.core.example import Chat
from inspector.core.fix import Fix
from inspector.core.rendering import RenderJob
from inspector.core.row_fixes import in_standard_shape, plain_messages
from inspector.recipes import parts
from inspector.recipes.draft import Draft
from inspector.recipes.trainer_rows import crash
from inspector.recipes.trl.options import UPDATE
from inspector.recipes.trl.rows import TrlRun
from inspector.recipes.trl.swaps import name_in_1_16

_GENERATION_TAG = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")
# Around any template whose earlier turns stay as they were: each reply is what it adds to its generation prompt.
_BEFORE = "{% macro chat(messages, add_generation_prompt) %}\n"
_AFTER = """{% endmacro %}
{%- set text, done = chat(messages, add_generation_prompt), namespace(at=0) %}
{%- for message in messages %}{% if message.role == "assistant" %}
{%- set start, end = chat(messages[:loop.index0], true) | length, chat(messages[:loop.index], false) | length %}
{{- text[done.at:start] }}{% generation %}{{ text[start:end] }}{% endgeneration %}{% set done.at = end %}
{%- endif %}{% endfor %}{{ text[done.at:] }}"""
_BLOCKS_ADVICE = (
    "Put each reply and its end token between `{% generation %}` and `{% endgeneration %}` in the template, and give "
    "that file as chat_template_path. Or give each reply a row of its own, with `prompt` and `completion`, which TRL "
    "masks without assistant_only_loss. Do not just turn the setting off: TRL then trains the prompts too."
)


def assistant_tokens(run: TrlRun, sequence: Draft, chat: Chat) -> list[range]:
    template = run.tokenizer.renderer(chat).source
    if run.swap:
        first_reply = next((at for at, message in enumerate(chat.messages) if message.role == "assistant"), 0)
        prompt = run.tokenizer.attempt(RenderJob(chat, first_reply, True), run.template) or ""
        spans = run.swap.spans(sequence.layout, prompt, run.tokenizer.engine.special.get("eos_token", ""))
        stretches = [sequence.overlapping(*span) for span in spans]
        if not run.swap.is_exact_for(chat):
            sequence.remarks.append(
                "TRL renders with its own training version of this template. Around tool calls, and turns in an "
                "unusual order, its markers and its mask may differ from the ones shown."
            )
    elif _GENERATION_TAG.search(template):
        stretches = [sequence.overlapping(*span) for span in run.tokenizer.locate(chat).generation_spans]
    elif not (run.is_old or run.is_newest) and (name := name_in_1_16(template)):
        sequence.remarks.append(
            f"TRL swaps in its own training version of this template ({name}), which is modelled only for the newest "
            "release. Each reply is shown trained through its closer; TRL's version may add the whitespace after it, "
            "and writes past turns as it writes the last. For exact ids, set the lane's template to that file in "
            "trl/chat_templates."
        )
        # These renderings are of a template that TRL does not use, so the rules must not judge them.
        sequence.renderings = ()
        stretches = [reply.with_closer for reply in parts.target_replies(run.tokenizer, sequence)]
    else:
        evidence = (
            "assistant_only_loss needs a template that marks the replies with `{% generation %}`. This one does not, "
            "and TRL has no replacement for it."
        )
        raise crash("TRL", "the template has no generation block", evidence, _masks(run, chat), _BLOCKS_ADVICE)
    if not any(stretches):
        evidence = "assistant_only_loss is on, and no token of this row belongs to an `assistant` turn."
        advice = "Give the replies the role `assistant`, and drop the rows that have none."
        raise crash("TRL", "no assistant token", evidence, in_standard_shape(run.example), advice)
    return stretches


def _masks(run: TrlRun, chat: Chat) -> Iterator[Fix]:
    """Other ways to train only the replies."""
    if not run.is_newest:
        yield UPDATE
    unset = {"options": {"assistant_only_loss": None, "completion_only_loss": None}}
    if "prompt" in run.row:
        yield Fix("let TRL mask `prompt`, without assistant_only_loss", "SFTConfig(assistant_only_loss=False)", unset)
    elif [message.role for message in chat.messages].count("assistant") == 1:
        *prompt, reply = plain_messages(run.example, chat)
        others = {key: value for key, value in run.row.items() if key not in ("messages", "conversations")}
        code = (
            'data = data.map(lambda row: {"prompt": row["messages"][:-1], "completion": row["messages"][-1:]},\n'
            '                remove_columns="messages")\nSFTConfig(assistant_only_loss=False)  # TRL masks `prompt`'
        )
        row = {"prompt": prompt, "completion": [reply], **others}
        yield Fix("write the row as `prompt` and `completion`, which TRL masks", code, unset, {(): row})
    marked = _BEFORE + run.tokenizer.renderer(chat).source.removesuffix("\n") + _AFTER
    code = f'tokenizer.chat_template = {_BEFORE!r} + tokenizer.chat_template.removesuffix("\\n") + """{_AFTER}"""'
    yield Fix("mark the replies in the template", code, {"template": marked})
