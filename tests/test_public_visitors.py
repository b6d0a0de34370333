"""One visitor cannot take a public server from the others. Addresses are only written in headers: none is contacted."""

import json
import random
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import pytest
from gradio_client import Client

from inspector.core.access import Limits
from inspector.web import visitors
from inspector.web.visitors import Busy, Shares, visitor_of
from tests.test_public import CHAT, LOOP, TEXT
from tests.visitors import Visitor, public_server

ANN = "203.0.113.7"
RATE = 120


@pytest.mark.parametrize(
    ("peer", "forwarded", "visitor"),
    [
        (ANN, [], ANN),
        (ANN, ["198.51.100.1"], ANN),
        ("10.16.3.80", [ANN], ANN),
        ("10.20.1.2", [f"{ANN}, 10.16.3.80"], ANN),
        ("10.16.3.80", [f"198.51.100.1, 10.0.0.1, nonsense, {ANN}"], ANN),
        ("127.0.0.1", ["198.51.100.1", f"{ANN}:4711"], ANN),
        ("::1", [f"::ffff:{ANN}"], ANN),
        ("10.16.3.80", ["[2001:db8:1:2:aaaa::1]:443"], "2001:db8:1:2::/64"),
        ("127.0.0.1", ["192.168.1.9, 192.168.1.5"], "192.168.1.5"),
        ("127.0.0.1", [], "127.0.0.1"),
    ],
)
def test_the_visitor_is_the_last_address_outside_our_network(peer, forwarded, visitor):
    assert visitor_of(peer, forwarded) == visitor


def test_nothing_that_a_visitor_writes_before_the_proxys_entry_changes_who_they_are():
    chance = random.Random(0)
    for _ in range(500):
        claimed = "".join(chance.choices([*"0123456789abcdef.:,[] %", "10.0.0.1", "198.51.100.1", "::1"], k=8))
        assert visitor_of("10.16.3.80", [f"{claimed}, {ANN}"]) == ANN


def test_what_was_sent_is_forgotten_at_the_allowed_rate(monkeypatch):
    shares, now = Shares(Limits(visitor_requests=60)), 0
    monkeypatch.setattr(visitors.time, "monotonic", lambda: now)

    def allowed(size=0):
        for number in range(1000):
            try:
                shares.count(ANN, size)
            except Busy:
                return number
        return None

    assert allowed() == 60
    now = 10
    assert allowed() == 10
    now = 40
    assert allowed(1_000_000) == 6


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    limits = {"INSPECTOR_MAX_VISITOR_REQUESTS": str(RATE), "INSPECTOR_MAX_RENDER_SECONDS": "0.5"}
    with public_server(tmp_path_factory.mktemp("server"), HF_HUB_OFFLINE="1", **limits) as running:
        yield running


def test_a_flood_is_refused_whatever_address_and_visit_it_claims_and_others_go_on(server):
    ann, bob = Visitor(server), Visitor(server)
    for number in range(5000):
        ann.http.headers["X-Forwarded-For"] = f"198.51.100.{number % 256}, {ann.address}, 10.16.{number % 256}.80"
        body = ann.body("sort_text", text="[1]").replace('"visit": "', f'"visit": "{number}')
        if "error" in (answer := ann.send(body).json()):
            break
    assert number >= RATE
    assert (f"limit of {RATE} requests a minute" in answer["error"], answer["lost"]) == (True, True)
    assert ann.http.post("/gradio_api/upload", files={"files": ("a", bytes(20_000_000))}).status_code == 429
    assert "html" in bob.show(TEXT)


@pytest.mark.parametrize("way", ["page", "endpoint"])
def test_a_queue_of_slow_templates_under_many_visits_lets_another_visitor_pass(server, way):
    def asks(visitor):
        if way == "page":
            return lambda lane: Visitor(server, address=visitor.address).show(CHAT, lane)
        client = Client(server.url, verbose=False, analytics_enabled=False, token=False, headers=visitor.headers)
        return lambda lane: client.predict({"example": CHAT, "lanes": [lane]}, api_name="/inspect")

    ann, bob = asks(Visitor(server)), asks(Visitor(server))
    expected = bob({})
    with ThreadPoolExecutor(16) as pool:
        slow = [pool.submit(ann, {"template": f"{LOOP}{way}{number}"}) for number in range(16)]
        wait(slow, return_when=FIRST_COMPLETED)
        assert bob({}) == expected
        assert sum(not each.done() for each in slow) >= 6
    assert all("longer than the limit" in json.dumps(each.result()) for each in slow)
