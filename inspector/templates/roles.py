"""Gives a document of given ids its segments and replies: from its turns, or failing that from its labels."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from inspector.core.engine import Engine
from inspector.core.example import Chat, Message
from inspector.core.layout import Layout, Reply, Segment
from inspector.core.markers import REASONING_TAG, REASONING_TAGS
from inspector.core.printable import quote
from inspector.core.rendering import Departure, ReplyRendering
from inspector.core.sequence import IGNORED, Recovery, TokenSequence
from inspector.templates.chat_format import START, ChatFormat
from inspector.templates.turns import Turn, before_unexplained, departures, is_marked, written_after_header

# What a rollout's environment writes into a reply, and masks: a tool's result in a pair of tags.
_TAGGED = re.compile(r"\s*<([\w:|-]+)>.*</\1>\s*", re.DOTALL)


def real_text(document: TokenSequence) -> tuple[int, int]:
    """Its bounds, without the padding."""
    (positions,) = document.documents
    return (document.starts[positions[0]], document.ends[positions[-1]]) if positions else (0, 0)


def by_turns(document: TokenSequence, turns: list[Turn], engine: Engine, chat_format: ChatFormat) -> TokenSequence:
    text, last = document.text, turns[-1]
    if turn := before_unexplained(text, turns, engine, chat_format):
        return _with_unknown_turn(document, turn, engine, chat_format)
    lead = _lead(document, turns[0], engine, chat_format)
    if lead and turns[0].role != "assistant" and opens_a_chat(document, engine, chat_format):
        lead = lead._replace(role="system", turn=0)
    messages, layout = _laid_out(document, lead, turns, engine, chat_format)
    (positions,) = document.documents
    has_inner_padding = any(at in positions for at in document.inserted)
    is_comparable = not has_inner_padding and all(_is_distinct(engine, turn.header) for turn in turns)
    asked = next((turn for turn in reversed(turns) if turn.role == "assistant"), None)
    recovery = Recovery(
        departures=tuple(departures(text, turns, engine, chat_format, is_whole=not lead)) if is_comparable else None,
        starts_inside=lead is not None and lead.role != "system",
        ends_inside=document.labels is not None and not (last.is_closed and last.role == "assistant"),
        header_ids=tuple(document.ids[at] for at in document.overlapping(asked.opens, asked.start)) if asked else (),
    )
    return replace(
        document,
        layout=layout,
        chat=Chat(document.name, tuple(messages)),
        renderings=tuple(_last_rendering(text, turns, layout.replies, chat_format)),
        # The rest of a turn that began in another sequence may be anybody's.
        masking=document.masking and document.masking._replace(other_roles=frozenset({"text"})),
        recovery=recovery,
    )


def _laid_out(
    document: TokenSequence, lead: Segment | None, turns: list[Turn], engine: Engine, chat_format: ChatFormat
) -> tuple[list[Message], Layout]:
    text, segments = document.text, [lead] if lead else []
    messages = [_message("system", text[lead.start : lead.end])] if lead and lead.role == "system" else []
    replies: list[Reply] = []
    # A template may write a reply's reasoning and its answer under a header each.
    for role, group in groupby(turns, key=lambda turn: turn.role if turn.role == "assistant" else turn):
        own, number = [*group], len(messages)
        contents = [(written_after_header(text, turn, chat_format), turn.end) for turn in own]
        if role != "assistant":
            segments.append(Segment(*contents[0], own[0].role, number))
        elif own == turns[-1:] and _is_generation_prompt(document, own[0], chat_format):
            continue
        else:
            for start, end in contents:
                segments += _reply_segments(document, engine, start, end, number)
            is_open = bool(chat_format.closer_ids) and not own[-1].is_closed
            replies.append(Reply(own[0].start, own[-1].end, number, _seam(text, own[0], chat_format), is_open=is_open))
        messages.append(_message(own[0].role, text[slice(*contents[-1])]))
    replies = _with_targets(document, replies, ends_in_reply=turns[-1].role == "assistant")
    return messages, Layout(text, tuple(segments), tuple(replies))


def _is_generation_prompt(document: TokenSequence, last: Turn, chat_format: ChatFormat) -> bool:
    """With no labels, that includes what it pre-fills, under either setting of a reasoning switch."""
    if last.start == last.end and not last.is_closed:
        return True
    rest = document.text[last.opens + len(last.header) : real_text(document)[1]]
    prefilled = (chat_format.generation_prompt or "").rpartition(last.header)[2]
    return document.labels is None and (rest == prefilled or not REASONING_TAG.sub("", rest).strip())


def _with_unknown_turn(document: TokenSequence, turn: Turn, engine: Engine, chat_format: ChatFormat) -> TokenSequence:
    """What follows may be a tool's turn, in a form that no probe showed. Trained, it is a headless reply."""
    start, end = turn.end, turn.stop
    header = next(header for header, role in reversed([*chat_format.headers.items()]) if role == "assistant")
    opener = engine.marker_pattern.match(header)
    at = document.text.find(opener[0], start, end) if opener else -1
    at = start if at < 0 and turn.role == "user" else at
    masks_prompts = document.masking is not None and not document.masking.trains_all
    is_reply = at >= 0 and masks_prompts and any(map(document.is_trained, document.overlapping(at, end)))
    found = (Departure(at, document.text[at:end], header),) if is_reply else None
    reason = f"{quote(document.text[start:end], 40)} stands under no header of the chat template"
    return replace(document, layout=by_labels(document, engine), recovery=Recovery(reason, found))


def _message(role: str, content: str) -> Message:
    return Message({"role": role, "content": content})


