"""Asking a running server: real Ollama and llama.cpp, and mocks for vLLM and for what goes wrong."""

import threading

import httpx
import pytest

from inspector.core.access import LOCAL, PUBLIC, Access
from inspector.core.errors import InspectorError
from inspector.serving import connection
from inspector.serving.connection import KEY_VARIABLE, ServerLoading
from inspector.serving.modelfile import read_modelfile
from inspector.serving.question import Question
from inspector.serving.servers import connect, connect_when_loaded
from tests.mock_servers import mock_server, sglang, tgi, vllm
from tests.servers import free_port
from tests.support import SMOL, chat, real

MESSAGES = chat("Name a knot.", "Bowline.", "Another?")["messages"]
QUESTION = Question(tuple(MESSAGES))


def trained_ids(messages, **settings):
    return real(SMOL).apply_chat_template(messages, add_generation_prompt=True, **settings)["input_ids"]


def test_llama_cpp_gives_its_ids_and_its_stop_tokens(llama_cpp):
    server = connect(f"{llama_cpp}/v1/chat/completions", None, LOCAL)
    assert server.ask(QUESTION).ids == trained_ids(MESSAGES)
    assert server.record.name == "llama.cpp with tiny.gguf"
    assert {*real(SMOL).convert_tokens_to_ids(["<|endoftext|>", "<|im_end|>"])} <= {*server.record.stop_ids}
    assert server.ask(Question(({"role": "user", "content": 7},))).refusal


def test_ollama_gives_its_text_and_a_modelfile_without_its_paths(ollama):
    assert ollama.create("told", 'FROM tiny\nSYSTEM """Say "a"\nonly"""\nPARAMETER stop "é\n"\nMESSAGE user Hi') is None
    server = connect_when_loaded(ollama.url.removeprefix("http://"), "Told", LOCAL)
    assert server.ask(QUESTION).text == ollama.prompt("told", messages=MESSAGES)
    modelfile = read_modelfile(server.record.modelfile)
    assert [modelfile.value(keyword) for keyword in ("FROM", "SYSTEM")] == ["told:latest", 'Say "a"\nonly']
    assert (modelfile.stop_strings, modelfile.messages) == (["é\n"], [{"role": "user", "content": "Hi"}])
    assert (server.record.start_ids, server.record.stop_ids) == ([], [2])
    assert "does not support tools" in server.ask(Question(QUESTION.messages, [{"name": "now"}])).refusal
    for name, message in (("tinny", "tiny:latest"), (None, "Name one with --serving-model")):
        with pytest.raises(InspectorError, match=message):
            connect(ollama.url, name, LOCAL)


@pytest.mark.parametrize(("routes", "name"), [(sglang, "SGLang with tuned"), (tgi, "TGI with tuned")])
def test_sglang_and_tgi_give_their_ids_and_text(routes, name):
    with mock_server(routes(real(SMOL))) as (url, _):
        server = connect(url, None, LOCAL)
        answer = server.ask(QUESTION)
    assert (server.record.name, answer.ids) == (name, trained_ids(MESSAGES))
    assert answer.text.endswith("<|im_start|>assistant\n")


def test_vllm_gets_past_reasoning_under_the_key_that_it_reads():
    messages = (MESSAGES[0], {"role": "assistant", "content": "No.", "thinking": "Hm."}, MESSAGES[0])
    with mock_server(vllm(real(SMOL), template="{{ messages[1].reasoning_content }}")) as (url, _):
        assert connect(url, None, LOCAL).ask(Question(messages)).text == "Hm."


def test_vllm_gets_tools_calls_and_template_arguments_in_its_own_form():
    template = "{{ mood }}{{ tools | tojson }}{% for m in messages %}{{ m.content }}{{ m.tool_calls }}{% endfor %}"
    call = {"id": "7", "type": "function", "function": {"name": "now", "arguments": {"zone": "é"}}}
    messages = [
        MESSAGES[0],
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": "9"},
    ]
    tools = [{"type": "function", "function": {"name": "now"}}]
    with mock_server(vllm(real(SMOL), template=template)) as (url, _):
        server = connect(url, None, LOCAL)
        answer = server.ask(Question(tuple(messages), tools, {"mood": "calm"}))
    assert answer.ids == trained_ids(messages, tools=tools, chat_template=template, mood="calm")
    assert server.record.name == "vLLM with tuned"


