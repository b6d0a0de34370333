"""Stands before Gradio's routes: bounds every request, and on a public server closes those that we do not use."""

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inspector.core.access import MB
from inspector.web.hosting import Hosting
from inspector.web.panel import to_retry
from inspector.web.visitors import FORWARDED, Busy, visitor_of

_API = "/gradio_api/"
_PAGE_CALLS = "component_server"
# Among the others are routes that serve cached files, fetch any address, and write a session to disk.
_IN_USE = {
    *(_PAGE_CALLS, "upload", "upload_progress", "startup-events", "app_id", "login_check"),
    *("info", "openapi.json", "queue", "call", "heartbeat", "cancel", "reset"),
}


class Gate:
    def __init__(self, app: ASGIApp, hosting: Hosting) -> None:
        self._app, self._hosting = app, hosting
        # A long example's markup is about 1 MB for each keystroke, and Gradio compresses only files.
        self._compressing = GZipMiddleware(app, compresslevel=1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        hosting, route = self._hosting, scope["path"].partition(_API)[2].partition("/")[0]

        async def refuse(message: str, status: int) -> None:
            # Gradio's script drops the body of any other status, and the page would take the server for lost.
            await JSONResponse({"error": message}, 200 if route == _PAGE_CALLS else status)(scope, receive, send)

        if hosting.public and _API in scope["path"] and route not in _IN_USE:
            return await refuse("This public server does not offer that route.", 403)
        headers = Headers(scope=scope)
        declared = headers.get("content-length", "")
        try:
            if _API in scope["path"]:
                visitor = visitor_of((scope.get("client") or [None])[0], headers.getlist(FORWARDED))
                hosting.shares.count(visitor, int(declared) if declared.isdecimal() else 0)
        except Busy as refusal:
            status = 200 if route == _PAGE_CALLS else 429
            return await JSONResponse(to_retry(refusal), status, {"Retry-After": "2"})(scope, receive, send)
        limit, advice = hosting.limits.case_bytes, f"An example may have {hosting.limits.example_bytes / MB:g} MB."
        if route == "upload":
            await run_in_threadpool(hosting.sweep)
            if hosting.largest_upload is None:
                return await self._app(scope, receive, send)
            limit, advice = hosting.largest_upload, "Upload a smaller file."
        allowed = limit + MB // 100
        too_large = f"The request is larger than the limit of {limit / MB:g} MB. {advice}"
        unreadable = f"The request is no JSON, or is nested more than {hosting.limits.json_depth} levels deep."
        if declared.isdecimal() and int(declared) > allowed:
            return await refuse(too_large, 413)
        received, is_refused = 0, False

        async def receive_counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            return message

        async def send_explained(message: Message) -> None:
            """Gradio calls whatever stops it from reading a page's call invalid JSON."""
            nonlocal is_refused
            if route == _PAGE_CALLS and message.get("status") == 400:
                is_refused = True
                await refuse(too_large if received > allowed else unreadable, 400)
            if not is_refused:
                await send(message)

        try:
            app = self._compressing if route == _PAGE_CALLS else self._app
            await RequestBodyLimitMiddleware(app, allowed)(scope, receive_counted, send_explained)
        except RecursionError:
            await refuse(unreadable, 400)
