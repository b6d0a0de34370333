"""The one place that calls a serving URL."""

import ipaddress
import json
import os
import re
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx

from inspector.core.access import MB, Access
from inspector.core.errors import InspectorError
from inspector.core.printable import shorten

KEY_VARIABLE = "INSPECTOR_SERVING_KEY"
PATIENCE_SECONDS = 6
LOADING_SECONDS = 600
_MOST_BYTES = 50 * MB
# Clients are often given the address of one route, and the others lie beside it.
_ROUTE = re.compile(r"(/v1(/chat/completions|/completions|/models)?|/api(/chat|/generate)?)?/*$")


class ServerLoading(InspectorError):
    """The server is up and is loading its model. Asking again is safe."""


class TooSlow(InspectorError):
    pass


class HttpReply(NamedTuple):
    status: int
    document: Any
    """None unless the body is JSON."""

    def get(self, *path: str) -> Any:
        value = self.document
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    @property
    def complaint(self) -> str:
        said = self.get("error", "message") or self.get("error") or self.get("message") or self.get("detail")
        return shorten(str(said or f"status {self.status}"), 300)


class Connection:
    def __init__(self, url: str, access: Access) -> None:
        if not access.policy.calls_servers:
            raise InspectorError("A public server asks no other server. Give a Modelfile or a Jinja template.")
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            host, _ = parts.hostname, parts.port
        except ValueError:
            host = None
        if not host or parts.scheme not in ("http", "https"):
            raise InspectorError("The server's URL must look like http://localhost:11434.")
        if parts.username or parts.password or parts.query:
            raise InspectorError(f"Give the server's URL without a password or a query. A key goes in {KEY_VARIABLE}.")
        self.url = f"{parts.scheme}://{parts.netloc}{_ROUTE.sub('', parts.path, count=1)}"
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InspectorError(f"{KEY_VARIABLE} holds a character that no key has. Set it again.")
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        # A proxy that the environment names could not reach this machine's own server.
        self._client = httpx.Client(
            headers=headers, follow_redirects=False, trust_env=not _is_this_machine(host), timeout=LOADING_SECONDS
        )
        self.start_clock()

    def start_clock(self) -> None:
        """The calls from here to the next start have `PATIENCE_SECONDS` between them."""
        self._deadline = time.monotonic() + PATIENCE_SECONDS

    def call(self, path: str, body: Any = None, *, seconds: float | None = None) -> HttpReply:
        """A call that is given up goes on in its thread, since Ollama stops loading a model that nobody waits for."""
        reply = Future[HttpReply]()
        threading.Thread(target=self._send, args=(path, body, reply), daemon=True).start()
        try:
            return reply.result(min(seconds or PATIENCE_SECONDS, self._deadline - time.monotonic()))
        except TimeoutError:
            raise TooSlow(
                f"{self.url} gave no answer within {PATIENCE_SECONDS} s. Check the address, and that the server is "
                "not busy."
            ) from None

    def _send(self, path: str, body: Any, reply: Future[HttpReply]) -> None:
        try:
            reply.set_result(self._exchange(path, body))
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            reason = self._without_key(str(error)) or type(error).__name__
            reply.set_exception(
                InspectorError(f"Cannot reach {self.url} ({shorten(reason, 120)}). Start the server, or check the URL.")
            )
        except BaseException as error:  # The caller's thread raises it.
            reply.set_exception(error)

    def _exchange(self, path: str, body: Any) -> HttpReply:
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body, default=str))
        headers, data = {"Content-Type": "application/json"}, bytearray()
        with self._client.stream(method, self.url + path, content=content, headers=headers) as response:
            if response.is_redirect:
                raise InspectorError(
                    f"{self.url} redirects elsewhere. Only the URL that you give is called: give the final one."
                )
            if response.status_code in (401, 403):
                problem = f"refuses the key in {KEY_VARIABLE}" if self._key else f"wants a key. Set {KEY_VARIABLE}"
                raise InspectorError(f"{self.url} {problem}.")
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > _MOST_BYTES:
                    raise InspectorError(f"{self.url} answers with more than {_MOST_BYTES // MB} MB. Check the URL.")
        text = data.decode(errors="replace")
        with suppress(ValueError, RecursionError):
            return HttpReply(response.status_code, json.loads(text if response.is_success else self._without_key(text)))
        return HttpReply(response.status_code, None)

    def _without_key(self, text: str) -> str:
        """An error may quote the request, and is kept in the case."""
        return text.replace(self._key, "***") if self._key else text


def _is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost"
