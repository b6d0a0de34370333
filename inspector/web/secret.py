"""Keeps a local server to its user: a request that did not plainly come from this machine needs the printed secret.

The server sees only loopback, also when a tunnel brings the request, or a web page whose name now leads here.
"""

import re
import secrets
from ipaddress import ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

PARAMETER = "token"
_SET_BY_PROXIES = re.compile(r"via|.*(forwarded|(real|client|connecting)-ip).*")
_REFUSAL = f"""<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Tokenization Inspector</title>
<form style="font: 16px/1.5 system-ui, sans-serif; max-width: 36em; margin: 15vh auto; padding: 0 1em">
<h1>This inspector needs its secret</h1>
<p>It can read its user's files, and you came through a proxy or by another name than localhost.
Paste what follows <code>?{PARAMETER}=</code> in the address that <code>inspector</code> printed when it started.</p>
<p><label>Secret <input name="{PARAMETER}" size="32" autocomplete="off" required autofocus></label>
<button>Open</button>
<p>To let others in, start it with <code>--public</code> or <code>--auth</code>.</p>
</form>"""


class SecretCheck:
    def __init__(self, app: ASGIApp, secret: str) -> None:
        self._app, self._secret = app, secret

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        # Cookies know no ports, and one proxy may lead to several inspectors.
        cookie = f"inspector-{scope['server'][1]}"

        async def send_with_cookie(message: Message) -> None:
            """A notebook's frame keeps only the second kind, and plain HTTP only the first."""
            if message["type"] == "http.response.start":
                for kind in ("SameSite=Lax", "SameSite=None; Secure; Partitioned"):
                    MutableHeaders(scope=message).append("set-cookie", f"{cookie}={self._secret}; HttpOnly; {kind}")
            await send(message)

        if self._is_right(request.query_params.get(PARAMETER)):
            return await self._app(scope, receive, send_with_cookie)
        if (
            _is_from_this_machine(request.headers)
            or self._is_right(request.headers.get("authorization", "").rpartition(" ")[2])
            # Gradio has taken the cookies off the requests that another site's page makes.
            or self._is_right(request.cookies.get(cookie))
        ):
            return await self._app(scope, receive, send)
        refusal = HTMLResponse(_REFUSAL, 403) if scope["type"] == "http" else WebSocketClose()
        return await refusal(scope, receive, send)

    def _is_right(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").strip().encode(), self._secret.encode())


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _is_from_this_machine(headers: Headers) -> bool:
    places = [headers.get("host", ""), *(origin.partition("://")[2] for origin in headers.getlist("origin"))]
    is_local = all(is_loopback(re.sub(r":\d+$", "", place)) for place in places)
    return is_local and not any(map(_SET_BY_PROXIES.fullmatch, headers))
