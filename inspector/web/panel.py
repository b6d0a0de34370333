"""Mounts our script in Gradio's page, with the server functions that it calls."""

import sys
import traceback
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

import gradio as gr
from starlette.concurrency import run_in_threadpool

from inspector.core.access import Access
from inspector.core.budget import new_budget
from inspector.core.controls import on_page
from inspector.core.errors import InspectorError
from inspector.core.files import check_depth
from inspector.web.hosting import Hosting
from inspector.web.visitors import FORWARDED, Busy, visitor_of

STATIC = Path(__file__).with_name("static")
STATIC_ROUTE = "inspector-static"
# A request wraps an example or a lane in a few levels of its own.
_WRAPPING_LEVELS = 4
_ONLY_WAITING = ("load_lane", "follow_audit", "follow_repair")

Handler = Callable[[Mapping[str, Any], Access], Mapping[str, Any]]
"""Takes what the script sent. An `InspectorError` reaches the script as `{"error": message}`."""


def panel(hosting: Hosting, *handlers: Handler) -> gr.HTML:
    """Calls `mount(element, server, upload)` of `static/page/main.js`.

    The template is fixed: Gradio evaluates templates as JavaScript, so no user's text may pass through one.
    """
    return gr.HTML(
        html_template='<div class="ti" id="ti-page"></div>',
        js_on_load=f'import(new URL("{STATIC_ROUTE}/page/main.js", document.baseURI))'
        '.then((page) => page.mount(element.querySelector(".ti"), server, upload));',
        apply_default_css=False,
        server_functions=[_served(handler, hosting) for handler in handlers],
    )


async def answer_in_turn(handler: Handler, data: Any, hosting: Hosting, request: gr.Request) -> Mapping[str, Any]:
    visitor = visitor_of(request.client and request.client.host, request.headers.getlist(FORWARDED))
    try:
        async with hosting.shares.turn(visitor, only_waits=handler.__name__ in _ONLY_WAITING):
            return await run_in_threadpool(answer_of, handler, data, hosting, visitor)
    except Busy as refusal:
        return to_retry(refusal)


def to_retry(refusal: Busy) -> dict[str, Any]:
    """The page treats it as a lost connection: it shows the message, and asks again by itself."""
    return {"error": str(refusal), "lost": True}


def answer_of(handler: Handler, data: Any, hosting: Hosting, visitor: str = "") -> Mapping[str, Any]:
    """Every request passes here, and gets its visit's access."""
    try:
        if not isinstance(data, dict):
            raise InspectorError("The request is not a JSON object. Reload the page.")
        check_depth(data, hosting.limits.json_depth, "The request", wrapping=_WRAPPING_LEVELS)
        token, withholds_code = str(data.get("hub_token") or ""), data.get("trusts_code") is not True
        access = hosting.access(str(data.get("visit")), token, visitor=visitor, withholds_code=withholds_code)
        with on_page(), new_budget(access.limits):
            answer = handler(data, access)
    except InspectorError as error:
        answer = {"error": str(error)}
    except BaseException as error:  # A panic in a Rust library is no Exception.
        stack = [*traceback.format_tb(error.__traceback__), f"{type(error).__name__}\n"]
        sys.stderr.writelines(traceback.format_exception(error) if hosting.policy.logs_text else stack)
        answer = {"error": f"The inspector failed on this input ({type(error).__name__}). Please report it as a bug."}
    encodable: Mapping[str, Any] = _encodable(answer)
    return encodable


def _served(handler: Handler, hosting: Hosting) -> Callable[..., Awaitable[Mapping[str, Any]]]:
    async def serve(data: Any, request: gr.Request) -> Mapping[str, Any]:
        return await answer_in_turn(handler, data, hosting, request)

    serve.__name__ = handler.__name__
    return serve


def _encodable(value: Any) -> Any:
    """Half a surrogate pair, or a number past 64 bits, would fail the whole response.

    Escaped, the former is still valid in JSON text.
    """
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, int) and value.bit_length() > 63:
        return str(value)
    if isinstance(value, Mapping):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    return [*map(_encodable, value)] if isinstance(value, list | tuple) else value
