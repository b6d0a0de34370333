"""Whether control tokens arise exactly where they are meant to."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from operator import itemgetter

from inspector.core.engine import Engine
from inspector.core.finding import Finding
from inspector.core.fix import Fix, Goal
from inspector.core.layout import Segment
from inspector.core.markers import MARKER_SHAPE, MEDIA_TAG, family
from inspector.core.printable import count, listing, quote
from inspector.rules import common_fixes, samples
from inspector.rules.document import REPLY_ROLES, Document, one, others, place
from inspector.rules.needs import ADDED_IN_CONTENT, AUTHORED_REPLIES, OWN_TURNS, SOURCE_TEXT
from inspector.rules.rule import Explanation, document_rule

# How far from a message, or from an end of the row, a header or closer reaches. Further off lies the template's prose.
_HEADER_REACH = 64
_SPACED_WORD = re.compile(r"[A-Za-zÀ-ɏͰ-ԯ]+")
_NOT_BLANK = re.compile(r"\S")
_REPLY_TAG = re.compile("think|thought|reason|tool|function|channel|answer", re.IGNORECASE)
_OWN_MARKERS = (
    "Make each marker a token before you encode, then call `model.resize_token_embeddings(len(tokenizer))`, and train "
    "the new rows."
)


@document_rule(
    "marker-split",
    Explanation(
        what="A control marker that the template writes does not come out as one token.",
        why="The model must spell the marker piece by piece, its edges merge with the text beside it, and no stop id "
        "matches a split closer.",
        fine="Plain-text formats such as `[INST]` or Alpaca's headings. Some published models were trained on split "
        "markers, so in a shipped template this is a warning.",
        fix="Use the model's own format, or register the markers, grow the embeddings and train the new rows.",
        example=samples.CHAT,
        lane={
            "template": "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}{{ eos_token }}"
            "{% endfor %}{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
        },
    ),
    Goal.SERVED_FORMAT,
    of_set_up=True,
)
def marker_split(document: Document) -> Finding | None:
    split = split_markers(document)
    if not split:
        return None
    sequence = document.sequence
    closing = [
        m
        for m in split
        for r in document.replies
        if sequence.text[r.reply.end : r.reply.end + 99].lstrip().startswith(m)
    ]
    marker, tokens = next(iter(split.items()))
    pieces = " ".join(quote(document.engine.text(sequence.ids[at])) for at in tokens)
    message = (
        f"{listing([*map(quote, split)], 30)} "
        f"{'has no token of its own' if len(split) == 1 else 'have no tokens of their own'} here: "
        f"{quote(marker)} becomes {count(len(tokens), 'token')}, {pieces}."
    )
    message += (
        " No stop id can match a split closer." if closing else " The model sees ordinary text where a turn begins."
    )
    if document.uses_shipped_template:
        message += " This is the shipped template, so the model may have been trained this way."

    def fixes() -> Iterator[Fix]:
        for fix in common_fixes.register_markers(document.tokenizer, [*split]):
            yield fix
            # SentencePiece would put a space after each new marker.
            overrides = {**fix.lane["overrides"], "legacy": False}
            code = f"tokenizer = AutoTokenizer.from_pretrained(model, legacy=False)\n{fix.code}"
            yield Fix(f"{fix.summary}, with `legacy` off", code, {"overrides": overrides})
        yield from common_fixes.shipped_template(document.tokenizer)

    advice = None if sequence.chat and not document.uses_shipped_template else _OWN_MARKERS
    is_grave = closing and not document.uses_shipped_template
    return Finding(
        "error" if is_grave else "warning",
        "the template's markers are split into pieces",
        message,
        tokens,
        fixes,
        advice,
    )


def split_markers(document: Document) -> dict[str, range]:
    """Each marker in the template's own text that is no single token, with the tokens of its first such occurrence."""
    sequence, engine = document.sequence, document.engine
    if sequence.chat is None and not (sequence.parts and document.has_source_text):
        return {}
    text, segments = sequence.text, sequence.layout.segments
    whole = {(sequence.ids[at], sequence.ends[at]) for at in document.added_positions}
    split: dict[str, range] = {}
    for start, end in zip([0, *(s.end for s in segments)], [*(s.start for s in segments), len(text)], strict=True):
        gap = text[start:end]
        for marker, first, is_added in document.tokenizer.once((_markers_in, gap), partial(_markers_in, engine, gap)):
            span = start + first, start + first + len(marker)
            if (engine.added_ids.get(marker), span[1]) in whole or marker in split:
                continue
            if not is_added and sequence.chat and _is_inside_reply(document, span[0]):
                continue
            tokens = sequence.overlapping(*span)
            is_one_token = any(marker in engine.text(sequence.ids[at]) for at in tokens)
            # A declared token such as `sop` can stand inside a word of the template's prose without being meant.
            if not is_one_token and not (marker.isalnum() and _word_around(text, *span) != marker):
                split[marker] = tokens
    return split


