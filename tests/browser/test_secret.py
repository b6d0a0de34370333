"""A local server, reached by another name than its own or through a proxy. Chromium takes *.test for loopback."""

import re
import sys

import httpx
import pytest
from gradio_client import Client
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from inspector.web.secret import SecretCheck
from tests.browser.harness import as_file, drop, press, profile, served, settle
from tests.test_runs import wait_for
from tests.visitors import public_server

FOREIGN = [
    *({"Host": host} for host in ("a.test", "localhost.a.test", "127.0.0.1.a.test:80", "localhost@a.test", "")),
    *({name: "127.0.0.1"} for name in ("X-Forwarded-For", "X-Forwarded-Host", "Forwarded", "X-Real-IP", "Via")),
    *({"Origin": origin} for origin in ("http://a.test", "null")),
]
READS = ("/", "/config", "/theme.css", "/inspector-static/page/main.js", "/gradio_api/info", "/gradio_api/file=a.txt")
STREAMS = ("/gradio_api/queue/data?session_hash=a", "/gradio_api/heartbeat/a")
CALLS = ("/gradio_api/component_server/", "/gradio_api/upload", "/gradio_api/call/inspect", "/gradio_api/queue/join")


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """The address and its token."""
    command = (sys.executable, "-m", "inspector", "--no-browser")
    with public_server(tmp_path_factory.mktemp("local"), command, HF_HUB_OFFLINE="1") as server:
        wait_for(lambda: "token=" in server.log)
        yield re.search(r"(http://127\.0\.0\.1:\d+)/\?token=(\w{32})\n", server.log).groups()


@pytest.mark.parametrize("headers", FOREIGN, ids=str)
def test_a_foreign_request_is_refused_on_every_route_unless_it_has_the_secret(printed, headers):
    url, token = printed
    with httpx.Client(base_url=url, headers=headers, trust_env=False) as http:
        answers = [*map(http.get, (*READS, *STREAMS, "/?token=", f"/?token={token[:-1]}é")), *map(http.post, CALLS)]
        assert {(answer.status_code, "needs its secret" in answer.text) for answer in answers} == {(403, True)}
        assert not any(token in answer.text or answer.cookies for answer in answers)
        assert http.get("/theme.css", headers={"Authorization": f"token {token}"}).status_code == 200
        assert http.get(f"/theme.css?token={token}").status_code == 200


@pytest.mark.parametrize("host", ["127.0.0.1:7860", "LocalHost:9000", "localhost", "[::1]:7860", "[::1]"])
def test_this_machine_needs_no_secret_and_is_told_none(printed, host):
    url, token = printed
    answer = httpx.get(url, headers={"Host": host, "Origin": f"http://{host}"}, trust_env=False)
    assert (answer.status_code, token in answer.text + str(answer.headers)) == (200, False)


def test_a_websocket_needs_the_secret_too():
    async def greet(socket):
        await socket.accept()
        await socket.send_text("in")

    client = TestClient(SecretCheck(Starlette(routes=[WebSocketRoute("/", greet)]), "knot"))
    with client.websocket_connect("/?token=knot") as socket:
        assert socket.receive_text() == "in"
    with pytest.raises(WebSocketDisconnect), client.websocket_connect("/"):
        pass


def test_the_endpoint_takes_the_secret_as_a_header(printed):
    url, token = printed
    client = Client(url, headers={"Via": "1.1 proxy", "Authorization": f"token {token}"}, verbose=False)
    assert client.predict({"text": "hi"}, api_name="/inspect")["case"]["example"] == {"text": "hi"}


def test_a_browser_gives_the_secret_once_and_no_other_site_can_use_its_cookie(browser, printed):
    url, token = printed
    foreign = url.replace("127.0.0.1", "tunnel.proxy.test")
    with profile(browser) as context, context.new_page() as page:
        assert page.goto(foreign).status == 403
        page.get_by_label("Secret").fill(token)
        press(page, "Open")
        settle(page)
        page.goto(foreign)
        settle(page)
        drop(page, as_file("rows.jsonl", [{"text": "One."}, {"text": "Two."}]))
        expect(page.locator("#ti-dataset")).to_contain_text("2 rows")
        read = "(url) => fetch(url + '/config', {credentials: 'include'}).then((answer) => answer.status, () => 403)"
        assert page.evaluate(read, foreign) == 200
        for other in ("other.test", "other.proxy.test"):
            page.goto(url.replace("127.0.0.1", other))
            assert page.evaluate(read, foreign) == 403


def test_with_a_password_a_proxy_needs_no_other_secret():
    with served("--auth", "ann:knot") as url, httpx.Client(headers=FOREIGN[5], trust_env=False) as http:
        assert {http.post(url + route).status_code for route in CALLS} == {401}
        http.post(f"{url}/login", data={"username": "ann", "password": "knot"})
        assert http.get(f"{url}/gradio_api/info").status_code == 200