def _is_distinct(engine: Engine, header: str) -> bool:
    """Whether no message is likely to quote it."""
    return is_marked(engine, header) or header.startswith("[")


def opens_a_chat(document: TokenSequence, engine: Engine, chat_format: ChatFormat) -> bool:
    """Whether text before the first header is system text or a tool list, and not the rest of a turn."""
    first = next(token for at in document.documents[0] if engine.text(token := document.ids[at]).strip())
    is_opener = first in engine.marker_ids - chat_format.closer_ids or first == engine.bos_id != engine.eos_id
    return is_opener or (
        chat_format.has_bare_system and not engine.marker_pattern.search(chat_format.gaps[START, "system"][0])
    )


def _lead(document: TokenSequence, first: Turn, engine: Engine, chat_format: ChatFormat) -> Segment | None:
    """The text before the first header, if it is more than the template writes there."""
    tokens = document.overlapping(real_text(document)[0], first.opens)
    before = document.text[real_text(document)[0] : first.opens]
    openings = (gap for (role, _), gaps in chat_format.gaps.items() if role == START for gap in gaps)
    rest = engine.marker_pattern.sub("", before).strip()
    has_closer = any(document.ids[at] in chat_format.closer_ids - {engine.bos_id} for at in tokens)
    if not has_closer and (not rest or any(rest in engine.marker_pattern.sub("", gap) for gap in openings)):
        return None
    words = [at for at in tokens if document.ids[at] not in engine.marker_ids] or [*tokens]
    return Segment(document.starts[words[0]], min(document.ends[words[-1]], first.opens), "text")


def _seam(text: str, turn: Turn, chat_format: ChatFormat) -> int:
    prefilled = (chat_format.generation_prompt or "").rpartition(turn.header)[2]
    after = turn.opens + len(turn.header)
    return after + len(prefilled) if prefilled.strip() and text.startswith(prefilled, after) else turn.start


def _reply_segments(document: TokenSequence, engine: Engine, start: int, end: int, turn: int) -> Iterator[Segment]:
    """Without what is masked on purpose: a pre-filled opening, reasoning that is only context, or a tool's result."""
    tokens = document.overlapping(start, end)
    has_masked = IGNORED in document.aligned_labels[tokens.start : tokens.stop]
    runs = [(is_trained, [*run]) for is_trained, run in groupby(tokens, document.is_trained)] if has_masked else []
    done = start
    for is_trained, run in runs if len(runs) > 1 else ():
        first, last = max(document.starts[run[0]], start), min(document.ends[run[-1]], end)
        masked = document.text[first:last]
        is_reasoning = first == start and any(
            masked.strip() == a or masked.rstrip().endswith(b) for a, b in REASONING_TAGS
        )
        edge = (document.ids[at] for at in (run[0] - 1, run[0]))
        is_set_apart = start < first and last < end and any(token in engine.special_ids for token in edge)
        if not is_trained and (is_reasoning or is_set_apart or _TAGGED.fullmatch(masked)):
            yield from [Segment(done, first, "assistant", turn)] * (first > done)
            yield Segment(first, last, "context" if is_reasoning else "tool", turn)
            done = last
    if done < end or done == start:
        yield Segment(done, end, "assistant", turn)


def _with_targets(document: TokenSequence, replies: list[Reply], *, ends_in_reply: bool) -> list[Reply]:
    """A reply with no label at all is context, unless nothing follows for which it could be."""

    def is_target(reply: Reply) -> bool:
        tokens = document.overlapping(reply.start, reply.end + (reply.start == reply.end))
        is_last = ends_in_reply and reply is replies[-1]
        return document.labels is None or is_last or any(map(document.is_trained, tokens))

    return [reply._replace(is_target=is_target(reply)) for reply in replies]


def _last_rendering(
    text: str, turns: Sequence[Turn], replies: Sequence[Reply], chat_format: ChatFormat
) -> Iterator[ReplyRendering]:
    """The last reply beside the generation prompt that would precede it."""
    prompt = chat_format.generation_prompt or ""
    turn = next((turn for turn in turns if replies and turn.start == replies[-1].start), None)
    if turn and turn.header in prompt and turn.is_closed and replies[-1].turn is not None:
        prefilled = prompt.rpartition(turn.header)[2]
        asked = text[: turn.opens] + turn.header + prefilled if prefilled.strip() else text[: turn.start]
        yield ReplyRendering(replies[-1].turn, asked, text)


def by_labels(document: TokenSequence, engine: Engine) -> Layout:
    masking = document.masking
    if masking is None or not masking.is_causal:
        return Layout(document.text, (Segment(0, len(document.text), "text"),))
    segments: list[Segment] = []
    replies = []
    for is_trained, group in groupby(document.text_positions, lambda at: masking.trains_all or document.is_trained(at)):
        run = list(group)
        start = max(document.starts[run[0]], segments[-1].end if segments else 0)
        role = "text" if masking.trains_all else "answer" if is_trained else "prompt"
        segments.append(Segment(start, document.ends[run[-1]], role))
        # The newline after a masked closer is trained alone, and is no answer.
        if role == "answer" and any(engine.text(document.label(at)).strip() for at in run):
            last = next((at for at in reversed(run) if _is_reply_text(engine, document.label(at))), None)
            replies.append(Reply(start, start if last is None else document.ends[last]))
    return Layout(document.text, tuple(segments), tuple(replies))


def _is_reply_text(engine: Engine, token: int) -> bool:
    is_control = token in engine.marker_ids and (token in engine.special_ids or token in (engine.stop_ids or ()))
    return not is_control and bool(engine.text(token).strip())
