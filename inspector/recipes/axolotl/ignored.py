"""Settings that Axolotl accepts and then passes over, and ones that the recipe cannot follow."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from inspector.core.batch import IgnoredSetting, Remark, Unread
from inspector.core.case import Lane
from inspector.core.errors import InspectorError
from inspector.core.example import Example
from inspector.core.fields import strings
from inspector.core.fix import Fix
from inspector.core.printable import listing, quote
from inspector.core.row_fixes import in_standard_shape
from inspector.recipes.axolotl.options import TOP_LEVEL, AxolotlOptions
from inspector.recipes.common_fixes import as_exchange
from inspector.templates.lane_tokenizer import LaneTokenizer

Outcome = list[tuple[list[int], list[int]]] | None
"""Each sequence's ids and labels; None for a row that is not trained."""
_REASONING_TAGS = ("<think>", "<reasoning>", "<|begin_of_thought|>")
_LANE_FIELDS = {
    "sequence_len": "max_length",
    "chat_template_kwargs": "template_args",
    "chat_template_jinja": "template",
}


def misplaced(lane: Lane, options: AxolotlOptions, outcome: Callable[[Lane], Outcome]) -> Iterator[IgnoredSetting]:
    """Each key that would change this row if it stood in its place."""
    before = outcome(lane) if options.misplaced else None
    for key, value in options.misplaced.items():
        others = {name: given for name, given in options.misplaced.items() if name != key}
        moved: dict[str, Any] = {"options": {"misplaced": others or None}}
        if key in _LANE_FIELDS:
            moved[_LANE_FIELDS[key]] = value
        else:
            moved["options"][key] = value
        after = before
        with suppress(InspectorError):  # Axolotl never looks at the value, so it may be of any kind.
            after = outcome(lane.edited(moved))
        if after == before:
            continue
        is_top = key in TOP_LEVEL or key.startswith("chat_template")
        here, there = ("in a dataset", "at the top level") if is_top else ("at the top level", "in an item of datasets")
        message = f"The config has {key} {here}, and Axolotl reads it only {there}. The row is trained without it."
        same_ids = bool(before and after) and [ids for ids, _ in before or ()] == [ids for ids, _ in after or ()]
        fix = Fix(f"set {key} {there}", f"# Move {key} so that it stands {there}.", moved)
        yield IgnoredSetting(key, message, f"Set {key} {there}.", same_ids, (fix,))


def in_dpo(example: Example, options: AxolotlOptions) -> Iterator[IgnoredSetting]:
    """Checking the config removes from a DPO dataset what its strategy would read."""
    mappings, roles = options.message_property_mappings, options.roles or {}
    columns = (options.field_messages, options.field_chosen, options.field_rejected)
    met = [(path[-1], text) for column in columns for path, text in strings(example.row.get(column)) if path]
    keys = {own for usual, own in mappings.items() if own != usual} & {key for key, _ in met}
    renamed = {own for usual, owns in roles.items() for own in owns if own != usual}
    names = renamed & {text for key, text in met if key in ("role", mappings.get("role"))}
    if lost := ["message_property_mappings"] * bool(keys) + ["roles"] * bool(names):
        message = (
            f"Axolotl discards {listing(lost)} for a DPO dataset. It reads only the keys `role` and `content`, and "
            "only the roles system, user, assistant and tool."
        )
        advice = "Rename the keys and the roles in the data itself."
        yield IgnoredSetting(lost[0], message, advice, fixes=tuple(as_exchange(example)))


def in_chats(example: Example, options: AxolotlOptions) -> Iterator[Remark]:
    row = example.row
    for name, usual in (("field_system", "system"), ("field_tools", "tools")):
        column = getattr(options, name)
        if column != usual and row.get(column) and row[column] != row.get(usual):
            message = (
                f"Axolotl always reads the column `{usual}`, whatever {name} says. The model never sees "
                f"{quote(column)}."
            )
            renamed = {usual if key == column else key: value for key, value in row.items() if key != usual}
            fix = Fix(
                f"call the column `{usual}`",
                f"data = data.rename_column({column!r}, {usual!r})",
                fields={(): renamed},
                repairs=not row.get(usual),
            )
            yield IgnoredSetting(name, message, f"Call the column `{usual}`.", fixes=(fix,))
    texts = [text for _, text in strings(row.get(options.field_messages))]
    if options.default_system_message and "system" not in texts and not row.get("system"):
        message = (
            "default_system_message only replaces a sentence in the template chatml, which that template does not "
            "have. The row is trained without your system text."
        )
        yield IgnoredSetting("default_system_message", message, "Give each row the text in a column `system`.")
    if options.split_thinking and any(tag in text for text in texts for tag in _REASONING_TAGS):
        message = (
            "With split_thinking, Axolotl moves a reply's reasoning into a field of its own. That is not modelled."
        )
        advice = "Put the reasoning in `reasoning_content` yourself, or measure the run with `inspector run`."
        yield Unread("split_thinking is not modelled", message, advice, kind="split-thinking")


def other_class(tokenizer: LaneTokenizer, options: AxolotlOptions) -> Iterator[Unread]:
    """In transformers 5 each class builds its own pipeline, whatever the files say."""
    engine, asked = tokenizer.engine, (options.tokenizer_type or "AutoTokenizer").removesuffix("Fast")
    loaded = (
        engine.algorithm.partition(",")[0] if engine.loader == "auto" else str(engine.config.get("tokenizer_class"))
    )
    if asked not in ("AutoTokenizer", loaded.removesuffix("Fast")):
        message = (
            f"With tokenizer_type, Axolotl loads the files as a {asked}, which is not this model's class. That can "
            "change every id, and even lose the spaces. The row is shown as AutoTokenizer encodes it."
        )
        fix = Fix("let AutoTokenizer choose", "tokenizer_type: AutoTokenizer", {"options": {"tokenizer_type": None}})
        yield Unread(
            "tokenizer_type names another class",
            message,
            "Remove tokenizer_type from the config.",
            (fix,),
            kind="tokenizer-type",
        )


def column_advice(column: str, example: Example, tokenizer: LaneTokenizer) -> tuple[str, Iterator[Fix]]:
    if column.lower() == "tools":
        return "Use `type: chat_template`, which reads a column `tools` in supervised training.", iter(())
    advice = f"Put the text of `{column}` into the row's messages, and use `type: chat_template`."
    return advice, in_standard_shape(example)