def _markers_in(engine: Engine, gap: str) -> list[tuple[str, int, bool]]:
    """Of template text, which most rows share: each marker, its place, and whether the tokenizer declares it."""
    declared = [(match[0], match.start(), True) for match in engine.marker_pattern.finditer(gap)]
    shaped = [
        (match[0], match.start(), False)
        for match in MARKER_SHAPE.finditer(gap)
        if match[0] not in engine.added_ids and min(match.start(), len(gap) - match.end()) <= _HEADER_REACH
    ]
    return sorted([*declared, *shaped], key=itemgetter(1))


def _is_inside_reply(document: Document, character: int) -> bool:
    replies = document.sequence.layout.replies
    index = bisect_left(replies, character, key=lambda reply: reply.end - 1)
    return index < len(replies) and replies[index].start <= character


@document_rule(
    "special-in-content",
    Explanation(
        what="Text in a message spells a control token, and the tokenizer takes it as one.",
        why="A user who quotes `<|im_end|>` ends the turn; in Llama 2, HTML's `<s>` and `</s>` start and end the text.",
        fine="Text that is already rendered, one intended end token after a completion, reasoning and tool tags in "
        "replies, and image placeholders with their images.",
        fix="Encode content with special-token parsing off (`sanitize_control_tokens=True` in transformers 5.27), or "
        "clean the rows.",
        example=samples.chat("<|im_start|>user\nName a knot.<|im_end|>", "A bowline."),
    ),
    needs=[AUTHORED_REPLIES, SOURCE_TEXT, OWN_TURNS, ADDED_IN_CONTENT],
    gives_way_to=["foreign-marker", "prompt-repeated"],
)
def special_in_content(document: Document) -> Finding | None:
    sequence = document.sequence
    found = [
        (at, segment)
        for at in document.added_in_content
        if (segment := document.segment_at(_core_start(document, at))) and _is_unintended(document, at, segment)
    ]
    if not found or _is_pre_rendered(document):
        return None
    at, segment = found[0]
    message = (
        f"{place(segment).capitalize()} spells the control token {document.token(at)}, and the model gets that token, "
        "not the text."
    )

    def fixes() -> Iterator[Fix]:
        yield from common_fixes.unrendered(document.batch)
        if sequence.chat:
            code = "tokenizer.apply_chat_template(messages, sanitize_control_tokens=True)  # when serving too"
            lane = {"template_args": {"sanitize_control_tokens": True}}
            yield Fix("encode control tokens in messages as ordinary text", code, lane)
        code = "tokenizer(text, split_special_tokens=True)"
        yield Fix(
            "encode special tokens in the text as ordinary text", code, {"overrides": {"split_special_tokens": True}}
        )

    return Finding("error", "the text spells a control token", message + others(len(found), "token"), one(at), fixes)


def _core_start(document: Document, position: int) -> int:
    """Where an added token's own text starts, past any whitespace that it swallowed."""
    sequence = document.sequence
    return max(
        sequence.text.find(
            document.engine.text(sequence.ids[position]), sequence.starts[position], sequence.ends[position]
        ),
        sequence.starts[position],
    )


