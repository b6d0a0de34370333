"""What the user gave and a recipe did not use: keys of the config, and columns with a usual name."""

from collections.abc import Iterator, Sequence

from inspector.core.batch import Unread
from inspector.core.example import Example
from inspector.core.fields import strings
from inspector.core.printable import listing, quote
from inspector.recipes.draft import Draft
from inspector.recipes.recipe import Recipe
from inspector.templates.lane_tokenizer import LaneTokenizer

_BESIDE_ANY_ROW = ("system", "system_prompt", "history", "tools")
_BESIDE_AN_INSTRUCTION = ("input", "context")


def unmodelled_keys(keys: Sequence[str]) -> Iterator[Unread]:
    if keys:
        names, them = listing([*keys], limit=12), "it" if len(keys) == 1 else "them"
        yield Unread(
            "a part of the config is not modelled",
            f"The config's {names} may change the ids or the mask, and the inspector does not model {them}. The row is "
            f"shown without {them}.",
            "Measure what is really trained: `inspector run --no-weights -- YOUR TRAINING COMMAND`.",
            kind="config-key",
        )


def unread_columns(
    recipe: Recipe, example: Example, tokenizer: LaneTokenizer, drafts: Sequence[Draft]
) -> Iterator[Unread]:
    """A column whose text the row also has elsewhere is not missed. What a template drops is a fault of its own."""
    row = example.row
    usual = _BESIDE_ANY_ROW + _BESIDE_AN_INSTRUCTION * bool(row.get("instruction") and _reads(drafts, "instruction"))
    for column, value in row.items():
        name = column.strip().lower()
        if name not in usual or value in ("[]", "null") or (name == "tools" and _has_tools(drafts)):
            continue
        texts = [text.strip() for path, text in strings(value) if _is_content(name, path)]
        if missing := next((text for text in texts if text and not _is_given(text, drafts)), None):
            advice, fixes = recipe.column_advice(column, example, tokenizer)
            message = f"{recipe.trainer} does not read the column {quote(column)} here, so the model never sees "
            headline = f"the column {name} is not read"
            yield Unread(headline, f"{message}{quote(missing, 60)}.", advice, tuple(fixes), kind=f"column:{name}")


def _is_content(column: str, path: Sequence[str | int]) -> bool:
    return not path or path[-1] == "name" if column == "tools" else not {"role", "from"} & {*path}


def _reads(drafts: Sequence[Draft], column: str) -> bool:
    return any(segment.field == (column,) for segment in drafts[0].layout.segments)


def _has_tools(drafts: Sequence[Draft]) -> bool:
    return bool(drafts[0].chat and drafts[0].chat.tools)


def _is_given(text: str, drafts: Sequence[Draft]) -> bool:
    messages = drafts[0].chat.messages if drafts[0].chat else ()
    return text in drafts[0].text or any(text in given for m in messages for _, given in strings(dict(m.fields)))
