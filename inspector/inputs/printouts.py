"""Ids in what trainers print: named lists, bare tensors, and tokens followed by their label and id."""

import re
from typing import Any

from inspector.core.errors import InspectorError
from inspector.core.sequence import IGNORED
from inspector.inputs import id_keys

ELIDED = (
    "The paste has `...` where values were left out. Print them in full: `print(ids.tolist())`, or "
    '`torch.set_printoptions(profile="full")` before printing.'
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# What torchrun, Ray, Slurm, Docker Compose and CI logs put before every line, also in the middle of a tensor.
_LAUNCHER_PREFIX = re.compile(
    r"(?m)^(?:\[(?:rank|default)\d+\]: ?|\(\w+(?:\.\w+)? pid=\d+[^)\n]*\) ?| *\d+: |[\w.-]+ +\| "
    r"|\d{4}-\d\d-\d\dT[\d:.]+Z )+"
)
_ITEM = r"(?:[-+\d\s,.\[\]]|(?<=[\d.])e(?=[-+\d])|True|False|true|false)"
_NAME = r"(?<![\w.])([A-Za-z]\w{0,60}+(?: (?:ids|mask))?)"
# Also `batch["name"][0] = tensor([...` and `[NAME] [...`.
_NAMED_LIST = re.compile(
    rf"""(?i){_NAME}(?:['"]?\]|['"])?(?:\[\d+\]|\.tolist\(\))*+[ \t]*+[:=]?\s*+(?:[\w.]{{1,30}}\()?(?=\[)"""
)
_BRACKET_OR_OTHER = re.compile(rf"[\[\]]|(?!{_ITEM})(?<![A-Za-z])[\s\S]")
_VALUE = re.compile(r"True|False|-?\d+(?:\.\d*)?(?:e[-+]?\d+)?", re.IGNORECASE)
_LABEL_AND_ID = re.compile(r"\((-?\d+),\s*(?:[01],\s*)?(\d+)\)(?=\s|$)")
_END_OF_EXAMPLE = re.compile(r"Total input len: (\d+)|^\[\d{4}-\d\d-\d\d ", re.MULTILINE)


def without_log_marks(source: str) -> str:
    return _LAUNCHER_PREFIX.sub("", _COLOUR.sub("", source))


def read_printout(source: str) -> dict[str, Any] | None:
    """Several printed examples become the rows of one batch."""
    if "INPUT PROMPT: " in source and " RESPONSE: " in source:
        raise InspectorError(
            "This printout encodes the prompt and the answers anew, so it does not show what is trained. Give the "
            "dataset row and your config, or measure the run with `inspector run`."
        )
    return _from_named_lists(source) or _from_token_pairs(source) or from_unnamed(_bare_lists(source))


def from_unnamed(lists: list[Any]) -> dict[str, Any] | None:
    """The ids, then lists of their shape that show by their values what they are."""
    if len(lists) < 2 or len({_shape(values) for values in lists}) > 1:
        return None
    row = {"input_ids": lists[0]}
    for number, values in enumerate(lists[1:], 2):
        flat = _flat(values)
        if len(lists) == 2 and all(isinstance(value, bool) for value in flat):
            return {"tokens": lists[0], "mask": values}
        is_labels = (IGNORED in flat or values == lists[0]) and "labels" not in row
        is_attention = {*flat} <= {0, 1} and any(IGNORED in _flat(other) for other in lists)
        row["labels" if is_labels else "attention_mask" if is_attention else f"list {number}"] = values
    return row


def numbers(listed: str) -> list[Any]:
    """Of a printed list or tensor, with or without commas."""
    if "..." in listed:
        raise InspectorError(ELIDED)
    stack: list[list[Any]] = [[]]
    for item in re.finditer(rf"[\[\]]|{_VALUE.pattern}", listed, re.IGNORECASE):
        if item[0] == "[":
            stack.append([])
        elif item[0] != "]":
            stack[-1].append(_value(item[0]))
        elif len(stack) > 1:
            stack[-2].append(stack.pop())
    values = stack[-1]
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def _value(text: str) -> Any:
    if len(text) > 30:
        raise InspectorError(f"{text[:30]}… is too long to be a token id. Separate the ids with commas.")
    return text[0] in "Tt" if text.isalpha() else int(text) if text.lstrip("-").isdigit() else float(text)


def _list_end(source: str, start: int) -> int | None:
    """Where the list that opens at `start` closes, if it holds numbers only."""
    level = 0
    for found in _BRACKET_OR_OTHER.finditer(source, start):
        level += {"[": 1, "]": -1}.get(found[0], 99)
        if not 0 < level < 6:
            return None if level else found.end()
    raise InspectorError("The paste ends in the middle of a list. Paste all of it.")


def _from_named_lists(source: str) -> dict[str, Any] | None:
    printed: dict[str, list[str]] = {}
    for found in _NAMED_LIST.finditer(source):
        if (end := _list_end(source, found.end())) and _VALUE.search(source, found.end(), end):
            printed.setdefault(found[1].lower().replace(" ", "_"), []).append(source[found.end() : end])
    for name in [name for name in printed if name.endswith(("label_ids", "labels_ids"))]:
        # The list under the plain name is then decoded text that happens to look like one.
        printed[re.sub("labels?_ids$", "labels", name)] = printed.pop(name)
    ids_name = next((name for name in (*id_keys.IDS, *id_keys.PAIR_IDS, *id_keys.PROMPT_IDS) if name in printed), None)
    if ids_name is None:
        return None
    if unread := [name for name in re.findall(r"'(\w+)':", source) if name in id_keys.ALL and name not in printed]:
        raise InspectorError(f"The paste's `{unread[0]}` is not a list of numbers. Print it with `.tolist()`.")
    shapes = {_shape(numbers(listed)) for listed in printed[ids_name]}
    row: dict[str, Any] = {}
    for name, lists in printed.items():
        if id_keys.has_no_bearing(name):
            row |= {name: "…"} if id_keys.MEDIA.search(name) else {}
        elif name in id_keys.ALL or ("..." not in lists[0] and _shape(numbers(lists[0])) in shapes):
            row[name] = [*map(numbers, lists)]
    return _stacked(row)


def _from_token_pairs(source: str) -> dict[str, Any] | None:
    examples, start = [], 0
    for end in (*_END_OF_EXAMPLE.finditer(source), None):
        stop = end.start() if end else len(source)
        if pairs := [(int(found[1]), int(found[2])) for found in _LABEL_AND_ID.finditer(source, start, stop)]:
            examples.append(pairs)
        if end and end[1] and examples and int(end[1]) != len(examples[-1]):
            raise InspectorError(
                f"The log counts {int(end[1]):,} tokens, and the paste has {len(examples[-1]):,}. Paste all of it."
            )
        start = stop
    fitting = [label in (IGNORED, token) for pairs in examples for label, token in pairs]
    if len(fitting) < 2 or 2 * sum(fitting) < len(fitting):
        return None
    labels, ids = ([[pair[side] for pair in pairs] for pairs in examples] for side in (0, 1))
    return _stacked({"input_ids": ids, "labels": labels})


def _stacked(printed: dict[str, Any]) -> dict[str, Any]:
    """Each name has one entry for each time that it was printed. Every process of a run may print the same."""
    lists = {name: entries for name, entries in printed.items() if isinstance(entries, list)}
    if len({*map(len, lists.values())}) > 1:
        times = ", ".join(f"`{name}` {len(entries):,}" for name, entries in lists.items())
        raise InspectorError(f"The log does not print each list equally often ({times}). Paste whole examples.")
    examples = [*{repr(example): example for example in zip(*lists.values(), strict=True)}.values()]
    if len(examples) == 1:
        return printed | dict(zip(lists, examples[0], strict=True))
    by_name = zip(lists, zip(*examples, strict=True), strict=True)
    return printed | {name: [row for entry in entries for row in _rows(entry)] for name, entries in by_name}


def _bare_lists(source: str) -> list[Any]:
    """Only where the paste is nothing but lists or tensors."""
    plain = re.sub(r"\b(?:tensor|array)\(|,\s*(?:device|dtype)=[\w':.]+|\)", " ", source)
    lists, at = [], 0
    while gap := re.compile(r"[\s,(]*(?=\[)").match(plain, at):
        if (end := _list_end(plain, gap.end())) is None:
            return []
        lists.append(plain[gap.end() : (at := end)])
    return [] if plain[at:].strip(" ,\r\n") else [*map(numbers, lists)]


def _rows(values: list[Any]) -> list[Any]:
    return values if values and isinstance(values[0], list) else [values]


def _flat(values: list[Any]) -> list[Any]:
    return [value for row in _rows(values) if isinstance(row, list) for value in row if not isinstance(value, list)]


def _shape(values: list[Any]) -> tuple[int, ...]:
    return tuple(len(row) if isinstance(row, list) else -1 for row in _rows(values))
