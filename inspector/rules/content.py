"""Whether the row's own text is what its author meant: whole, undamaged, and not rendered before."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from inspector.core.example import Chat
from inspector.core.fields import FieldPath, value_at
from inspector.core.finding import Finding
from inspector.core.fix import Fix
from inspector.core.intent import is_plain_mojibake
from inspector.core.layout import Segment
from inspector.core.markers import MARKER_SHAPE, REASONING_TAGS, family
from inspector.core.prerendered import CLOSER, CODE, goes_on_at, rendered_turns, trailing_closer
from inspector.core.printable import quote
from inspector.core.sequence import ReplyTokens
from inspector.rules import common_fixes, samples
from inspector.rules.document import REPLY_ROLES, Document, one, others, place
from inspector.rules.needs import TRAINING
from inspector.rules.rule import Explanation, document_rule

_TAGS = re.compile("|".join(re.escape(tag) for pair in REASONING_TAGS for tag in pair))
_ANSWER_HEADING = re.compile(
    r"(?:(?:^|\n)(?:#+ *)?(?:Response|Assistant|ASSISTANT|Answer|Output):|ASSISTANT:|\[/INST\]"
    r"|(?:<\|im_start\|>|<\|start_header_id\|>|<\|start_of_role\|>)assistant|<start_of_turn>model|<[|｜][Aa]ssistant[|｜]>)"
    r"(?:\s|<\|end_header_id\|>|<\|end_of_role\|>)*$"
)
# Mojibake always has two such characters in a row. Most text has not, and is spared the library's longer test.
_MAYBE_MISREAD = re.compile("[\x80-\u052f\u2010-\u25ff]{2}|[ÃÂ] ")
_GUESSES = ("restore_byte_a0", "replace_lossy_sequences", "decode_inconsistent_utf8", "fix_c1_controls")
_LOST = re.compile("(?<![\"'“‘(])[\ufffd\0]|[\ufffd\0](?![\"'”’)])")
_TURN_HEADING = re.compile(r"(?im)^(?:#+ *)?(?:human|user|question|instruction|q):")
_LONGER_THAN_AN_ECHO = 200


@document_rule(
    "answer-empty",
    Explanation(
        what="A trained reply has no text, reasoning or tool call, or a formatted text stops at its answer's heading.",
        why="The model learns to answer with nothing. A formatting function that forgets the answer does this to every "
        "row.",
        fine="A tool call with no text beside it, and a row that the trainer drops.",
        fix="Fill in the answer, or filter such rows out before training.",
        example={"prompt": "Name a knot.", "completion": "\n"},
    ),
    needs=[TRAINING],
    gives_way_to=["content-dropped", "repr-in-text"],
)
def answer_empty(document: Document) -> Finding | None:
    sequence = document.sequence
    if document.is_fragment:
        return None
    if not document.replies:
        return _ends_at_heading(document) if document.masking.trains_all and sequence.chat is None else None
    empty = [reply for reply in document.trained_replies if _is_empty(document, reply)]
    if not empty:
        return None
    turn = empty[0].reply.turn
    message = f"{'The answer' if turn is None else f'Message {turn + 1}'} is empty, and the row is kept."
    message += f" The model learns to stop without answering.{others(len(empty), 'reply', 'replies')}"
    at = min(empty[0].tokens.start if empty[0].closer is None else empty[0].closer, len(sequence) - 1)
    return Finding("warning", "an empty answer is trained", message, one(at))


def _is_empty(document: Document, reply: ReplyTokens) -> bool:
    chat, (start, end, turn, *_) = document.sequence.chat, reply.reply
    if end - start > 200 or (chat and turn is not None and chat.messages[turn].fields.get("tool_calls")):
        return False
    text = document.sequence.text[start:end]
    if chat and not document.sequence.own_format:  # A template may write words of its own around a reply.
        own = [segment for segment in document.sequence.layout.segments if segment.turn == turn]
        text = "".join(document.sequence.text[segment.start : segment.end] for segment in own) if own else text
    engine = document.engine
    text = CLOSER.sub(lambda closer: closer[0] * (closer[0] not in engine.added_ids), text)
    return not _TAGS.sub("", text).replace(engine.special.get("eos_token", ""), "").strip()


def _ends_at_heading(document: Document) -> Finding | None:
    sequence, (real,) = document.sequence, document.sequence.documents
    closers = 0
    while closers < len(real) and (document.is_blank(at := real[-1 - closers]) or _is_closer(document, at)):
        closers += 1
    end = sequence.ends[real[-1 - closers]] if closers < len(real) else 0
    heading = _ANSWER_HEADING.search(sequence.text, max(end - 80, 0), end)
    if heading is None or not heading.start() or document.recovery.is_cut:
        return None
    message = (
        f"The text stops at {quote(heading[0].strip())}, with no answer after it. The model learns to stop without "
        "answering."
    )
    advice = "Check that the function which formats your rows writes the answer's column after this heading."
    return Finding(
        "warning",
        "the text stops where its answer should begin",
        message,
        sequence.overlapping(*heading.span()),
        advice=advice,
        kind="heading",
    )


def _is_closer(document: Document, position: int) -> bool:
    token = document.sequence.ids[position]
    return token == document.engine.eos_id or bool(CLOSER.fullmatch(document.engine.text(token)))


@document_rule(
    "foreign-marker",
    Explanation(
        what="A message holds another chat format's markers as plain text: at the end of a reply, or as whole turns.",
        why="The row was rendered by a template before, and is now rendered again. The model learns to write markers "
        "that mean nothing to it, and that no server removes.",
        fine="A marker that the message quotes or talks about.",
        fix="Keep plain messages in the dataset, and leave the template to the trainer.",
        example=samples.chat("Name a knot.", "A bowline.<|eot_id|>"),
    ),
    needs=[TRAINING],
)
def foreign_marker(document: Document) -> Finding | None:
    sequence = document.sequence
    found = [
        (segment, start)
        for segment in sequence.layout.segments
        if segment.part == "content" and segment.role != "text" and (start := _leftover(document, segment)) is not None
    ]
    # A prompt that is wholly in one format is no leftover. Whether it suits the model is another rule's matter.
    if not found or (sequence.chat is None and family(sequence.text)):
        return None
    segment, start = next((pair for pair in found if pair[0].role in REPLY_ROLES), found[0])
    is_reply = segment.role in REPLY_ROLES
    effect = "learns to write it as text" if is_reply else "is trained on a prompt that it will never get"
    message = (
        f"{place(segment).capitalize()} holds {quote(sequence.text[start : segment.end], 48)}. That comes from a chat "
        f"template, so the row was rendered before. The model {effect}.{others(len(found), 'message')}"
    )
    return Finding(
        "error" if is_reply else "warning",
        "the row was rendered by a chat template before",
        message,
        sequence.overlapping(start, min(start + 12, segment.end)),
        lambda: common_fixes.unrendered(document.batch),
    )


def _leftover(document: Document, segment: Segment) -> int | None:
    """Where a template's text begins in the segment. This tokenizer's own markers are another rule's matter."""
    text = document.sequence.text[segment.start : segment.end]
    if "<" not in text and "INST]" not in text and "### " not in text:
        return None
    start = 0 if document.sequence.chat and rendered_turns(text) else None
    if start is None and segment.role in REPLY_ROLES:
        start = goes_on_at(text)
        start = trailing_closer(text) if start is None else start
    marker = None if start is None else MARKER_SHAPE.search(text, start)
    if start is None or (
        marker and document.engine.token_id(marker[0]) in document.engine.marker_ids and marker[0] != "<s>"
    ):
        return None
    return segment.start + start


