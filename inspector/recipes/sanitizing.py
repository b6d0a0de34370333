"""`apply_chat_template(sanitize_control_tokens=True)`: a control token in a message is encoded as plain text."""

import re
from bisect import bisect_left
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from inspector.core.engine import Codec, Encoded, Engine, any_of
from inspector.core.example import Chat, Message
from inspector.core.fields import strings, with_values
from inspector.core.layout import Layout
from inspector.core.printable import quote
from inspector.core.rendering import RenderJob, whole
from inspector.recipes import parts
from inspector.recipes.draft import Draft
from inspector.recipes.trainer_rows import crash
from inspector.templates.lane_tokenizer import LaneTokenizer

SETTING = "sanitize_control_tokens"
# Noncharacters, which no text has, stand around each quoted token while the chat is rendered.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_PLAIN: WeakKeyDictionary[Engine, Codec] = WeakKeyDictionary()


def is_on(tokenizer: LaneTokenizer, chat: Chat, *, has_mask: bool = False) -> bool:
    """`has_mask`: the call also asks for the assistant mask, to which the tokenizer's own default gives way."""
    asked = {**tokenizer.lane.template_args, **chat.template_args}.get(SETTING)
    if asked and has_mask:
        evidence = f"{SETTING} cannot be used together with a mask from the template's generation blocks."
        advice = f"Remove {SETTING}, or give the row as `prompt` and `completion`, which needs no such mask."
        raise crash("transformers", f"{SETTING} with an assistant mask", evidence, advice=advice)
    return bool(tokenizer.engine.config.get(SETTING) and not has_mask if asked is None else asked)


def encode_chat(tokenizer: LaneTokenizer, sequence: Draft, *, has_mask: bool = False, is_prompt: bool = False) -> Draft:
    """As `apply_chat_template(tokenize=True)` does. `is_prompt`: the text ends in the generation prompt."""
    if sequence.chat is None or not is_on(tokenizer, sequence.chat, has_mask=has_mask):
        return parts.encode_whole(tokenizer, sequence, automatic=False)
    text, encoded = encoding(tokenizer, whole(sequence.chat, add_generation_prompt=is_prompt))
    if text != sequence.text:
        # A template that splits a message at a tag then trims less. Its other renderings do not apply.
        sequence.layout, sequence.renderings = _relaid(tokenizer, sequence.chat, text), ()
    sequence.ids, sequence.starts, sequence.ends = ([*values] for values in encoded)
    return sequence


def encoding(tokenizer: LaneTokenizer, job: RenderJob) -> tuple[str, Encoded]:
    """The rendered text, and its ids."""
    rendered = tokenizer.render(job._replace(chat=_marked(tokenizer, job.chat)))
    # A template that splits a message at the token leaves its marks behind, and each still parts the text.
    text, *pieces = re.split(
        f"{_OPEN}({_control_tokens(tokenizer, job.chat).pattern}){_CLOSE}|[{_OPEN}{_CLOSE}]", rendered
    )
    ids, starts, ends = ([*values] for values in tokenizer.encode(text))
    for index, piece in enumerate(pieces):
        if piece:
            part = _inner(tokenizer, piece, is_quoted=not index % 2)
            ids += part.ids
            starts += [len(text) + at for at in part.starts]
            ends += [len(text) + at for at in part.ends]
            text += piece
    return text, Encoded(ids, starts, ends)


def _marked(tokenizer: LaneTokenizer, chat: Chat) -> Chat:
    control = _control_tokens(tokenizer, chat)

    def marked(value: Any) -> Any:
        quoting = {path: text for path, text in strings(value) if control.search(text)}
        return with_values(value, {path: control.sub(rf"{_OPEN}\g<0>{_CLOSE}", text) for path, text in quoting.items()})

    messages = tuple(Message(marked(dict(message.fields))) for message in chat.messages)
    arguments = marked({**tokenizer.lane.template_args, **chat.template_args})
    return replace(chat, messages=messages, tools=chat.tools and marked(chat.tools), template_args=arguments)


def _relaid(tokenizer: LaneTokenizer, chat: Chat, text: str) -> Layout:
    """The layout of the marked chat, without its marks."""
    layout = tokenizer.locate(_marked(tokenizer, chat)).layout
    marks = [mark.start() for mark in re.finditer(f"[{_OPEN}{_CLOSE}]", layout.text)]
    return layout._replace(text=text).moved(lambda at: min(at - bisect_left(marks, at), len(text)))


def _control_tokens(tokenizer: LaneTokenizer, chat: Chat) -> re.Pattern[str]:
    engine, template = tokenizer.engine, tokenizer.renderer(chat).source
    listed = engine.config.get("chat_control_tokens")

    def is_named(text: str) -> bool:
        return text in listed if isinstance(listed, list) else text in template and not text.isspace()

    return any_of(token.content for token in engine.added.values() if token.special or is_named(token.content))


def _inner(tokenizer: LaneTokenizer, piece: str, *, is_quoted: bool) -> Encoded:
    """It is encoded after a line break where that keeps its own id, so that it gets no dummy prefix."""
    encode = _plain(tokenizer.engine).encode if is_quoted else tokenizer.encode
    lead, (ids, starts, ends) = tokenizer.encode("\n").ids, encode(f"\n{piece}")
    if ids[: len(lead)] == lead:
        found = Encoded(ids[len(lead) :], *([max(at - 1, 0) for at in side[len(lead) :]] for side in (starts, ends)))
    else:
        found = encode(piece)
    if is_quoted and tokenizer.engine.token_id(piece) in found.ids:
        evidence = f"{SETTING} cannot make plain text of {quote(piece)}: that text has no other encoding."
        raise crash("transformers", "a control token that cannot be sanitized", evidence, advice="Reword the message.")
    return found


def _plain(engine: Engine) -> Codec:
    """It matches no added token."""
    if engine not in _PLAIN:
        special = {token: flags.model_copy(update={"special": True}) for token, flags in engine.added.items()}
        _PLAIN[engine] = engine.codec.with_added(special, split_special=True)
    return _PLAIN[engine]
