"""Reads whatever a user pastes: JSON, a printed Python value, a bare list of ids or a trainer's log. Nothing is run."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from inspector.core.budget import current_limit
from inspector.core.errors import InspectorError
from inspector.core.files import parse_json
from inspector.core.sequence import IGNORED
from inspector.inputs import id_keys
from inspector.inputs.columns import Columns
from inspector.inputs.parsing_cost import check_json, check_printed, is_too_long_for_python
from inspector.inputs.printouts import ELIDED, from_unnamed, numbers, read_printout, without_log_marks
from inspector.inputs.token_ids import has_token_ids

_PRINTED_MATRIX = re.compile(r"\[(?:\s*\[[-\d\s.]*\]|\s*\.\.\.)+\s*\]")
_BARE_IDS = re.compile(r"\[?\s*-?\d+(?:[\s,]+(?:-?\d+|\.\.\.))*[\s,]*\]?")
_CODE_BLOCK = re.compile(r"(?m)^(```+)\w*\r?\n((?:(?!```).*\n)+)\1\r?$")
_UNPARSABLE = re.compile(r",\s*grad_fn=<\w+>")
_WRAPPERS = {"tensor", "Tensor", "LongTensor", "array", "int64", "int32", "bool_", "BatchEncoding", "BatchFeature"}


def read_pasted(text: str) -> dict[str, Any]:
    """Returns a row, or a whole case if one was pasted."""
    source = text.removeprefix("\ufeff").strip()
    if not source:
        raise InspectorError("Nothing was given. Paste a dataset row, a list of ids, or what your trainer printed.")
    check_json(source, current_limit())
    with suppress(ValueError, RecursionError):
        return as_row(json.loads(source))
    check_printed(source)
    source = re.sub(r"(?m)^[ \t]*#+ ?", "", source) if source.startswith("#") else source
    # A row that is printed as Python keeps its text exactly, so log marks are taken off only where that fails.
    if not isinstance(tree := _python_tree(source.removesuffix(",")), ast.Dict | ast.List):
        source = without_log_marks(source).strip()
        tree = _python_tree(source.removesuffix(","))
    if _BARE_IDS.fullmatch(source) or _PRINTED_MATRIX.fullmatch(source):
        return as_row(numbers(source))
    if tree is not None:
        with suppress(ValueError, TypeError, RecursionError):
            return as_row(_literal(tree))
    # A bug report holds its case in its last code block.
    fenced = _CODE_BLOCK.findall(source)
    if fenced and ('"example"' in fenced[-1][1] or _CODE_BLOCK.fullmatch(source)):
        return read_pasted(fenced[-1][1])
    if source.count("{") == 1 and (printed := _after_log_prefix(source)):
        return printed
    if not isinstance(tree, ast.Dict) and not re.match(r'\{\s*"', source) and (logged := read_printout(source)):
        return logged
    if fenced:
        return read_pasted(fenced[-1][1])
    if re.match(r"\{.*\}\s*\n\s*\{", source):
        raise InspectorError("This is several rows. Give one row here, or audit the whole file as a dataset.")
    if not source.startswith("{") and (printed := _after_log_prefix(source)):
        return printed
    if tree is not None and source.startswith("{'"):
        raise InspectorError("The dict holds a value that is not text, a number, a list or a tensor. Leave it out.")
    if source[:1] in "{[":
        parse_json(source, "The input")
    raise InspectorError('This is not a row, list of ids or trainer log. To inspect it as text, give {"text": "..."}.')


def as_row(value: Any) -> dict[str, Any]:
    """Gives a bare value the key that it would have in a row."""
    match value.tolist() if hasattr(value, "tolist") else value:
        case Mapping():
            return dict(value)
        case [[int(), *_], [int(), *_] as second] as both if IGNORED in second or isinstance(second[0], bool):
            return from_unnamed([*both]) or {"input_ids": value}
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
        case [{"input_ids": _} as first, *_] if all(
            isinstance(row, dict) and row.keys() == first.keys() for row in value
        ):
            return {key: [row[key] for row in value] for key in first}
        case [dict(), *_]:
            raise InspectorError(f"This is a list of {len(value):,} rows. Give one row here, or audit it as a dataset.")
    raise InspectorError("This is neither a dataset row nor a list of ids, tokens or messages.")


def _python_tree(source: str) -> ast.expr | None:
    if is_too_long_for_python(source):
        if re.match(r"\[?\{'|\w+\(", source):
            raise InspectorError("This is past this server's limit of what it reads as Python. Print it as JSON.")
        return None
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
        return ast.parse(f"({_UNPARSABLE.sub('', source)}\n)", mode="eval").body
    return None


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=value) if value is ...:
            raise InspectorError(ELIDED)
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Name(id="true" | "false" | "null" as name):
            return json.loads(name)
        case ast.Attribute(attr="True_" | "False_" as name):
            return name == "True_"
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {(name := str(_literal(key))): _entry(name, value) for key, value in zip(keys, values, strict=True)}
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[first, *_]) if name in _WRAPPERS:
            return _literal(first)
    raise ValueError("not a literal")


def _entry(key: str, node: ast.expr) -> Any:
    """Pixels and scores are printed with gaps, and are not needed."""
    try:
        return _literal(node)
    except (InspectorError, ValueError):
        if id_keys.has_no_bearing(key):
            return "…"
        raise


def _after_log_prefix(source: str) -> dict[str, Any] | None:
    """`Sample 3 of the training set: {'input_ids': ...}.`"""
    with suppress(ValueError, TypeError, RecursionError):
        start = source.index("{")
        row = _literal(_python_tree(source[start : source.rindex("}") + 1]))
        if (
            source[:start].rstrip().endswith((":", "]", "=", "-"))
            and isinstance(row, dict)
            and has_token_ids(Columns(row))
        ):
            return row
    return None