@document_rule(
    "text-damaged",
    Explanation(
        what="Text was read in the wrong encoding (`cafÃ©` for `café`), or holds U+FFFD or a NUL character.",
        why="The model learns the damage as if it were spelling, and writes it back.",
        fine="Real text that only looks like it, damage that is quoted as code, and joiners in emoji and scripts.",
        fix="Read the source again in its own encoding, usually UTF-8, or repair it with `ftfy.fix_encoding`.",
        example=samples.chat("Where shall we meet?", "At the cafÃ©."),
    ),
)
def text_damaged(document: Document) -> Finding | None:
    sequence = document.sequence
    if document.has_source_words or (sequence.text.isascii() and "\0" not in sequence.text):
        return None
    found = [(segment, *damage) for segment in sequence.layout.segments if (damage := _damage(document, segment))]
    if not found:
        return None
    segment, at, cause = found[0]
    shown = quote(sequence.text[max(at - 12, segment.start) : min(at + 12, segment.end)])
    message = f"{place(segment).capitalize()} has {shown}: {cause}. The model learns the damage as if it were spelling."
    tokens = sequence.overlapping(at, at + 1) or None
    message += others(len(found), "message")
    return Finding("warning", "the text is damaged", message, tokens, lambda: _mended(document))


def _damage(document: Document, segment: Segment) -> tuple[int, str] | None:
    text = CODE.sub(
        lambda code: code[0] if "\0" in code[0] else " " * len(code[0]),
        document.sequence.text[segment.start : segment.end],
    )
    if _MAYBE_MISREAD.search(text) and (mended := _in_its_own_encoding(text)) != text:
        at = next((at for at, (old, new) in enumerate(zip(text, mended, strict=False)) if old != new), 0)
        return (
            segment.start + at,
            f"UTF-8 that was read in another encoding, for {quote(mended[max(at - 12, 0) : at + 8])}",
        )
    # Ids that were cut or sampled may end in the middle of a character.
    for lost in _LOST.finditer(text) if "\0" in text or "\ufffd" in text else ():
        tokens = document.sequence.overlapping(segment.start + lost.start(), segment.start + lost.end())
        if lost[0] == "\0":
            return segment.start + lost.start(), "a NUL character"
        if document.has_source or "\ufffd" in document.engine.spelling([document.sequence.ids[at] for at in tokens]):
            return segment.start + lost.start(), "U+FFFD, which stands where a decoder lost a character"
    return None


def _in_its_own_encoding(text: str, *, may_guess: bool = True) -> str:
    from ftfy import TextFixerConfig, fix_encoding

    guesses: dict[str, Any] = dict.fromkeys(_GUESSES, may_guess)
    return fix_encoding(text, TextFixerConfig(explain=False, **guesses))


