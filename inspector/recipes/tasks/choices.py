"""A question with its choices, each paired with the context as transformers' `run_swag.py` does."""

from string import ascii_uppercase

from inspector.core.engine import Engine
from inspector.core.example import MalformedRow, Piece
from inspector.core.printable import count, quote
from inspector.core.targets import Choice
from inspector.inputs.columns import Columns, text_piece
from inspector.recipes.draft import Draft
from inspector.recipes.generic.options import GenericOptions
from inspector.recipes.tasks.task import RowTask, encoded, whole_number
from inspector.templates.lane_tokenizer import LaneTokenizer

_CONTEXTS, _QUESTIONS = ("sent1", "context", "article", "passage", "ctx"), ("sent2", "question", "question_stem")
_LISTS, _ENDINGS = ("choices", "options", "endings"), tuple(f"ending{number}" for number in range(10))
_RIGHT = ("label", "answer", "answerkey", "gold", "answer_idx")


def _listed(columns: Columns) -> tuple[list[object], list[object]]:
    """The choices, and the names by which the row may tell the right one."""
    found = columns.structured(columns.first(*_LISTS) or "choices")
    if isinstance(found, dict) and isinstance(found.get("text"), list):
        return found["text"], found["label"] if isinstance(found.get("label"), list) else []
    return (found if isinstance(found, list) else [columns[name] for name in _ENDINGS if columns.first(name)]), []


def _fits(columns: Columns, _: Engine | None) -> object:
    return columns.first(*_CONTEXTS, *_QUESTIONS) and columns.first(*_RIGHT) and len(_listed(columns)[0]) > 1


def _right(columns: Columns, choices: list[object], names: list[object]) -> int:
    name = columns.first(*_RIGHT) or "label"
    value = columns[name]
    for known in (names, [*ascii_uppercase[: len(choices)]], choices if name == "answer" else []):
        if value in known:
            return known.index(value)
    if not 0 <= (number := whole_number(value, name)) < len(choices):
        message = f"`{name}` is {number}, and the row has {count(len(choices), 'choice')}, which count from 0."
        raise MalformedRow("the right choice is none of the row's", message)
    return number


def _build(columns: Columns, tokenizer: LaneTokenizer, options: GenericOptions, limit: int | None) -> list[Draft]:
    (choices, names), most = _listed(columns), tokenizer.access.limits.sequences
    if not 1 < len(choices) <= most:
        raise MalformedRow("no choices", f"`choices` must list from 2 to {most:,} texts, not {len(choices):,}.")
    context, question = columns.first(*_CONTEXTS), columns.first(*_QUESTIONS)
    first = columns.piece(context or question or "question", "text")
    opening = f"{columns.piece(question, 'pair').text} " if context and question else ""
    right, sequences = _right(columns, choices, names), []
    for number, choice in enumerate(choices):
        second = Piece(opening + text_piece(choice, "pair", ("choices", number)).text, "pair")
        sequences.append(encoded(tokenizer, f"choice-{number}", [first, second], options, limit))
        sequences[-1].target = of_ids(is_right=number == right, text=str(choice))
    return sequences


def of_ids(*, is_right: bool, text: str | None = None) -> Choice:
    summary = "the right choice" + (f": {quote(text, 40)}" if text else "")
    return Choice(summary=summary * is_right, as_given={"is_right": is_right}, is_right=is_right)


TASK = RowTask(
    "choice",
    "multiple-choice",
    "For a multiple-choice head: the context paired with each choice",
    (*_CONTEXTS, *_QUESTIONS, *_LISTS, *_ENDINGS, *_RIGHT),
    _fits,
    _build,
    "A multiple-choice question",
    {"question": "Which knot makes a fixed loop?", "choices": ["A bowline.", "A slip knot.", "A hitch."], "label": 0},
    {"tokenizer": "google-bert/bert-base-uncased"},
)
