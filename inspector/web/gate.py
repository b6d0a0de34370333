"""Stands before Gradio's routes: bounds every request, and on a public server closes those that we do not use."""

from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inspector.core.access import MB
from inspector.core.errors import InspectorError
from inspector.inputs.parsing_cost import check_json
from inspector.web.hosting import Hosting
from inspector.web.panel import to_retry
from inspector.web.visitors import FORWARDED, Busy, visitor_of

_API = "/gradio_api/"
_PAGE_CALLS = "component_server"
_RESULTS = ("queue", "call")
# Among the others are routes that serve cached files, fetch any address, and write a session to disk.
_IN_USE = {
    *(_PAGE_CALLS, "upload", "upload_progress", "startup-events", "app_id", "login_check"),
    *("info", "openapi.json", "queue", "call", "heartbeat", "cancel", "reset"),
}
_WRAPPING_BYTES = MB // 100


class _RequestRefused(Exception):
    def __init__(self, answer: dict[str, Any], status: int) -> None:
        self.answer, self.status = answer, status


class Gate:
    def __init__(self, app: ASGIApp, hosting: Hosting) -> None:
        self._app, self._hosting = app, hosting
        # A long example's markup is about 1 MB for each keystroke, and Gradio compresses only files.
        # With a secret, the browser is most likely on this machine.
        self._compressing = app if hosting.secret else GZipMiddleware(app, compresslevel=1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        route = scope["path"].partition(_API)[2].partition("/")[0]
        try:
            if _API in scope["path"]:
                self._admit(scope, route)
            await (self._upload(scope, receive, send) if route == "upload" else self._call(scope, receive, send, route))
        except _RequestRefused as refusal:
            # Gradio's script drops the body of any other status, and the page would take the server for lost.
            await JSONResponse(refusal.answer, 200 if route == _PAGE_CALLS else refusal.status)(scope, receive, send)

    def _admit(self, scope: Scope, route: str) -> None:
        if not self._hosting.policy.offers_all_routes and route not in _IN_USE:
            raise _RequestRefused({"error": "This public server does not offer that route."}, 403)
        visitor = visitor_of((scope.get("client") or [None])[0], Headers(scope=scope).getlist(FORWARDED))
        try:
            self._hosting.shares.count(visitor, _declared_size(scope))
        except Busy as refusal:
            raise _RequestRefused(to_retry(refusal), 429) from None

    async def _upload(self, scope: Scope, receive: Receive, send: Send) -> None:
        await run_in_threadpool(self._hosting.sweep)
        if (limit := self._hosting.largest_upload) is None:
            return await self._app(scope, receive, send)
        _check_size(_declared_size(scope), limit, "Upload a smaller file.")
        return await RequestBodyLimitMiddleware(self._app, limit + _WRAPPING_BYTES)(scope, receive, send)

    async def _call(self, scope: Scope, receive: Receive, send: Send, route: str) -> None:
        limits = self._hosting.limits
        nested = f"The request is not JSON, or is nested more than {limits.json_depth} levels deep."
        unread: list[Message] = [{"type": "http.request", "body": await self._body(scope, receive)}]
        is_unreadable = False

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def send_on(message: Message) -> None:
            """Gradio calls whatever stops it from reading a page's call invalid JSON."""
            nonlocal is_unreadable
            is_unreadable |= route == _PAGE_CALLS and message.get("status") == 400
            if route in _RESULTS and message.get("body"):
                message = {**message, "body": self._hosting.reports.filled_in(message["body"])}
            if not is_unreadable:
                await send(message)

        try:
            await (self._compressing if route == _PAGE_CALLS else self._app)(scope, receive_again, send_on)
        except RecursionError:
            is_unreadable = True
        if is_unreadable:
            raise _RequestRefused({"error": nested}, 400)

    async def _body(self, scope: Scope, receive: Receive) -> bytes:
        """It is looked at whole before Gradio parses it."""
        limits, body = self._hosting.limits, bytearray()
        advice = f"An example may have {limits.example_bytes / MB:g} MB."
        _check_size(_declared_size(scope), limits.case_bytes, advice)
        try:
            async for chunk in Request(scope, receive).stream():
                body += chunk
                _check_size(len(body), limits.case_bytes, advice)
            if limits.tokens:
                check_json(body.decode("latin-1"), limits.tokens)
        except (InspectorError, ClientDisconnect) as error:
            raise _RequestRefused({"error": str(error)}, 413) from None
        return bytes(body)


def _declared_size(scope: Scope) -> int:
    declared = Headers(scope=scope).get("content-length", "")
    return int(declared) if declared.isdecimal() else 0


def _check_size(size: int, limit: int, advice: str) -> None:
    if size > limit + _WRAPPING_BYTES:
        raise _RequestRefused({"error": f"The request is larger than the limit of {limit / MB:g} MB. {advice}"}, 413)
