"""Adds to a batch what a server would send for each of its documents."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import cast

from inspector.core.batch import Batch
from inspector.core.case import Lane
from inspector.core.engine import Engine
from inspector.core.example import Chat, Example, Message
from inspector.core.layout import Layout, Reply, Segment
from inspector.core.rendering import RenderJob
from inspector.core.sequence import Insertion, TokenSequence
from inspector.core.serving import NoPrompt, Prompt, Serving, prompt_ends
from inspector.pipeline.given_ids import spelt
from inspector.pipeline.modelfile_fixes import ModelfileFixes
from inspector.pipeline.recovery import Recoverer
from inspector.serving.prompter import Answer, OtherVocabulary, OutsideSample, Prompter, Unusable
from inspector.serving.question import Question
from inspector.templates.lane_tokenizer import LaneTokenizer
from inspector.templates.roles import real_text

_MARK = "Probe0user"
_NO_MESSAGES = "the row has no messages, and no turn or prompt can be told in its text"


def with_serving(batch: Batch, build: Callable[[LaneTokenizer, Example], Batch]) -> tuple[Batch, Lane]:
    """Also the lane with the server's answers, so that its case gives the same report without the server."""
    tokenizer = cast(LaneTokenizer, batch.tokenizer)
    lane = tokenizer.lane
    documents = [part for sequence in batch.sequences for _, part in sequence.packed or [(0, sequence)]]
    is_other = False
    try:
        prompter = Prompter(tokenizer)
        prompts = {document: _prompt(batch, document, prompter) for document in documents}
        if not any(isinstance(prompt, Prompt) for prompt in prompts.values()):
            prompter.check_template()
    except OutsideSample:
        prompts = dict.fromkeys(documents, NoPrompt("the server was not asked about the rows outside the sample"))
    except OtherVocabulary:
        prompts, is_other = dict.fromkeys(documents, NoPrompt("the server has another vocabulary")), True
    except Unusable as unusable:
        return replace(batch, remarks=(*batch.remarks, unusable.remark)), lane
    record, modelfile, is_told = lane.model.server, prompter.modelfile, lane.model.stop_token_ids is not None
    serving = Serving(
        prompter.kind,
        prompter.name,
        prompter.is_asked and bool(record and record.is_running),
        prompts,
        prompter.start_ids,
        None if is_told else prompter.stop_ids,
        () if is_told or prompter.knows_stop_ids or prompter.stop_ids is None else batch.facts.stop_ids or (),
        tuple(filter(None, modelfile.stop_strings)) if modelfile else (),
        ModelfileFixes(build, batch, modelfile, prompter.start_ids) if modelfile else None,
    )
    if is_other:
        serving = replace(serving, start_ids=(), stop_ids=None, other_vocabulary=prompter.name)
    if record and prompter.answers:
        answered = lane.model.model_copy(update={"server": record.model_copy(update={"answers": prompter.answers})})
        lane = lane.model_copy(update={"model": answered})
    return replace(batch, serving=serving, remarks=(*batch.remarks, *prompter.remarks)), lane


def _prompt(batch: Batch, document: TokenSequence, prompter: Prompter) -> Prompt | NoPrompt:
    tokenizer = cast(LaneTokenizer, batch.tokenizer)
    if batch.example.has_media or document.media:
        return NoPrompt("the row has images, video or audio, for which each server writes placeholders of its own")
    if document.chat is None and document.recovery is None and batch.example.shape != "tokens":
        (read,), _ = Recoverer(tokenizer, batch.facts).recovered([document], [()])
        document = read if read.chat else document
    if document.recovery and document.recovery.starts_inside:
        return NoPrompt("the ids begin in the middle of a chat")
    found = (
        _last_prompt(document, document.chat, tokenizer)
        if document.chat
        else _plain_prompt(document, tokenizer.engine, prompter)
    )
    if isinstance(found, NoPrompt):
        return found
    chat, reply = found
    prompt = Prompt(document, chat, prompt_ends(document, reply))
    answer = prompter.answer(Question.of(chat, tokenizer.lane.template_args))
    if answer.refusal is not None:
        return prompt._replace(refusal=answer.refusal)
    return prompt._replace(served=_sequence(answer, document, reply, tokenizer, prompter), dropped=answer.dropped)


def _last_prompt(document: TokenSequence, chat: Chat, tokenizer: LaneTokenizer) -> tuple[Chat, Reply] | NoPrompt:
    reply = next((reply for reply in reversed(document.layout.replies) if reply.turn), None)
    if (reply := _coming_reply(document, chat, tokenizer) or reply) is None:
        return NoPrompt("the row has no reply, and no generation prompt")
    asked = replace(chat, messages=chat.messages[: reply.turn])
    return _as_sent(document, asked, reply, tokenizer) if document.recovery else (asked, reply)


