"""Tells a public server's visitors apart by their addresses, and keeps each to a share of its time."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from cachetools import TTLCache

from inspector.core.access import Limits
from inspector.core.errors import InspectorError

FORWARDED = "x-forwarded-for"
_INSIDE = [
    ip_network(block)
    for block in (
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"),
        *("::1/128", "fc00::/7", "fe80::/10"),
    )
]
_MINUTE = 60
_MOST_VISITORS, _MOST_WAITING = 100_000, 24
_BYTES_OF_ONE_REQUEST = 250_000


class Busy(InspectorError):
    """The same request will do a little later."""


def visitor_of(peer: str | None, forwarded: Iterable[str]) -> str:
    """Each proxy appends the address that it saw, after whatever the visitor claimed. So the visitor is the last
    address that is not one of our own network, as a Space's proxies are."""
    hops = [_address(hop) for line in forwarded for hop in line.split(",")]
    for hop in (_address(peer or ""), *reversed(hops)):
        if hop is None:
            break
        if not any(hop in block for block in _INSIDE):
            # One household has a whole /64.
            return str(ip_network((hop, 64), strict=False) if hop.version == 6 else hop)
    return str(hops[-1] if hops else peer)


def _address(text: str) -> IPv4Address | IPv6Address | None:
    text = text.strip()
    bare = text[1:].partition("]")[0] if text.startswith("[") else text.partition(":")[0] if "." in text[:4] else text
    try:
        address = ip_address(bare)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


@dataclass
class _Queue:
    places: asyncio.Semaphore
    length: int = 0


@dataclass
class Shares:
    """Only the server's event loop uses it, so it needs no lock."""

    limits: Limits
    _spent: TTLCache[str, tuple[float, float]] = field(default_factory=lambda: TTLCache(_MOST_VISITORS, _MINUTE))
    _queues: dict[tuple[str, bool], _Queue] = field(default_factory=dict)

    def count(self, visitor: str, size: int) -> None:
        """What a visitor has sent is forgotten at the allowed rate, so a burst is fine and a flood is not."""
        if (most := self.limits.visitor_requests) is None:
            return
        now = time.monotonic()
        spent, then = self._spent.get(visitor, (0, now))
        spent = max(spent - (now - then) * most / _MINUTE, 0) + min(1 + size // _BYTES_OF_ONE_REQUEST, most)
        if spent > most:
            raise Busy(
                f"Your address has sent more than this server's limit of {most:,} requests a minute. Wait a moment."
            )
        self._spent[visitor] = spent, now

    @asynccontextmanager
    async def turn(self, visitor: str, *, only_waits: bool = False) -> AsyncIterator[None]:
        """A waiting call holds no thread. Those that `only_waits`, as for a download, queue apart from the others."""
        if (at_once := self.limits.visitor_calls) is None:
            yield
            return
        key = visitor, only_waits
        queue = self._queues.setdefault(key, _Queue(asyncio.Semaphore(self.limits.lanes if only_waits else at_once)))
        if queue.length >= _MOST_WAITING:
            raise Busy(
                f"Your address has {_MOST_WAITING} requests waiting, which is this server's limit. Wait a moment."
            )
        queue.length += 1
        try:
            async with queue.places:
                yield
        finally:
            queue.length -= 1
            if not queue.length:
                del self._queues[key]