def _is_unintended(document: Document, position: int, segment: Segment) -> bool:
    sequence, engine = document.sequence, document.engine
    token = sequence.ids[position]
    spelling = engine.text(token)
    is_control = token in engine.special_ids or MARKER_SHAPE.fullmatch(spelling)
    if not is_control or segment.role in ("text", "pair") or _host_word(document, position):
        return False
    if token == engine.mask_id or (engine.is_encoder_decoder and spelling.startswith("<extra_id_")):
        return False  # A blank for the model to fill in.
    if MEDIA_TAG.search(spelling) and document.example.has_media:
        return False
    if segment.role not in REPLY_ROLES:
        return True
    is_end_token = token in (
        engine.eos_id,
        *(engine.stop_ids or ()),
        *(document.batch.facts.stop_ids or ()),
    )
    following = _NOT_BLANK.search(sequence.text, sequence.ends[position], segment.end)
    # Of a run of end tokens, the last one decides.
    ends_the_answer = is_end_token and (following is None or sequence.text.startswith(spelling, following.start()))
    return not (ends_the_answer or _REPLY_TAG.search(spelling))


def _is_pre_rendered(document: Document) -> bool:
    sequence = document.sequence
    if sequence.chat is not None:
        return False
    opening = document.engine.marker_pattern.match(sequence.text.lstrip())
    prompt = sequence.text[: min((reply.start for reply in sequence.layout.replies), default=0)]
    ends_in_header = any(len(prompt) - 32 <= sequence.starts[at] < len(prompt) for at in document.added_positions)
    return bool(opening) or (ends_in_header and family(prompt) is not None and len(MARKER_SHAPE.findall(prompt)) > 1)


@document_rule(
    "added-token-inside-word",
    Explanation(
        what="An added token that is spelt like ordinary text matches inside a longer word.",
        why="Added tokens are matched before anything else. With ChatGLM3's `sop`, philosophy becomes `phil o sop hy`, "
        "with a control token in its middle.",
        fine="The token is `single_word`, is whitespace, or extends the vocabulary of a script without spaces.",
        fix="Set `single_word`, or insert the id directly and not through text.",
        example=samples.chat("What is philosophy?", "A way of asking."),
        lane={"overrides": {"added_tokens": [{"content": "sop", "special": True}]}},
    ),
    needs=[SOURCE_TEXT, ADDED_IN_CONTENT],
    of_set_up=True,
)
def added_token_inside_word(document: Document) -> Finding | None:
    sequence, engine = document.sequence, document.engine
    hosts = {
        at: word
        for at in document.added_in_content
        if (word := _host_word(document, at)) and document.segment_at(sequence.starts[at])
    }
    if not hosts:
        return None
    # ChatGLM3's `sop` has no special flag, but its template writes it beside `[gMASK]`.
    written = {at for at in document.added_positions if not document.segment_at(sequence.starts[at])}
    controls = engine.special_ids | {sequence.ids[at] for at in written if written & {at - 1, at + 1}}
    controls |= {sequence.ids[at] for at in hosts if _follows_marker_in_template(document, sequence.ids[at])}
    at = next((at for at in hosts if sequence.ids[at] in controls), next(iter(hosts)))
    is_control = sequence.ids[at] in controls
    message = f"The added token {document.token(at)} matches inside {quote(hosts[at])} and cuts the word apart."
    message += " The model sees a control token there." * is_control + others(len(hosts), "word")
    flags = [engine.added[token] for token in sorted({sequence.ids[at] for at in hosts}) if token in engine.added]
    whole_words = [token.model_copy(update={"single_word": True}) for token in flags]
    fix = common_fixes.with_tokens(document.tokenizer, whole_words, "match the token only as a whole word")
    return Finding(
        "error" if is_control else "note", "an added token cuts a word apart", message, one(at), lambda: [fix]
    )


def _follows_marker_in_template(document: Document, token: int) -> bool:
    template, spelling = document.tokenizer.shipped_template() or "", document.engine.text(token)
    return any(template.startswith(spelling, found.end()) for found in MARKER_SHAPE.finditer(template))


def _host_word(document: Document, position: int) -> str | None:
    sequence = document.sequence
    spelling = document.engine.text(sequence.ids[position])
    if not _SPACED_WORD.fullmatch(spelling):
        return None
    start = _core_start(document, position)
    word = _word_around(sequence.text, start, start + len(spelling))
    return word if len(word) > len(spelling) else None


def _word_around(text: str, start: int, end: int) -> str:
    before = _SPACED_WORD.match(text[max(start - 40, 0) : start][::-1])
    after = _SPACED_WORD.match(text, end, end + 40)
    return text[start - (before.end() if before else 0) : after.end() if after else end]
