"""Reads whatever a user pastes: JSON, a printed Python value, a bare list of ids or a trainer's log. Nothing is run."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from inspector.core.errors import InspectorError
from inspector.core.files import parse_json

_ELIDED = (
    "The paste has `...` where values were left out. Print them in full: `print(ids.tolist())`, or "
    '`torch.set_printoptions(profile="full")` before printing.'
)
_ID_COLUMN = r"(?:chosen_|rejected_)?(?:input[_ ]ids|label[_ ]ids|labels|attention[_ ]mask)|(?:chosen|rejected)_ids"
# A name, then a list that holds numbers only. A log's decoded text under `labels:` does not match.
_LOGGED_LIST = re.compile(rf"(?i)(?<![\w'\"])({_ID_COLUMN})(?:[ \t]*[:=])?\s*(?:\w+\()?(\[[-\d\s,.\[\]]*\])")
_PRINTED_MATRIX = re.compile(r"\[(?:\s*\[[-\d\s.]*\]|\s*\.\.\.)+\s*\]")
_BARE_IDS = re.compile(r"\[?\s*-?\d+(?:[\s,]+(?:-?\d+|\.\.\.))*[\s,]*\]?")
_CODE_BLOCK = re.compile(r"(?m)^(```+)\w*\r?\n((?:(?!```).*\n)+)\1\r?$")
_WRAPPERS = {"tensor", "Tensor", "LongTensor", "array", "int64", "int32", "BatchEncoding"}


def read_pasted(text: str) -> dict[str, Any]:
    """Returns a row, or a whole case if one was pasted."""
    source = text.removeprefix("\ufeff").strip()
    if not source:
        raise InspectorError("Nothing was given. Paste a dataset row, a list of ids, or what your trainer printed.")
    with suppress(ValueError, RecursionError):
        return as_row(json.loads(source))
    source = re.sub(r"(?m)^[ \t]*#+ ?", "", source) if source.startswith("#") else source
    if _BARE_IDS.fullmatch(source):
        return {"input_ids": _numbers(source)}
    if _PRINTED_MATRIX.fullmatch(source):
        return {"input_ids": _rows(source)}
    if (tree := _python_tree(source.removesuffix(","))) is not None:
        with suppress(ValueError, TypeError, RecursionError):
            return as_row(_literal(tree))
    if logged := _from_log(source):
        return logged
    # A bug report holds its case in its last code block.
    if fenced := _CODE_BLOCK.findall(source):
        return read_pasted(fenced[-1][1])
    if re.match(r"\{.*\}\s*\n\s*\{", source):
        raise InspectorError("This is several rows. Give one row here, or audit the whole file as a dataset.")
    if not source.startswith("{") and (printed := _after_log_prefix(source)):
        return printed
    if tree is not None and source.startswith("{'"):
        raise InspectorError("The dict holds a value that is no text, number, list or tensor. Print it without that.")
    if source[:1] in "{[":
        parse_json(source, "The input")
    raise InspectorError('This is no row, list of ids or trainer log. To inspect it as text, give {"text": "..."}.')


def as_row(value: Any) -> dict[str, Any]:
    """Gives a bare value the key that it would have in a row."""
    match value.tolist() if hasattr(value, "tolist") else value:
        case Mapping():
            return dict(value)
        case [int(), *_] | [[int(), *_], *_]:
            return {"input_ids": value}
        case int():
            return {"input_ids": [value]}
        case [str(), *_]:
            return {"tokens": value}
        case str():
            return {"text": value}
        case [{"role": _}, *_]:
            return {"messages": value}
        case [{"from": _}, *_]:
            return {"conversations": value}
        case [dict() as row]:
            return row
        case [dict(), *_]:
            raise InspectorError(f"This is a list of {len(value):,} rows. Give one row here, or audit it as a dataset.")
    raise InspectorError("This is no dataset row, and no list of ids, tokens or messages.")


def _python_tree(source: str) -> ast.expr | None:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
        return ast.parse(f"({source}\n)", mode="eval").body
    return None


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=value) if value is ...:
            raise InspectorError(_ELIDED)
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Name(id="true" | "false" | "null" as name):
            return json.loads(name)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {str(_literal(key)): _literal(value) for key, value in zip(keys, values, strict=True)}
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[first, *_]) if name in _WRAPPERS:
            return _literal(first)
    raise ValueError("not a literal")


def _after_log_prefix(source: str) -> dict[str, Any] | None:
    """`[rank0]: {'input_ids': ...}`, or `Sample 3 of the training set: {'input_ids': ...}.`"""
    with suppress(ValueError, TypeError, RecursionError):
        start = source.index("{")
        row = _literal(_python_tree(source[start : source.rindex("}") + 1]))
        if source[:start].rstrip().endswith((":", "]", "=", "-")) and isinstance(row, dict) and "input_ids" in row:
            return row
    return None


def _from_log(source: str) -> dict[str, Any]:
    """A log may print several examples; the first is taken."""
    row: dict[str, Any] = {}
    for name, listed in _LOGGED_LIST.findall(source):
        row.setdefault(name.lower().replace(" ", "_").replace("label_ids", "labels"), _rows(listed))
    return row if any(name.endswith("_ids") for name in row) else {}


def _rows(listed: str) -> list[int] | list[list[int]]:
    if "..." in listed:
        raise InspectorError(_ELIDED)
    rows = [_numbers(inner) for inner in re.findall(r"\[([^\[\]]*)\]", listed)]
    return rows[0] if len(rows) == 1 else rows


def _numbers(listed: str) -> list[int]:
    if "..." in listed:
        raise InspectorError(_ELIDED)
    if re.search(r"\d{20}|\.", listed):
        raise InspectorError("Ids are whole numbers of ordinary size. Print them with `ids.long().tolist()`.")
    return [int(number) for number in re.findall(r"-?\d+", listed)]
