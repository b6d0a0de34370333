"""The prompt that Ollama would make from a Modelfile, with no server."""

import re
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from inspector.core.access import Access
from inspector.core.errors import InspectorError
from inspector.core.printable import quote
from inspector.core.rendering import RenderError
from inspector.serving.modelfile import Modelfile
from inspector.serving.question import Question
from inspector.templates import worker

MODELLED_RELEASE = "0.24"
FORCE_TEMPLATE = "OLLAMA_GO_TEMPLATE=1"
_OWN_RENDERER = re.compile("gemma4|laguna|nemotron_h")
_GO = str(Path(__file__).with_name("go") / "__init__.py")
_ASK_THE_SERVER = "Run `ollama create`, and give the server's URL in place of the Modelfile."
_THINKING = re.compile(r"\s*<think>(?:.*?</think>\s*|.*)", re.DOTALL)


class OllamaPrompt(NamedTuple):
    text: str
    dropped: int = 0
    """How many of the oldest messages did not fit into `num_ctx`."""


def is_newer(server_name: str) -> bool:
    """From 0.30, it leaves out a `<bos>` that the GGUF adds anyway. With no server named, it is a current one."""
    release = re.match(r"Ollama (\d+)\.(\d+)", server_name)
    return release is None or (int(release[1]), int(release[2])) >= (0, 30)


def may_prefer_jinja(go_template: str, jinja: str) -> bool:
    """From 0.30, it takes the GGUF's template in place of a TEMPLATE that can do less."""
    has_tools, thinks = "tools" in jinja or "tool_call" in jinja, "</think>" in jinja
    return (has_tools and ".ToolCalls" not in go_template) or (thinks and ".Thinking" not in go_template)


def check_modelled(modelfile: Modelfile, architecture: str = "") -> None:
    if _OWN_RENDERER.match(architecture):
        raise InspectorError(
            f"For a model of the type {quote(architecture)}, Ollama uses code of its own and no TEMPLATE. "
            + _ASK_THE_SERVER
        )
    for keyword in ("RENDERER", "PARSER"):
        if name := modelfile.value(keyword):
            raise InspectorError(
                f"The Modelfile has {keyword} {quote(name)}, which is code inside Ollama and cannot be modelled. "
                + _ASK_THE_SERVER
            )
    if not modelfile.value("TEMPLATE"):
        raise InspectorError(
            f"The Modelfile has no TEMPLATE, so Ollama chooses one by {quote(modelfile.value('FROM'))}, which cannot "
            f"be modelled. {_ASK_THE_SERVER}"
        )


def render(
    modelfile: Modelfile,
    question: Question,
    access: Access,
    *,
    architecture: str | None = None,
    count_tokens: Callable[[str], int] | None = None,
) -> OllamaPrompt:
    """Raises `RenderError`. Without `count_tokens`, every message is taken to fit."""
    request = question.for_ollama()
    messages = [*modelfile.messages, *request["messages"]]
    if (system := modelfile.value("SYSTEM")) and request["messages"][0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": system})
    if architecture == "qwen3":
        messages = _without_past_thinking(messages)

    @cache
    def from_message(start: int) -> OllamaPrompt:
        kept = [message for at, message in enumerate(messages) if at >= start or message["role"] == "system"]
        text = _rendered(modelfile.value("TEMPLATE"), {**request, "messages": kept}, access)
        return OllamaPrompt(text, len(messages) - len(kept))

    def fits(start: int) -> bool:
        limit = modelfile.context_length
        return not (limit and count_tokens) or count_tokens(from_message(start).text) <= limit

    # The last message is kept even if it does not fit.
    return from_message(0 if fits(0) else bisect_left(range(len(messages) - 1), True, key=fits))


def has_past_thinking(question: Question) -> bool:
    """Whether the prompt depends on the model's architecture."""
    messages = question.for_ollama()["messages"]
    return bool(_without_past_thinking(messages) != messages)


def _without_past_thinking(messages: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    last_question = max((at for at, message in enumerate(messages) if message["role"] == "user"), default=0)
    return [
        {**message, "content": message["content"][found.end() :]}
        if at < last_question and message["role"] == "assistant" and (found := _THINKING.match(message["content"]))
        else message
        for at, message in enumerate(messages)
    ]


def _rendered(template: str, chat: dict[str, Any], access: Access) -> str:
    if find_spec("gotpl") is None:
        raise InspectorError("A Modelfile's template is rendered by the extra `ollama`. Run: pip install gotpl==0.1.0")
    request = {"language": _GO, "template": template, "chats": [chat], "clock": time.time()}
    (answer,) = worker.ask(request, access)
    if "error" in answer:
        raise RenderError(answer["error"], answer["kind"])
    return str(answer["text"])
