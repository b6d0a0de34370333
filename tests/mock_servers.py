"""Servers on loopback that stand for those which cannot run in a test."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal

from jinja2 import TemplateError
from pydantic import BaseModel, ValidationError


@contextmanager
def mock_server(respond):
    """`respond(request)` gives a status and a JSON document, or answers by itself. Yields the URL and the requests."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            length = int(self.headers.get("Content-Length", 0))
            self.body = json.loads(self.rfile.read(length)) if length else None
            seen.append(self)
            with suppress(ConnectionError):
                if answer := respond(self):
                    self.send_response(answer[0])
                    self.end_headers()
                    self.wfile.write(json.dumps(answer[1]).encode())

        def do_POST(self):
            self.do_GET()

        def log_message(self, *ignored):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


class _Function(BaseModel):
    name: str
    arguments: str


class _ToolCall(BaseModel):
    id: str
    type: Literal["function"]
    function: _Function


class _Message(BaseModel, extra="allow"):
    role: str
    content: str | list[dict[str, Any]] | None = None
    tool_calls: list[_ToolCall] | None = None


class _TokenizeChat(BaseModel):
    model: str | None = None
    messages: list[_Message]
    add_generation_prompt: bool = True
    add_special_tokens: bool = False
    chat_template_kwargs: dict[str, Any] | None = None
    tools: list[dict[str, Any]] | None = None


def vllm(tokenizer, *, template=None, models=("/models/tuned",), key=None):
    """The routes, fields, defaults and errors of `vllm/entrypoints/serve/tokenize`. As there, transformers renders and
    encodes, a call's arguments are parsed first, and a key guards only the routes under /v1."""

    def error(status, kind, message):
        return status, {"error": {"message": message, "type": kind, "param": None, "code": status}}

    def tokenize(body):
        request = _TokenizeChat(**body)
        messages = [message.model_dump(exclude_none=True) for message in request.messages]
        for call in (call for message in messages for call in message.get("tool_calls", ())):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        text = tokenizer.apply_chat_template(
            messages,
            tools=request.tools,
            chat_template=template,
            add_generation_prompt=request.add_generation_prompt,
            tokenize=False,
            **(request.chat_template_kwargs or {}),
        )
        ids = tokenizer.encode(text, add_special_tokens=request.add_special_tokens)
        return 200, {"count": len(ids), "max_model_len": 8192, "tokens": ids, "token_strs": None}

    def respond(request):
        if key and request.path.startswith("/v1") and request.headers["Authorization"] != f"Bearer {key}":
            return 401, {"error": "Unauthorized"}
        if request.path == "/v1/models":
            cards = [{"id": name, "object": "model", "owned_by": "vllm", "root": name} for name in models]
            return 200, {"object": "list", "data": cards}
        if request.path not in ("/tokenize", "/detokenize"):
            return 404, {"detail": "Not Found"}
        if request.body.get("model") not in (None, *models):
            return error(404, "NotFoundError", f"The model `{request.body['model']}` does not exist.")
        if request.path == "/detokenize":
            return 200, {"prompt": tokenizer.decode(request.body["tokens"])}
        try:
            return tokenize(request.body)
        except (ValidationError, TypeError, ValueError, TemplateError) as problem:
            return error(400, "BadRequestError", str(problem))

    return respond