def _as_sent(
    document: TokenSequence, read: Chat, reply: Reply, tokenizer: LaneTokenizer
) -> tuple[Chat, Reply] | NoPrompt:
    """Messages that were read off the text count only if the template makes that text of them again."""
    # A client sends no system message where the template wrote its own default.
    has_system = len(read.messages) > 1 and read.messages[0].role == "system"
    chats = [replace(read, messages=read.messages[1:])] * has_system + [read]
    start, bos = real_text(document)[0], tokenizer.engine.special.get("bos_token", "")
    is_plain = all(message.role in ("system", "user", "assistant") for message in read.messages)
    for opens, chat in product((True, False) if is_plain else (True,), chats):
        written = (tokenizer.attempt(RenderJob(chat, len(chat.messages), opens)) or "").removeprefix(bos)
        at = document.text.find(written, start) if written else -1
        is_at_the_start = at >= 0 and not document.text[start:at].replace(bos, "").strip()
        end = at + len(written)
        if is_at_the_start and not any(
            end < part.end <= reply.start for part in document.layout.segments if part.turn != reply.turn
        ):
            return chat, reply._replace(seam=end, start=max(reply.start, end)) if opens else reply
    if is_plain and document.recovery and document.recovery.departures:
        return read, reply
    return NoPrompt("the messages cannot be read back exactly from the text: give the row as messages")


def _coming_reply(document: TokenSequence, chat: Chat, tokenizer: LaneTokenizer) -> Reply | None:
    """For a prompt that the model is to answer itself, which ends in the generation prompt."""
    segments, turn = document.layout.segments, len(chat.messages)
    if not segments or not turn or chat.messages[-1].role == "assistant":
        return None
    is_generated = segments[-1].role == "assistant" and segments[-1].turn is None
    end = segments[-1].start if is_generated else document.ends[document.text_positions[-1]]
    closed, opened = (tokenizer.attempt(RenderJob(chat, turn, opens)) or "" for opens in (False, True))
    return Reply(end, end, turn) if opened and document.text[:end].endswith(opened.removeprefix(closed)) else None


def _plain_prompt(document: TokenSequence, engine: Engine, prompter: Prompter) -> tuple[Chat, Reply] | NoPrompt:
    """For a row in a format of plain text: its question is what stands inside the server's wrapping, if it has that."""
    probe = prompter.answer(Question(({"role": "user", "content": _MARK},)))
    before, is_written, after = probe.text.partition(_MARK)
    replies, text, bos = document.layout.replies, document.text, engine.special.get("bos_token", "")
    questions = [s for s in document.layout.segments if replies and s.role == "prompt" and s.end <= replies[0].start]
    wrapped = re.compile(f"(?:{re.escape(prompter.start_text)})?{re.escape(before)}(.+?){re.escape(after)}", re.DOTALL)
    inside = (
        (wrapped.fullmatch(text, 0, replies[0].start) if questions else wrapped.match(text)) if is_written else None
    )
    own = text[questions[0].start : questions[-1].end] if questions else ""
    if inside and (questions or after.strip()):
        question, reply = inside[1], replies[0] if questions else Reply(inside.end(), inside.end())
    elif own and not engine.marker_pattern.search(own.removeprefix(bos)):
        question, reply = own.removeprefix(bos), replies[0]
    else:
        return NoPrompt(_NO_MESSAGES, probe.text)
    return Chat(document.name, (Message({"role": "user", "content": question}),)), reply


def _sequence(
    answer: Answer, trained: TokenSequence, reply: Reply, tokenizer: LaneTokenizer, prompter: Prompter
) -> TokenSequence:
    """A start token stands in the text if it does in training's, so that the two lanes line up."""
    ids, start = answer.ids, prompter.start_text
    is_spelt = trained.text.startswith(start) and not answer.text.startswith(start)
    text, lead = (start + answer.text, ()) if is_spelt else (answer.text, prompter.start_ids)
    encoded = tokenizer.encode(text)
    inserted: dict[int, Insertion] = {}
    if ids and ids == trained.ids[: len(ids)]:
        starts, ends = trained.starts[: len(ids)], trained.ends[: len(ids)]
        text, inserted = trained.text[: ends[-1]], {at: why for at, why in trained.inserted.items() if at < len(ids)}
    elif ids == (*lead, *encoded.ids):
        starts, ends = (*[0] * len(lead), *encoded.starts), (*[0] * len(lead), *encoded.ends)
        inserted = dict.fromkeys(range(len(lead)), "automatic")
    else:
        text, starts, ends = spelt(tokenizer.engine, ids)
    layout = Layout(text, tuple(_segments(text, trained.layout, reply)))
    return TokenSequence(trained.name, layout, ids, starts, ends, inserted=inserted)


def _segments(text: str, trained: Layout, reply: Reply) -> Iterator[Segment]:
    """Where the trained messages stand in the served text. It serves only to line up the two lanes."""
    done = 0
    for segment in trained.segments:
        if segment.end > reply.start or segment.start >= reply.start:
            yield segment._replace(start=len(text), end=len(text))
            return
        content, before = trained.text[segment.start : segment.end], trained.text[: segment.start][-1:]
        start = (
            text.find(before + content, done) + len(before)
            if before + content in text[done:]
            else text.find(content, done)
        )
        if start >= 0 and content:
            done = start + len(content)
            yield segment._replace(start=start, end=done)
