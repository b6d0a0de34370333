"""A fixed number of slots, shared fairly between visitors."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass(eq=False)
class Ticket:
    visitor: str
    share: int
    granted: threading.Event = field(default_factory=threading.Event)


class FairSlots:
    """No visitor holds more than a share. A freed slot goes to whoever holds the fewest, and among those in turn."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._held: Counter[str] = Counter()
        self._waiting: dict[str, list[Ticket]] = {}
        """By visitor, in the order of their turns."""
        self._lock = threading.Lock()

    @contextmanager
    def held_by(self, visitor: str, share: int) -> Iterator[None]:
        ticket = self.ask(visitor, share)
        try:
            ticket.granted.wait()
            yield
        finally:
            self.release(ticket)

    def ask(self, visitor: str, share: int) -> Ticket:
        ticket = Ticket(visitor, share)
        with self._lock:
            self._waiting.setdefault(visitor, []).append(ticket)
            self._grant()
        return ticket

    def release(self, ticket: Ticket) -> None:
        """Also of a ticket that still waits."""
        with self._lock:
            if ticket.granted.is_set():
                self._held -= Counter([ticket.visitor])
                self._send_to_back(ticket.visitor)
            else:
                self._leave_queue(ticket)
            self._grant()

    def _grant(self) -> None:
        while self._held.total() < self._size:
            firsts = [first for first, *_ in self._waiting.values() if self._held[first.visitor] < first.share]
            if not firsts:
                return
            ticket = min(firsts, key=lambda first: self._held[first.visitor])
            self._leave_queue(ticket)
            self._held[ticket.visitor] += 1
            ticket.granted.set()

    def _leave_queue(self, ticket: Ticket) -> None:
        self._waiting[ticket.visitor].remove(ticket)
        if not self._waiting[ticket.visitor]:
            del self._waiting[ticket.visitor]

    def _send_to_back(self, visitor: str) -> None:
        if visitor in self._waiting:
            self._waiting[visitor] = self._waiting.pop(visitor)