def test_a_key_comes_from_the_environment_and_is_kept_nowhere(monkeypatch):
    def quoting_the_key(request):
        answer = vllm(real(SMOL), key="s3cret")(request)
        return (400, {"error": request.headers["Authorization"]}) if request.path == "/tokenize" else answer

    with mock_server(quoting_the_key) as (url, _):
        for key, message in (("", f"wants a key. Set {KEY_VARIABLE}"), ("wrong", "refuses the key")):
            monkeypatch.setenv(KEY_VARIABLE, key)
            with pytest.raises(InspectorError, match=message):
                connect(url, None, LOCAL)
        monkeypatch.setenv(KEY_VARIABLE, "s3cret")
        server = connect(url, None, LOCAL)
        assert server.ask(QUESTION).refusal == "Bearer ***"
    assert "s3cret" not in repr(server.record)


def test_a_redirect_is_not_followed(monkeypatch):
    def redirect(request):
        request.send_response(307)
        request.send_header("Location", elsewhere + request.path)
        request.end_headers()

    monkeypatch.setenv(KEY_VARIABLE, "s3cret")
    with (
        mock_server(vllm(real(SMOL))) as (elsewhere, reached),
        mock_server(redirect) as (url, _),
        pytest.raises(InspectorError, match="redirects elsewhere"),
    ):
        connect(url, None, LOCAL)
    assert reached == []


def test_a_public_server_calls_no_url():
    with mock_server(vllm(real(SMOL))) as (url, reached), pytest.raises(InspectorError, match="public server"):
        connect(url, None, Access(PUBLIC))
    assert reached == []


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("http://127.0.0.1:{port}", "Cannot reach"),
        ("http://me:s3cret@127.0.0.1:{port}", "without a password"),
        ("http://127.0.0.1:{port}/?key=s3cret", "without a password"),
        ("ftp://127.0.0.1:{port}", "must look like"),
        ("http://127.0.0.1:port", "must look like"),
    ],
)
def test_a_url_that_leads_to_no_server_is_explained(url, message):
    with pytest.raises(InspectorError, match=message) as refusal:
        connect(url.format(port=free_port()), None, LOCAL)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    "answer",
    [
        (404, "Not here"),
        (200, [1]),
        (200, {"object": "list", "data": [{"id": "gpt", "owned_by": "someone"}]}),
        (200, {"data": [{"id": "a", "owned_by": "llamacpp"}], "tokens": "no list"}),
    ],
)
def test_a_server_of_another_kind_is_named_as_such(answer):
    with mock_server(lambda _: answer) as (url, _), pytest.raises(InspectorError, match="does not answer as Ollama"):
        connect(url, None, LOCAL)


@pytest.mark.parametrize("trickles", [False, True])
def test_a_server_that_never_finishes_its_answer_is_given_up(monkeypatch, trickles):
    assert connection.PATIENCE_SECONDS < 10
    monkeypatch.setattr(connection, "PATIENCE_SECONDS", 0.3)
    may_end = threading.Event()

    def stall(request):
        request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" * trickles)
        while not may_end.wait(0.05):
            request.wfile.write(b" " * trickles)

    with mock_server(stall) as (url, _):
        with pytest.raises(InspectorError, match="gave no answer within"):
            connect(url, None, LOCAL)
        may_end.set()


def test_llama_cpp_is_waited_for_while_it_loads(llama_cpp):
    loading = [(503, {"error": {"code": 503, "message": "Loading model", "type": "unavailable_error"}})] * 2
    notices = []
    with mock_server(lambda request: loading.pop() if loading else passed_on(request, llama_cpp)) as (url, _):
        assert connect_when_loaded(url, None, LOCAL, notices.append).ask(QUESTION).ids == trained_ids(MESSAGES)
    assert notices == [f"llama.cpp at {url} is loading its model."]


def passed_on(request, url):
    answer = httpx.request(request.command, url + request.path, json=request.body, trust_env=False, timeout=180)
    return answer.status_code, answer.json()


def test_ollama_is_said_to_be_loading(ollama):
    is_loaded = threading.Event()

    def slow_to_load(request):
        return passed_on(request, ollama.url) if request.path != "/api/chat" or is_loaded.wait() else None

    with mock_server(slow_to_load) as (url, _):
        with pytest.raises(ServerLoading, match="is loading tiny"):
            connect(url, "tiny", LOCAL)
        is_loaded.set()


def test_an_ollama_that_cannot_show_its_prompt_generates_one_token_at_most(ollama):
    def older(request):
        (request.body or {}).pop("_debug_render_only", None)
        answers.append(passed_on(request, ollama.url))
        return answers[-1]

    answers = []
    with mock_server(older) as (url, _), pytest.raises(InspectorError, match="Update it, or give the Modelfile"):
        connect_when_loaded(url, "tiny", LOCAL).ask(QUESTION)
    assert answers[-1][1]["eval_count"] == 1
