"""An answer that is a span of a passage, in the windows of transformers' `run_qa.py`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from inspector.core.engine import Engine
from inspector.core.errors import InspectorError
from inspector.core.example import MalformedRow, Piece
from inspector.core.fields import FieldPath
from inspector.core.layout import layout_of
from inspector.core.printable import count, quote
from inspector.core.sequence import Tokens, TokenSequence
from inspector.core.targets import Span, WrittenAnswer
from inspector.inputs.columns import Columns, text_piece
from inspector.recipes import parts
from inspector.recipes.common_fixes import option
from inspector.recipes.draft import Draft
from inspector.recipes.generic.options import GenericOptions
from inspector.recipes.generic.untrained import wrapped
from inspector.recipes.recipe import Limit, RowDropped
from inspector.recipes.tasks.task import TRUNCATION_LINE, RowTask, whole_number
from inspector.templates.lane_tokenizer import LaneTokenizer

_PASSAGES, _TEXTS, _STARTS = ("context", "passage"), ("answer", "answer_text"), ("answer_start", "start")
_USUAL_LIMIT = 384
_PASSAGE_FIRST = "This tokenizer pads on the left, so `run_qa.py` puts the passage first. Here it is shown second."


def _fits(columns: Columns, _: Engine | None) -> bool:
    answers = columns.structured("answers")
    first = answers[0] if isinstance(answers, list) and answers else answers
    has_offsets = answers == [] or (isinstance(first, dict) and "answer_start" in first)
    return "question" in columns and bool(columns.first(*_PASSAGES) and (has_offsets or columns.first(*_STARTS)))


def _answer(columns: Columns) -> tuple[str, int, FieldPath | None] | None:
    """The first, which is the one that is trained: its text, its offset, and where the row has that."""
    answers, path = columns.structured("answers"), columns.path("answers")
    if isinstance(answers, list) and all(isinstance(answer, dict) for answer in answers):
        if not answers:
            return None
        text, start, path = answers[0].get("text"), answers[0].get("answer_start"), (*path, 0, "answer_start")
    elif isinstance(answers, dict):
        text, start, path = answers.get("text"), answers.get("answer_start"), (*path, "answer_start")
    else:
        name = columns.first(*_STARTS) or "answer_start"
        text, start, path = columns[columns.first(*_TEXTS) or "answer"], columns[name], columns.path(name)
    if isinstance(start, list) and isinstance(text, list):
        if not (start and text):
            return None
        text, start, path = text[0], start[0], (*path, 0)
    offset = whole_number(start, "answer_start")
    if not text and offset <= 0:
        return None
    is_editable = not isinstance(columns[str(path[0])], str)
    return text_piece(text, "answer", ("answers", "text")).text, offset, path if is_editable else None


def _build(columns: Columns, tokenizer: LaneTokenizer, options: GenericOptions, limit: int | None) -> list[Draft]:
    asked, passage = (
        columns.piece("question", "question"),
        columns.piece(columns.first(*_PASSAGES) or "context", "passage"),
    )
    question = asked._replace(text=asked.text.lstrip(), offset=len(asked.text) - len(asked.text.lstrip()))
    answer, whole = _answer(columns), tokenizer.encode(passage.text)
    if not whole.ids:
        raise MalformedRow("the passage is empty", "The passage has no token, so no answer can lie in it.")
    automatic = sum(not isinstance(item, str) for item, _ in tokenizer.engine.wrapping.pair_layout)
    room = (limit or _USUAL_LIMIT) - automatic - len(tokenizer.encode(question.text).ids)
    stretches = [*_stretches(len(whole.ids), room, options.stride)]
    if len(stretches) > (most := tokenizer.access.limits.sequences):
        raise InspectorError(f"The passage makes more than {most:,} windows. Raise max_length, or lower the stride.")
    windows = [_window(tokenizer, question, passage, stretch) for stretch in stretches]
    spans = [answer and _positions(window, passage, answer[1], answer[1] + len(answer[0])) for window in windows]
    for number, (window, span) in enumerate(zip(windows, spans, strict=True)):
        window.name = f"window-{number}" if len(windows) > 1 else "main"
        start = tokenizer.engine.special_id("cls_token")
        none = (window.ids.index(start) if start in window.ids else 0,) * 2
        written = WrittenAnswer(*answer[:2], passage.text, answer[2], any(spans)) if answer and not number else None
        window.target = replace(_drawn(window, tokenizer.engine, *(span or none)), written=written)
    windows[0].remarks += [_PASSAGE_FIRST] * (tokenizer.engine.config.get("padding_side") == "left")
    return windows


def _stretches(length: int, room: int, stride: int) -> Iterator[range]:
    if length > room <= stride:
        lower = max(room // 3, 0)
        raise RowDropped(
            "the stride leaves no room for the passage",
            f"Beside the question, a window has room for {count(max(room, 0), 'token')} of the passage, and windows "
            f"are to overlap by {stride:,}. The tokenizer stops with an error.",
            fixes=[option(f"lower the stride to {lower}", f"tokenizer(..., stride={lower})", stride=lower)],
            stops_trainer=True,
            advice="Raise max_length, lower the stride, or shorten the question.",
        )
    for start in range(0, length, room - stride if length > room else length):
        yield range(start, min(start + room, length))
        if start + room >= length:
            return


def _window(tokenizer: LaneTokenizer, question: Piece, passage: Piece, tokens: range) -> Draft:
    """Its tokens are a stretch of the whole passage's, and no encoding of its own text."""
    ids, starts, ends = tokenizer.encode(passage.text)
    first = starts[tokens.start] if tokens.start else 0
    last = ends[tokens[-1]] if tokens.stop < len(ids) else len(passage.text)
    sequence = Draft("", layout_of([question, passage._replace(text=passage.text[first:last], offset=first)]))
    seam = len(question.text)

    def encode_side(side: int) -> None:
        if not side:
            parts.encode_part(tokenizer, sequence, 0, seam)
            return
        sequence.joins += [seam] * bool(seam)
        sequence.ids += ids[tokens.start : tokens.stop]
        sequence.starts += [starts[at] - first + seam for at in tokens]
        sequence.ends += [ends[at] - first + seam for at in tokens]

    return wrapped(tokenizer, sequence, [seam, len(sequence.text)], True, encode_side)


