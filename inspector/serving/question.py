"""What a client would send to get one reply, in each server's own form."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from inspector.core.case import ServerAnswer, ServerRecord
from inspector.core.example import Chat, Message
from inspector.core.rendering import RenderJob, whole
from inspector.templates.marks import REASONING_KEYS


@dataclass(frozen=True)
class Question:
    messages: tuple[Mapping[str, Any], ...]
    tools: list[Any] | None = None
    template_args: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, chat: Chat, template_args: Mapping[str, Any]) -> "Question":
        messages = (message.fields for message in chat.messages)
        present = tuple({key: value for key, value in fields.items() if value is not None} for fields in messages)
        return cls(present, chat.tools or None, {**template_args, **chat.template_args})

    @property
    def checksum(self) -> str:
        written = json.dumps([self.messages, self.tools, self.template_args], default=str)
        return hashlib.sha256(written.encode()).hexdigest()[:20]

    def for_jinja(self) -> RenderJob:
        chat = Chat("served", tuple(map(Message, self.messages)), self.tools, self.template_args)
        return whole(chat, add_generation_prompt=True)

    def for_openai(self, reasoning_keys: Sequence[str] = ("reasoning_content",)) -> dict[str, Any]:
        messages = [_openai_message(message, reasoning_keys) for message in self.messages]
        request = {"messages": messages, "tools": self._wrapped_tools()}
        return _present(request | {"chat_template_kwargs": dict(self.template_args)})

    def for_ollama(self) -> dict[str, Any]:
        """Ollama thinks wherever a model can, so a client only turns that off or sets its level."""
        request: dict[str, Any] = {"messages": [*map(_ollama_message, self.messages)]}
        if any(self.template_args.get(switch) is False for switch in ("enable_thinking", "thinking")):
            request["think"] = False
        elif self.template_args.get("reasoning_effort") in ("low", "medium", "high"):
            request["think"] = self.template_args["reasoning_effort"]
        return request | _present({"tools": self._wrapped_tools()})

    def _wrapped_tools(self) -> list[Any]:
        """Templates take a bare function too, and servers do not."""
        return [tool if _is_wrapped(tool) else {"type": "function", "function": tool} for tool in self.tools or ()]


class Server(Protocol):
    record: ServerRecord
    """With no answers yet."""

    def ask(self, question: Question) -> ServerAnswer: ...


def _openai_message(message: Mapping[str, Any], reasoning_keys: Sequence[str]) -> dict[str, Any]:
    calls = [
        {
            "id": call_id or f"call{number:05}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)},
        }
        for number, (call_id, name, arguments) in enumerate(_calls(message))
    ]
    others = {key: value for key, value in message.items() if key not in (*REASONING_KEYS, "tool_calls")}
    return {
        "content": "",
        **others,
        **_present({**dict.fromkeys(reasoning_keys, _reasoning(message)), "tool_calls": calls}),
    }


def _ollama_message(message: Mapping[str, Any]) -> dict[str, Any]:
    role, content = str(message.get("role", "")).lower(), message.get("content", "")
    if isinstance(content, list):
        content = "".join(str(part.get("text", "") if isinstance(part, dict) else part) for part in content)
    calls = [
        _present({"id": call_id, "function": {"name": name, "arguments": arguments}})
        for call_id, name, arguments in _calls(message)
    ]
    optional = {"thinking": _reasoning(message), "tool_calls": calls}
    if role == "tool":
        optional |= {"tool_name": str(message.get("name", "")), "tool_call_id": str(message.get("tool_call_id", ""))}
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    return {"role": role, "content": text, **_present(optional)}


def _calls(message: Mapping[str, Any]) -> list[tuple[str, str, Any]]:
    calls, found = message.get("tool_calls"), []
    for call in calls if isinstance(calls, list) else ():
        function = call["function"] if _is_wrapped(call) else call
        if isinstance(function, dict):
            arguments = function.get("arguments") or {}
            with suppress(TypeError, ValueError):
                arguments = json.loads(arguments)  # type: ignore[arg-type]
            found.append((str(call.get("id") or ""), str(function.get("name", "")), arguments))
    return found


def _is_wrapped(item: Any) -> bool:
    return isinstance(item, dict) and "function" in item


def _reasoning(message: Mapping[str, Any]) -> Any:
    return next((str(message[key]) for key in REASONING_KEYS if key in message), None)


def _present(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}
