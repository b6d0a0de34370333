"""How Ollama runs a template over a chat."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from typing import Any

from gotpl import ExecutionBudget, SandboxPolicy
from gotpl.compile.instructions import Program
from gotpl.runtime.gofmt import sprintf
from gotpl.runtime.sync_vm import render_program
from gotpl.runtime.values import INVALID, UNTYPED_NIL

from . import values
from .tree import PRINT, GoTemplate

# Without a policy, a template could reach the methods of Python's strings.
_POLICY = SandboxPolicy(allow_custom_lookup=True)
_BASE_LENGTH, _GROWTH = 1_000_000, 8


class ChatRefused(Exception):
    """Ollama answers with an error."""


def render(template: GoTemplate, chat: Mapping[str, Any], clock: float) -> str:
    if chat.get("tools") and "tools" not in template.names:
        raise ChatRefused("the chat has tools, and the template does not use `.Tools`")
    # Ollama turns thinking on where it finds tags for it, unless the client has turned it off.
    think = chat.get("think", template.thinks or None)
    switches = {
        "Think": bool(think),
        "ThinkLevel": "medium" if think is True else think or "",
        "IsThinkSet": think is not None,
    }
    budget = ExecutionBudget(max_output_chars=_BASE_LENGTH + _GROWTH * len(str(chat)))

    def run(program: Program, functions: Mapping[str, Callable[..., Any]], **fields: Any) -> str:
        known = {**_BUILTINS, **functions}
        return render_program(program, fields | switches, functions=known, budget=budget, sandbox=_POLICY)

    messages, functions = _joined(chat["messages"]), _ollama_functions(clock)
    if "messages" in template.names:
        return run(
            template.whole,
            functions,
            System="\n\n".join(message["content"] for message in messages if message["role"] == "system"),
            Messages=[*map(values.message, messages)],
            Tools=values.JsonList(map(values.tool, chat.get("tools", ()))),
            Response="",
        )
    if template.up_to_response is None:
        raise ChatRefused("it crashes on a template that has an `else` after `.Response`")
    *past, last = _exchanges(messages)
    # The copy that Ollama cuts has lost Ollama's own functions.
    written = [run(template.whole, functions, **exchange) for exchange in past]
    return "".join(written) + run(template.up_to_response, {}, **last)


def _joined(messages: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    joined: list[dict[str, Any]] = []
    for message in messages:
        if joined and joined[-1]["role"] == message["role"] != "tool":
            joined[-1] = {**joined[-1], "content": f"{joined[-1]['content']}\n\n{message['content']}"}
        else:
            joined.append(message)
    return joined


def _exchanges(messages: Sequence[dict[str, Any]]) -> list[dict[str, str]]:
    blank = {"System": "", "Prompt": "", "Response": ""}
    exchanges = [blank.copy()]
    for message in messages:
        role, current = message["role"], exchanges[-1]
        if (role == "system" and current["Prompt"]) or (role in ("system", "user") and current["Response"]):
            exchanges.append(blank.copy())
        if field := {"system": "System", "user": "Prompt", "assistant": "Response"}.get(role):
            exchanges[-1][field] = message["content"]
    return exchanges


def _ollama_functions(clock: float) -> dict[str, Callable[..., Any]]:
    today = date.fromtimestamp(clock)
    return {
        "json": values.as_json,
        "currentDate": lambda *ignored: today.isoformat(),
        "yesterdayDate": lambda *ignored: (today - timedelta(days=1)).isoformat(),
        "toTypeScriptType": values.typescript_type,
    }


def _is_missing(value: Any) -> bool:
    return value is None or value is INVALID or value is UNTYPED_NIL


def _equals(first: Any, *others: Any) -> bool:
    """gotpl fails on a missing value, which Go finds unequal to all else."""
    for other in others:
        if _is_missing(first) or _is_missing(other):
            if _is_missing(first) == _is_missing(other):
                return True
        elif type(first) is not type(other) or isinstance(first, list | dict):
            raise TypeError("incompatible types for comparison")
        elif first == other:
            return True
    return False


def _operand(value: Any) -> Any:
    return None if _is_missing(value) else value if isinstance(value, int | float) else values.as_text(value)


def _print(*operands: Any) -> str:
    """A space stands between two operands of which neither is a string."""
    spaced = (
        " " * (at > 0 and not isinstance(value, str) and not isinstance(operands[at - 1], str))
        + sprintf("%v", _operand(value))
        for at, value in enumerate(operands)
    )
    return "".join(spaced)


_BUILTINS: dict[str, Callable[..., Any]] = {
    PRINT: values.as_text,
    "eq": _equals,
    "ne": lambda first, other: not _equals(first, other),
    "print": _print,
    "printf": lambda pattern, *operands: sprintf(pattern, *map(_operand, operands)),
    "println": lambda *operands: " ".join(map(_print, operands)) + "\n",
}
