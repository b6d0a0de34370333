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
    encodes, a call's arguments are parsed first, only `reasoning` is read, and a key guards only /v1."""

    def error(status, kind, message):
        return status, {"error": {"message": message, "type": kind, "param": None, "code": status}}

    def tokenize(body):
        request = _TokenizeChat(**body)
        messages = [message.model_dump(exclude_none=True) for message in request.messages]
        for message in messages:
            message.pop("reasoning_content", None)
            message |= {"reasoning_content": message["reasoning"]} if "reasoning" in message else {}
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


def _chat_ids(tokenizer, body):
    text = tokenizer.apply_chat_template(body["messages"], add_generation_prompt=True, tokenize=False)
    return text, tokenizer.encode(text, add_special_tokens=False)


def sglang(tokenizer):
    """The routes and fields of `sglang/srt/entrypoints/openai/serving_tokenize.py`."""

    def respond(request):
        if request.path == "/v1/models":
            return 200, {"object": "list", "data": [{"id": "tuned", "owned_by": "sglang"}]}
        if request.path == "/detokenize":
            skips = request.body.get("skip_special_tokens", True)
            return 200, {"text": tokenizer.decode(request.body["tokens"], skip_special_tokens=skips)}
        return (200, {"tokens": _chat_ids(tokenizer, request.body)[1]}) if request.path == "/tokenize" else (404, {})

    return respond


def tgi(tokenizer):
    """The routes and fields of text-generation-inference's `router/src/server.rs`."""

    def respond(request):
        if request.path == "/chat_tokenize":
            text, ids = _chat_ids(tokenizer, request.body)
            return 200, {"tokenize_response": [{"id": token} for token in ids], "templated_text": text}
        listed = {"object": "list", "data": [{"id": "org/tuned", "owned_by": "org/tuned"}]}
        known = {"/v1/models": listed, "/info": {"router": "text-generation-router"}}
        return (200, known[request.path]) if request.path in known else (404, {})

    return respond
