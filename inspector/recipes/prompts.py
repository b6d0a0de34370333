"""Rows for methods such as GRPO, where the row gives a prompt and the model writes the answer."""

from contextlib import suppress
from dataclasses import replace

from inspector.core.example import Chat, Message, Piece, Pieces
from inspector.core.layout import concatenated, layout_of
from inspector.core.overlap import shared_prefix
from inspector.core.rendering import RenderError, whole
from inspector.core.sequence import Masking
from inspector.recipes import parts
from inspector.recipes.draft import Draft
from inspector.templates.lane_tokenizer import LaneTokenizer

_STAND_IN = Message({"role": "assistant", "content": "An answer."})


def prompt_alone(tokenizer: LaneTokenizer, variant: Pieces | Chat) -> Draft:
    """With no ids yet. A chat ends in its generation prompt."""
    if isinstance(variant, Pieces):
        sequence = parts.start(tokenizer, variant)
    else:
        chat = replace(variant, first_target=len(variant.messages))
        sequence, text = parts.start(tokenizer, chat), tokenizer.render(whole(chat, add_generation_prompt=True))
        shared = shared_prefix(text, sequence.text)
        rest = layout_of([Piece(text[shared:], "template")])
        sequence.layout, sequence.renderings = concatenated([sequence.layout.sliced(0, shared), rest]), ()
        # Only a reply shows whether the generation prompt has the header that stands before one.
        with suppress(RenderError):
            answered = tokenizer.locate(replace(chat, messages=(*chat.messages, _STAND_IN)))
            sequence.renderings = tuple(turn._replace(through=None) for turn in answered.renderings[-1:])
    sequence.masking = Masking("none")
    return sequence
