"""Tells ids that a model is to continue from other ids without labels."""

from collections.abc import Sequence
from dataclasses import replace

from inspector.core.engine import Engine
from inspector.core.sequence import TokenSequence
from inspector.templates.roles import real_text

TAKEN_FOR_PROMPTS = "These ids have no labels and end as prompts do, so they are judged as prompts for generation."
_BLOCK = 32
"""A length limit is a multiple of this, and may cut a text anywhere."""


def are_prompts(engine: Engine, sequences: Sequence[TokenSequence], *, needs_turns: bool) -> bool:
    """`needs_turns` is for a dataset's rows, some of whose texts end in a question by chance."""
    if engine.is_encoder or any(it.labels is not None or it.packed or not it.documents[0] for it in sequences):
        return False
    are_questions = (
        not needs_turns and all(_is_question(engine, it) for it in sequences) and not all(map(_is_block, sequences))
    )
    if not any(sequence.chat for sequence in sequences):
        return are_questions
    if any(_is_answered(it) or (it.recovery and it.recovery.starts_inside) for it in sequences):
        return False
    return are_questions or any(_awaits_reply(it) and not (needs_turns and _is_block(it)) for it in sequences)


def as_prompt(sequence: TokenSequence) -> TokenSequence:
    """The replies in it are context."""
    return replace(sequence, layout=sequence.layout.with_targets(()))


def _is_block(sequence: TokenSequence) -> bool:
    return len(sequence.documents[0]) % _BLOCK == 0


def _is_answered(sequence: TokenSequence) -> bool:
    return sequence.chat is not None and [it.role for it in sequence.chat.messages[-1:]] == ["assistant"]


def _awaits_reply(sequence: TokenSequence) -> bool:
    """Something closes its last message."""
    asked = [segment for segment in sequence.layout.segments if segment.role != "assistant"]
    return bool(sequence.chat and asked and sequence.text[asked[-1].end : real_text(sequence)[1]].strip())


def _is_question(engine: Engine, sequence: TokenSequence) -> bool:
    text = engine.spelling([sequence.ids[at] for at in sequence.documents[0][-4:]])
    return text.rstrip().endswith((":", "?", "：", "？")) or engine.text(sequence.ids[sequence.documents[0][-1]]) == " "
