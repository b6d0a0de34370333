"""Renders chat templates as transformers does. It runs as a child process, one JSON request a line.

It imports nothing of the package, so that a killed worker comes back in a tenth of a second.
"""

import importlib.util
import json
import sys
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import suppress
from contextvars import ContextVar
from datetime import datetime
from functools import lru_cache
from types import ModuleType
from typing import Any, ClassVar, NoReturn

import jinja2
from jinja2 import meta, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_POSITIONS = frozenset(("first", "last", "index", "index0"))
# Room for any real template's own text, and for content that it escapes or repeats.
_BASE_LENGTH, _GROWTH = 1_000_000, 8


class _RenderState:
    def __init__(self, clock: float) -> None:
        self.clock = clock
        self.length = 0
        self.generation_spans: list[tuple[int, int]] = []


_output: ContextVar[_RenderState] = ContextVar("output")


class _Rejection(jinja2.TemplateError):
    """The template called `raise_exception`."""


class _GenerationTag(Extension):
    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.CallBlock(self.call_method("record"), [], [], body).set_lineno(line)

    def record(self, caller: Callable[[], str]) -> str:
        text, output = caller(), _output.get()
        output.generation_spans.append((output.length, output.length + len(text)))
        return text


class _Sandbox(ImmutableSandboxedEnvironment):
    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols])
        self.filters["tojson"] = _to_json
        self.globals.update(
            raise_exception=_reject,
            strftime_now=lambda pattern: datetime.fromtimestamp(_output.get().clock).strftime(pattern),
            dict=_DictMaker(),
            namespace=_PublicNamespace,
        )

    def make_globals(self, d: MutableMapping[str, Any] | None) -> dict[str, Any]:
        """Jinja's own chain of mappings is copied for each rendering, which takes longer than a short chat does."""
        return {**self.globals, **(d or {})}

    def getattr(self, obj: Any, attribute: str) -> Any:
        """`message.role` without the exception that finding no such attribute costs, and `loop.first` unchecked."""
        if type(obj) is dict and attribute in obj and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute]
        if type(obj) is LoopContext and attribute in _LOOP_POSITIONS:
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)


class _DictMaker:
    """The class `dict` itself would hand a template the methods that change a mapping."""

    def __call__(self, *pairs: Any, **named: Any) -> dict[Any, Any]:
        return dict(*pairs, **named)

    def fromkeys(self, keys: Any, value: Any = None) -> dict[Any, Any]:
        return dict.fromkeys(keys, value)


class _PublicNamespace(Namespace):
    def __init__(self, /, *pairs: Any, **named: Any) -> None:
        Namespace.__init__(self)
        for name, value in dict(*pairs, **named).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise jinja2.exceptions.SecurityError(f"a namespace cannot hold {name!r}, which starts with an underscore")
        Namespace.__setitem__(self, name, value)


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _reject(message: str) -> NoReturn:
    raise _Rejection(message)


@lru_cache(maxsize=32)
def _compiled(source: str) -> jinja2.Template:
    return _Sandbox().from_string(source)


def _as_templates_see(message: dict[str, Any], keeps_nulls: bool) -> dict[str, Any]:
    present = message if keeps_nulls else {key: value for key, value in message.items() if value is not None}
    reasoning = next((present[key] for key in REASONING_KEYS if present.get(key) is not None), None)
    return present if reasoning is None else {"thinking": reasoning, **present, "reasoning_content": reasoning}


def _render(source: str, variables: dict[str, Any], clock: float) -> dict[str, Any]:
    output, chunks, max_length = _RenderState(clock), [], _BASE_LENGTH
    _output.set(output)
    try:
        if not variables["messages"]:
            raise _Rejection("there are no messages")
        for chunk in _compiled(source).generate(variables):
            chunks.append(chunk)
            output.length += len(chunk)
            # Measuring the input is dear, so it waits until the output is long.
            if output.length > max_length and max_length == _BASE_LENGTH:
                max_length += _GROWTH * len(json.dumps(variables))
            if output.length > max_length:
                return {"error": f"it writes more than {max_length:,} characters", "kind": "limit"}
        text = "".join(chunks)
        text.encode()
        return {"text": text, "generation_spans": output.generation_spans}
    except MemoryError:
        return {"error": "it needs more memory than the limit allows", "kind": "limit"}
    except jinja2.TemplateSyntaxError as error:
        return {"error": f"line {error.lineno}: {error.message}"[:500], "kind": "syntax"}
    except _Rejection as error:
        return {"error": str(error)[:500], "kind": "rejected"}
    except Exception as error:  # A template can raise anything that Python can.
        return {"error": f"{type(error).__name__}: {error}"[:500], "kind": "crashed"}


@lru_cache(maxsize=1)
def _language(init_file: str) -> ModuleType:
    """Imports a folder of ours without the package around it."""
    specification: Any = importlib.util.spec_from_file_location("template_language", init_file)
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def answer(request: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """One result for each job. A job names a conversation, how many of its messages, and the generation prompt.

    A request with no jobs asks for the variables that the template reads. One in another language than Jinja names the
    folder that answers it.
    """
    if "language" in request:
        yield from _language(request["language"]).answer(request)
        return
    if "jobs" not in request:
        yield {"names": sorted(meta.find_undeclared_variables(_Sandbox().parse(request["template"])))}
        return
    chats = [
        {**chat, "messages": [_as_templates_see(message, keeps_nulls) for message in chat["messages"]]}
        for chat, keeps_nulls in request["conversations"]
    ]
    for index, stop, add_generation_prompt in request["jobs"]:
        variables = {**chats[index], "messages": chats[index]["messages"][:stop]}
        variables["add_generation_prompt"] = add_generation_prompt
        yield _render(request["template"], variables, request["clock"])


def _serve(memory_bytes: int) -> None:
    # The parent watches memory too, for the systems that lack this limit or ignore it.
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    print("ready", flush=True)
    for line in sys.stdin.buffer:
        print(json.dumps(list(answer(json.loads(line)))), flush=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, BrokenPipeError):
        _serve(int(sys.argv[1]))