def _mended(document: Document) -> Iterator[Fix]:
    row, sequences = document.example.row, document.batch.sequences
    fields = {segment.field for sequence in sequences for segment in sequence.layout.segments if segment.field}
    texts = {field: text for field in fields if isinstance(text := value_at(row, field), str)}
    # The library's guesses would take the `Ã ` of `IRMÃ E` for an `à` that has lost a byte.
    exact = partial(_in_its_own_encoding, may_guess=False)
    mended = {field: " ".join(map(exact, exact(text).split(" "))).replace("\0", "") for field, text in texts.items()}
    if edits := {field: text for field, text in mended.items() if text != texts[field]}:
        is_exact = all(text == exact(texts[field]) for field, text in edits.items())
        is_certain = is_exact and is_plain_mojibake(document.example, edits)
        code = 'text = " ".join(map(ftfy.fix_encoding, text.split(" "))).replace("\\0", "")'
        yield Fix("mend the text", code, fields=edits, repairs=is_certain)


@document_rule(
    "prompt-repeated",
    Explanation(
        what="An answer starts with the prompt's own turns, so that they stand in the row twice.",
        why="The second copy is trained as part of the answer, so the model learns to write the user's turn first.",
        fine="The trainer takes the shared opening off, or the reply only echoes a short question.",
        fix="Keep only the reply in the answer's column, or remove the `prompt` column.",
        example={
            "prompt": "Human: Name a knot.\nAssistant:",
            "completion": "Human: Name a knot.\nAssistant: A bowline.",
        },
    ),
    needs=[TRAINING],
)
def prompt_repeated(document: Document) -> Finding | None:
    chat = document.sequence.chat
    repeated = _repeated_turns(document, chat) if chat else _repeated_text(document)
    if repeated is None:
        return None
    start, end = repeated
    message = (
        f"The answer begins with the prompt again: {quote(document.sequence.text[start:end])}. That copy is trained, "
        "so "
        "the model learns to repeat the user's turn before it replies."
    )
    tokens = document.sequence.overlapping(start, end)
    return Finding("error", "the answer repeats the prompt", message, tokens, lambda: _without_repeat(document))


def _repeats(chat: Chat) -> int:
    """How many of the answer's first messages are the prompt's last."""
    said = [(message.role, message.fields.get("content")) for message in chat.messages] if chat.first_target else []
    prompt, answer = said[: chat.first_target], said[chat.first_target : -1]
    spoken = [turn for turn in prompt if turn[0] != "system"]
    head = next((at for at, turn in enumerate(answer) if turn[0] != "system"), 0)
    return head + len(spoken) if spoken and answer[head : head + len(spoken)] == spoken else 0


def _repeated_turns(document: Document, chat: Chat) -> tuple[int, int] | None:
    turns = range(chat.first_target, chat.first_target + _repeats(chat))
    own = [segment for segment in document.sequence.layout.segments if segment.turn in turns] if turns else []
    return (own[0].start, own[-1].end) if own else None


def _repeated_text(document: Document) -> tuple[int, int] | None:
    sequence = document.sequence
    start = sequence.layout.replies[0].start if sequence.layout.replies and document.has_source else 0
    prompt, answer = sequence.text[:start].strip(), sequence.text[start:].lstrip()
    if not prompt or not answer.startswith(prompt):
        return None
    is_shared = len(document.batch.sequences) > 1 and all(s.text.count(prompt) > 1 for s in document.batch.sequences)
    has_turns = family(prompt) or _TURN_HEADING.search(prompt)
    goes_on = document.engine.marker_pattern.sub("", answer[len(prompt) :]).strip()
    at = len(sequence.text) - len(answer)
    is_whole_prompt = has_turns or (is_shared and " " in prompt) or len(prompt) > _LONGER_THAN_AN_ECHO
    return (at, at + len(prompt)) if goes_on and is_whole_prompt else None


def _without_repeat(document: Document) -> Iterator[Fix]:
    row = document.example.row
    edits: dict[FieldPath, object] = {}
    is_copy = True
    for sequence in document.batch.sequences:
        if sequence.chat and (number := _repeats(sequence.chat)):
            origin = sequence.chat.messages[sequence.chat.first_target].origin
            edits |= {origin[:-1]: value_at(row, origin[:-1])[number:]} if origin else {}
            turns, first = [message.fields for message in sequence.chat.messages], sequence.chat.first_target
            is_copy &= all(turn in turns[:first] for turn in turns[first : first + number])
        for segment in sequence.layout.segments if sequence.chat is None else ():
            if segment.role == "answer" and segment.field and not segment.offset:
                prompt = sequence.text[: segment.start].strip()
                edits[segment.field] = value_at(row, segment.field).lstrip().removeprefix(prompt)
    if edits:
        # An answer in plain text may have been asked to repeat its prompt.
        is_certain = is_copy and bool(document.example.chats)
        yield Fix(
            "keep only the reply in the answer", "answer = answer[len(prompt):]", fields=edits, repairs=is_certain
        )
