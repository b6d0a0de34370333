"""Keeps the endpoint's reports out of Gradio, which gets a short ticket for each.

Gradio walks a result several times while every other visitor waits, and keeps it until it is fetched, however long
that takes. `Gate` puts the report in the ticket's place on the way out.
"""

import json
import re
import secrets
import threading
import zlib
from collections.abc import Mapping
from typing import Any

from cachetools import TTLCache

from inspector.core.access import MB

_TICKET = re.compile(rb'\{"inspector_ticket": ?"([0-9a-f]{32})"\}')
_MOST_BYTES, _SECONDS = 50 * MB, 600
_EXPIRED = b'{"error": "The report was not fetched in time. Send the case again."}'


class HeldReports:
    def __init__(self) -> None:
        self._packed: TTLCache[bytes, bytes] = TTLCache(_MOST_BYTES, _SECONDS, getsizeof=len)
        self._lock = threading.Lock()

    def ticket_for(self, report: Mapping[str, Any]) -> dict[str, str]:
        ticket, packed = secrets.token_hex(16), zlib.compress(json.dumps(report, separators=(",", ":")).encode(), 1)
        with self._lock:
            self._packed[ticket.encode()] = packed
        return {"inspector_ticket": ticket}

    def filled_in(self, message: bytes) -> bytes:
        return _TICKET.sub(self._report, message)

    def _report(self, ticket: re.Match[bytes]) -> bytes:
        with self._lock:
            packed = self._packed.pop(ticket[1], None)
        return _EXPIRED if packed is None else zlib.decompress(packed)
