"""Where documents start in a sequence whose batch does not say."""

from collections.abc import Iterator, Set

from inspector.core.engine import Engine
from inspector.core.markers import family
from inspector.core.sequence import TokenSequence
from inspector.templates.chat_format import ChatFormat
from inspector.templates.roles import opens_a_chat, real_text
from inspector.templates.turns import Turn


def starts_of_chats(
    sequence: TokenSequence, turns: list[Turn], engine: Engine, chat_format: ChatFormat, opening_texts: Set[str]
) -> Iterator[int]:
    """After a token that the template writes between no two turns, or at a system turn that opens other chats.

    `opening_texts` are the system messages with which the batch's sequences begin.
    """
    usual = {*map(engine.token_id, engine.marker_pattern.findall("".join(chat_format.gaps["assistant", "user"])))}
    separators = {engine.bos_id, engine.eos_id, engine.pad_id, *(engine.stop_ids or ())} - usual
    lead = sequence.overlapping(real_text(sequence)[0], turns[0].opens)
    follows_fragment = any(sequence.ids[at] in chat_format.closer_ids for at in lead)
    follows_fragment = follows_fragment and not opens_a_chat(sequence, engine, chat_format)
    for before, turn in zip([None, *turns], turns, strict=False):
        may_have_ended = before.role in ("user", "assistant") if before else follows_fragment
        if not may_have_ended or turn.role not in ("system", "user"):
            continue
        between = sequence.overlapping(before.end, turn.opens) if before else lead
        after_closer = [at for at in between if sequence.ids[at] in engine.marker_ids][1:]
        separating = [at for at in after_closer if sequence.ids[at] in separators]
        text = sequence.text[turn.start : turn.end]
        is_opening = text in opening_texts or text.strip() == (chat_format.default_system or "").strip()
        if separating and sequence.ids[separating[-1]] == engine.bos_id != engine.eos_id:
            yield separating[-1]
        elif separating or (turn.role == "system" and (is_opening or follows_fragment or not turn.is_closed)):
            yield sequence.overlapping(turn.opens, turn.start).start


def starts_of_texts(sequence: TokenSequence, engine: Engine) -> Iterator[int]:
    """After an end token: at a start token, or anywhere if all is trained. Chat formats have these in each round."""
    ids, masking = sequence.ids, sequence.masking
    if masking is None or not masking.is_causal or family(sequence.text):
        return
    opener = engine.bos_id if engine.bos_id in engine.wrapping.prefix else None
    for at in range(2, len(ids)):
        is_after_end = ids[at - 1] == engine.eos_id != ids[at] and at - 1 not in sequence.inserted
        if is_after_end and (ids[at] == opener or (masking.trains_all and opener is None)):
            yield at
