"""Works out a row's shape and builds its typed view."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from inspector.core.access import Limits
from inspector.core.errors import InspectorError
from inspector.core.example import Example, MalformedRow, Message, Piece, Pieces, Shape, TokenList, Unencodable, Variant
from inspector.core.fields import FieldPath
from inspector.core.files import check_depth
from inspector.core.measurement import RUN_FORMAT
from inspector.core.overlap import shared_prefix
from inspector.core.printable import listing, quote
from inspector.inputs.chats import chat_of, read_message, read_messages, text_message
from inspector.inputs.columns import Columns, text_piece
from inspector.inputs.id_keys import ALL as ID_KEYS
from inspector.inputs.id_tables import depth
from inspector.inputs.measured import is_measured, read_measured
from inspector.inputs.token_ids import has_token_ids, read_token_ids

_ANSWERS = ("completion", "output", "response", "answer")
_PROMPTS = ("prompt", "instruction", "input", "question")


class UnknownShape(InspectorError):
    """The row has none of the keys that the inspector reads."""


def read_example(
    row: Mapping[str, Any], limits: Limits, *, any_keys: bool = False, what: str = "The example", is_json: bool = False
) -> Example:
    """A row of no known shape is an error; a malformed row of a known shape is an example with a problem.

    `any_keys` is for a trainer whose options name the columns: a row of no known shape is then only a problem.
    A row that `is_json` has just been parsed, and needs no copy in plain values.
    """
    check_depth(row, limits.json_depth, what)
    written = as_json(row)
    if len(written.encode(errors="replace")) > limits.example_bytes:
        raise InspectorError(f"{what} is larger than the limit of {limits.example_bytes / 1e6:g} MB. Shorten it.")
    row = row if is_json else json.loads(written)
    columns = Columns(row)
    try:
        shape, read = _reader(columns, row, what)
    except UnknownShape as error:
        if not any_keys:
            raise
        return Example(row, "prompt", problem=_unencodable(written) or MalformedRow("no known column", str(error)))
    if shape == "choices":
        _check_choices(columns[_answer_column(columns)], len(written), limits)
    if shape == "ids":
        _check_rows(row, limits)
    if problem := _unencodable(written):
        return Example(row, shape, problem=problem)
    try:
        return Example(row, shape, tuple(read(columns)))
    except MalformedRow as malformed:
        return Example(row, shape, problem=malformed)


def _unencodable(written: str) -> Unencodable | None:
    try:
        written.encode()
    except UnicodeEncodeError as error:
        half = ord(written[error.start])
        advice = "which no tokenizer can encode. It was probably cut in the middle of an emoji."
        return Unencodable("half a surrogate pair", f"The row holds U+{half:04X}, half a character, {advice}")
    return None


def _check_rows(batch: Mapping[str, Any], limits: Limits) -> None:
    rows = max(len(value) if depth(value) > 1 and key.lower() in ID_KEYS else 1 for key, value in batch.items())
    if rows > limits.sequences:
        raise InspectorError(f"The batch has {rows:,} rows and the limit is {limits.sequences:,}. Give fewer.")


def _check_choices(choices: list[Any], row_length: int, limits: Limits) -> None:
    """Each choice repeats the prompt, so a small row could ask for very much."""
    if len(choices) > limits.sequences:
        raise InspectorError(f"There are {len(choices):,} choices and the limit is {limits.sequences:,}. Remove some.")
    repeated = (row_length - len(json.dumps(choices, ensure_ascii=False))) * len(choices)
    if repeated > limits.example_bytes:
        raise InspectorError(
            f"With its prompt repeated for each choice, the example is larger than the limit of "
            f"{limits.example_bytes / 1e6:g} MB. Shorten it."
        )


def _plain(value: Any) -> Any:
    """Arrays and tensors have `tolist`. A date or an image in an unread column must not stop the row."""
    return value.tolist() if hasattr(value, "tolist") else dict(value) if isinstance(value, Mapping) else str(value)


as_json = json.JSONEncoder(ensure_ascii=False, default=_plain, skipkeys=True).encode


def _reader(
    columns: Columns, row: Mapping[str, Any], what: str
) -> tuple[Shape, Callable[[Columns], Sequence[Variant]]]:
    if is_measured(columns):
        return "ids", read_measured
    if has_token_ids(columns):
        return "ids", read_token_ids
    # A column with a value decides before one that is null.
    for has in (columns.first, lambda *names: any(name in columns for name in names)):
        if has("input_ids", "chosen_input_ids", "chosen_ids"):
            return "ids", read_token_ids
        if has("chosen", "rejected", "chosen_messages"):
            return "preference", _preference
        if has("messages", "conversations"):
            return "chat", _chat
        if has("segments"):
            return "prompt", _segments
        if has(*_ANSWERS) and (has(*_PROMPTS) or not has("text")):
            return _answered_shape(columns), _answered
        if has("text"):
            return "text", _text
        if has("tokens"):
            return "tokens", _token_list
        if has(*_PROMPTS):
            return _answered_shape(columns), _answered
    if columns["format"] == RUN_FORMAT:
        raise UnknownShape(f"{what} is a saved run, which also holds a tokenizer. Open it as a file.")
    found = f"Its keys are {listing([quote(key) for key in row])}." if row else "It is empty."
    raise UnknownShape(
        f"{what} has no key that the inspector knows. {found} Give `text`, `prompt` and `completion`, "
        "`input` and `output`, `messages`, `chosen` and `rejected`, `tokens` or `input_ids`."
    )


def _text(columns: Columns) -> list[Variant]:
    # transformers takes an empty second text for none.
    pair = [columns.piece("text_pair", "pair")] if columns["text_pair"] not in (None, "") else []
    return [Pieces("main", (columns.piece("text", "text"), *pair))]


def _token_list(columns: Columns) -> list[Variant]:
    def words(name: str) -> tuple[str, ...]:
        if not isinstance(columns[name], list):
            raise MalformedRow(
                f"`{name}` is not a list", f'`{name}` must be a list of strings, such as ["un", "##do"].'
            )
        return tuple(text_piece(word, "text", (name, index)).text for index, word in enumerate(columns[name]))

    return [TokenList(words("tokens"), words("pair") if columns.first("pair") else None)]


def _chat(columns: Columns) -> list[Variant]:
    return [chat_of(columns, "main", _history(columns))]


def _segments(columns: Columns) -> list[Variant]:
    segments, path = columns["segments"], columns.path("segments")
    if not isinstance(segments, list) or not all(isinstance(segment, dict) for segment in segments):
        raise MalformedRow("`segments` is malformed", "`segments` must be a list of objects with `text` and `label`.")
    pieces = [
        text_piece(segment.get("text"), "answer" if segment.get("label") else "prompt", (*path, index, "text"))
        for index, segment in enumerate(segments)
    ]
    return [Pieces("main", tuple(pieces))]


def _answer_column(columns: Columns) -> str:
    usual = "completion" if "prompt" in columns else "output"
    return columns.first(*_ANSWERS) or next((name for name in _ANSWERS if name in columns), usual)


def _answered_shape(columns: Columns) -> Shape:
    answer = columns[_answer_column(columns)]
    if isinstance(answer, list) and not _is_messages(answer) and not isinstance(columns["prompt"], list):
        return "choices"
    return "chat" if _is_messages(answer) or _needs_template(columns) else "prompt"


def _answered(columns: Columns) -> list[Variant]:
    name = _answer_column(columns)
    answer, path = columns[name], columns.path(name)
    _check_both_sides(columns, name)
    if _answered_shape(columns) != "choices":
        return [_with_answer(columns, "main", answer, path)]
    if not answer:
        raise MalformedRow("no choices", f"`{name}` is an empty list, so there is no choice to score.")
    return [_with_answer(columns, f"choice-{index}", choice, (*path, index)) for index, choice in enumerate(answer)]


def _check_both_sides(columns: Columns, answer: str) -> None:
    has_prompt = any(name in columns for name in (*_PROMPTS, "messages", "conversations"))
    own = [key for key, _ in columns.items() if key.strip().lower() not in (*_PROMPTS, *_ANSWERS)]
    if own and not (has_prompt and answer in columns):
        part, usual = ("answer", answer) if has_prompt else ("prompt", "prompt")
        raise MalformedRow(
            f"no column for the {part}",
            f"The row has {listing([quote(key) for key, _ in columns.items()], 12)}, and the inspector knows none of "
            f"them as the {part}. Rename yours to `{usual}`, or in an audit map it: `{usual}={own[0][:40]}`.",
        )


def _preference(columns: Columns) -> list[Variant]:
    suffix = "_messages" if columns.first("chosen_messages") else ""
    sides = [(side, columns[side + suffix], columns.path(side + suffix)) for side in ("chosen", "rejected")]
    chosen, rejected = sides[0][1], sides[1][1]
    if _is_messages(chosen) and read_message(chosen[0], (*sides[0][2], 0)).role != "assistant":
        whole = [read_messages(value, path) for _, value, path in sides]
        pairs = zip(chosen[:-1], rejected[:-1], strict=False)
        shared = next((at for at, (one, other) in enumerate(pairs) if one != other), min(map(len, whole)) - 1)
        return [chat_of(columns, side[0], messages, shared) for side, messages in zip(sides, whole, strict=True)]
    if columns.first("messages", "conversations", *_PROMPTS) or not isinstance(chosen, str):
        return [_with_answer(columns, *side) for side in sides]
    texts = [text_piece(value, "answer", path).text for _, value, path in sides]
    # The prompt ends before the word in which the two sides part.
    seam = max((space.start() for space in re.finditer(r"\s+", texts[0][: shared_prefix(*texts)])), default=0)
    return [
        Pieces(side, (Piece(text[:seam], "prompt", path), Piece(text[seam:], "answer", path, seam)))
        for (side, _, path), text in zip(sides, texts, strict=True)
    ]


def _with_answer(columns: Columns, name: str, answer: object, path: FieldPath) -> Variant:
    is_message = isinstance(answer, dict) and ("role" in answer or "from" in answer)
    if not (is_message or _is_messages(answer) or _needs_template(columns)):
        return Pieces(name, (*_prompt(columns), text_piece(answer, "answer", path)))
    history = _history(columns)
    if _is_messages(answer):
        reply = read_messages(answer, path)
    else:
        reply = [read_message(answer, path) if is_message else text_message("assistant", answer, path)]
    # A `history` column holds earlier exchanges of the same chat; every other prompt is only context.
    is_one_chat = name == "main" and bool(columns["history"])
    return chat_of(columns, name, [*history, *reply], 0 if is_one_chat else len(history))


def _needs_template(columns: Columns) -> bool:
    has_turns = columns.first("messages", "conversations") or isinstance(columns["prompt"], list)
    return bool(has_turns or columns["history"] or columns["system"])


def _prompt(columns: Columns) -> list[Piece]:
    name = columns.first(*_PROMPTS) or next((name for name in _PROMPTS if name in columns), "prompt")
    pieces = [columns.piece(name, "prompt")]
    if name == "instruction" and columns["input"] not in (None, ""):
        pieces += [Piece("\n", "template")] * bool(pieces[0].text) + [columns.piece("input", "prompt")]
    return pieces


def _history(columns: Columns) -> list[Message]:
    for name in ("messages", "conversations"):
        if columns.first(name) or (name in columns and not columns.first("conversations", *_PROMPTS)):
            return read_messages(columns[name], columns.path(name))
    if isinstance(columns["prompt"], list):
        return read_messages(columns["prompt"], columns.path("prompt"))
    exchanges = columns["history"] or []
    if not isinstance(exchanges, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in exchanges):
        raise MalformedRow("`history` is malformed", "`history` must be a list of [question, answer] pairs.")
    earlier = [
        text_message(role, pair[side], (*columns.path("history"), index, side))
        for index, pair in enumerate(exchanges)
        for side, role in enumerate(("user", "assistant"))
    ]
    prompt = _prompt(columns)
    content = "".join(piece.text for piece in prompt)
    return [
        *earlier,
        Message({"role": "user", "content": content}, None, prompt[0].field if len(prompt) == 1 else None),
    ]


def _is_messages(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
