"""The template workers are shared fairly. No test here depends on how long anything takes."""

import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from inspector.core.access import PUBLIC, PUBLIC_LIMITS, Access
from inspector.core.case import Lane
from inspector.core.example import Chat, Message
from inspector.core.rendering import whole
from inspector.core.slots import FairSlots
from inspector.templates import worker
from inspector.templates.lane_tokenizer import LaneTokenizer


def granted(tickets):
    return [ticket for ticket in tickets if ticket.granted.is_set()]


def test_a_visitor_with_a_long_queue_leaves_slots_free_for_the_next():
    slots = FairSlots(8)
    flood = [slots.ask("ann", 4) for _ in range(24)]
    assert granted(flood) == flood[:4]
    assert slots.ask("bob", 4).granted.is_set()


def test_a_freed_slot_goes_to_the_newcomer_ahead_of_those_who_filled_them():
    slots = FairSlots(8)
    flood = [slots.ask(name, 4) for name in ("ann", "cal") * 12]
    newcomer = slots.ask("bob", 4)
    assert not newcomer.granted.is_set()
    slots.release(flood[0])
    assert newcomer.granted.is_set()


def test_equal_visitors_take_turns():
    slots, order = FairSlots(1), []
    tickets = [slots.ask(name, 1) for name in "aaabbbccc"]
    while tickets:
        (running,) = granted(tickets)
        order.append(running.visitor)
        tickets.remove(running)
        slots.release(running)
    assert "".join(order) == "abcabcabc"


@pytest.mark.parametrize("seed", range(10))
def test_no_slot_is_overbooked_or_left_idle(seed):
    chance, slots, tickets = random.Random(seed), FairSlots(5), []
    for _ in range(300):
        if tickets and chance.random() < 0.45:
            slots.release(tickets.pop(chance.randrange(len(tickets))))
        else:
            tickets.append(slots.ask(chance.choice("abcd"), 2))
        asked, held = (Counter(ticket.visitor for ticket in some) for some in (tickets, granted(tickets)))
        assert max(held.values(), default=0) <= 2
        assert held.total() == min(5, sum(min(count, 2) for count in asked.values()))


def test_a_template_renders_while_24_of_another_visitor_never_end(monkeypatch):
    may_end, started, ask_worker = threading.Event(), threading.Semaphore(0), worker._ask

    def stalling(message, limits):
        if b"slow" in message:
            started.release()
            may_end.wait()
        return ask_worker(message, limits)

    def render(template, visitor):
        access = Access(PUBLIC, limits=PUBLIC_LIMITS, visitor=visitor)
        return LaneTokenizer(Lane(template=template), access).render(whole(Chat("main", (Message({"content": "Hi"}),))))

    monkeypatch.setattr(worker, "_ask", stalling)
    with ThreadPoolExecutor(25) as threads:
        try:
            slow = [threads.submit(render, f"slow {number}", "ann") for number in range(24)]
            for _ in range(PUBLIC_LIMITS.visitor_renders):
                started.acquire()
            assert threads.submit(render, "{{ messages[0].content }}", "bob").result(timeout=120) == "Hi"
            assert not started.acquire(blocking=False)
        finally:
            may_end.set()
    assert [future.result() for future in slow] == [f"slow {number}" for number in range(24)]