def _positions(window: Draft, passage: Piece, start: int, end: int) -> tuple[int, int] | None:
    """From the last token that begins by `start` to the first that reaches `end`. None if either is outside."""
    own = window.layout.segments[-1]
    inside = [at for at in window.text_positions if window.starts[at] >= own.start]

    def begins(at: int) -> int:
        """Offsets leave out the space that a token begins with."""
        text = window.text[window.starts[at] : window.ends[at]]
        return window.ends[at] - len(text.lstrip(" ")) - own.start + own.offset

    first = next((at for at in reversed(inside) if begins(at) <= start), None)
    last = next((at for at in inside if window.ends[at] - own.start + own.offset >= end), None)
    return None if first is None or last is None else (first, last)


def _drawn(sequence: Tokens, engine: Engine, first: int, last: int) -> Span:
    inside = range(len(sequence))
    is_none = first == last and first in inside and sequence.ids[first] in engine.special_ids - {engine.unk_id}
    spelt = engine.codec.decode([it for it in sequence.ids[first : last + 1] if engine.piece(it) is not None])
    captions = {first: "no answer" if is_none else "start, end"} if first == last else {first: "start", last: "end"}
    return Span(
        summary="no answer here" if is_none else f"the answer is {quote(spelt.strip(), 40)}",
        trained={at for at in (first, *inside[first:last], last) if at in inside},
        captions=captions,
        as_given={"start_positions": first, "end_positions": last},
        first=first,
        last=last,
    )


def of_ids(
    sequence: TokenSequence, span: Sequence[int], places: Sequence[int], engine: Engine, answers: Sequence[str] | None
) -> Span:
    """The loss takes a negative position for 0, and ignores one past the row."""
    first, last = (places[max(at, 0)] if at < len(places) else len(sequence) for at in span)
    given = {"start_positions": span[0], "end_positions": span[1]}
    return replace(_drawn(sequence, engine, first, last), answers=answers, as_given=given)


TASK = RowTask(
    "span",
    "answer-span",
    "For extractive questions: windows over the passage, and the answer's first and last token",
    ("question", "answers", *_PASSAGES, *_TEXTS, *_STARTS),
    _fits,
    _build,
    "An answer inside a passage",
    {
        "question": "Where was the parcel sent?",
        "context": "The parcel held a printer and two reams of paper. It was sent to Wollongong by rail.",
        "answers": {"text": ["Wollongong"], "answer_start": [65]},
    },
    {"tokenizer": "google-bert/bert-base-cased", "max_length": 28, "options": {"stride": 6}},
    own_limit=lambda engine: Limit(
        min(engine.max_positions or _USUAL_LIMIT, _USUAL_LIMIT), "max_length", TRUNCATION_LINE
    ),
    splits_rows=True,
)
