"""Repos on the Hub, as a mock serves them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import pytest

from inspector.core.access import LOCAL, PUBLIC, PUBLIC_LIMITS, Access
from inspector.core.errors import LoadError
from inspector.engines.hub import download
from inspector.engines.sources import resolve
from tests.fake_hub import COMMIT
from tests.fake_hub import fake_hub as fake_hub
from tests.support import real
from tests.tokenizer_files import MISTRAL_MODEL, engine_of, ids_of, tiny_ids, tiny_json, write_gguf

HELLO = "hello world"
WORDPIECE = "[PAD]\n[UNK]\n[CLS]\n[SEP]\nhello\nworld\n"
RATE_LIMIT = {"RateLimit": '"resolvers";r=0;t=240', "RateLimit-Policy": '"fixed window";"resolvers";q=3000;w=300'}


@pytest.fixture
def visitor():
    return Access(PUBLIC, limits=PUBLIC_LIMITS)


def encoded(files):
    return {name: (text if isinstance(text, str) else json.dumps(text)).encode() for name, text in files.items()}


@pytest.mark.parametrize(
    "typed",
    [
        "acme/model",
        "acme/model/Q4/m.gguf",
        "acme/model:Q4/m.gguf@main",
        "https://huggingface.co/acme/model/blob/main/Q4/m.gguf",
        "https://huggingface.co/acme/model/resolve/main/Q4/m.gguf?download=true",
    ],
)
def test_of_a_gguf_on_the_hub_only_the_start_is_fetched(tmp_path, fake_hub, typed):
    model = write_gguf(tmp_path / "m.gguf", add=lambda writer: writer.add_description("x" * 3_000_000)).read_bytes()
    fake_hub.files = {"Q4/m.gguf": model + bytes(20_000_000), "A-mmproj.gguf": b"GGUF", "config.json": b"{}"}
    assert ids_of(typed, HELLO) == tiny_ids(HELLO)
    assert fake_hub.sent_bytes < 5_000_000
    assert resolve(typed, LOCAL).pinned == f"acme/model/Q4/m.gguf@{COMMIT}"


def test_a_mirror_that_lists_only_its_default_branch_serves_a_tokenizer(fake_hub):
    fake_hub.files = {"tokenizer.json": tiny_json().encode()}
    fake_hub.refusal = lambda request: request.url.path.endswith((f"tree/{COMMIT}", f"revision/{COMMIT}")) and 404
    assert ids_of("acme/model", HELLO) == tiny_ids(HELLO)


def test_a_folder_within_a_repo_can_be_named(fake_hub):
    fake_hub.files = {"vocab.txt": WORDPIECE.encode(), "text/tokenizer.json": tiny_json().encode()}
    assert ids_of("https://huggingface.co/acme/model/tree/main/text", HELLO) == tiny_ids(HELLO)
    for missing in ("acme/model/audio", "acme/model/m.gguf"):
        with pytest.raises(LoadError, match=r"nothing named audio|no file m\.gguf"):
            engine_of(missing)


@pytest.mark.parametrize("name", ["tokenizer.json", "m.gguf"])
def test_a_gated_repo_opens_with_a_token_and_stays_shut_for_the_next_visitor(tmp_path, fake_hub, visitor, name):
    content = write_gguf(tmp_path / name).read_bytes() if name == "m.gguf" else tiny_json().encode()
    fake_hub.files, fake_hub.token = {name: content}, "made-up"
    assert ids_of("acme/model", HELLO, replace(visitor, hub_token="made-up")) == tiny_ids(HELLO)
    with pytest.raises(LoadError, match="is gated"):
        engine_of(f"acme/model@{COMMIT}", visitor)


@pytest.mark.parametrize(("status", "cause"), [(429, "too many requests"), (503, "status 503")])
def test_the_cache_answers_while_the_hub_will_not(fake_hub, status, cause):
    fake_hub.files = {"tokenizer.json": tiny_json().encode()}
    engine_of("acme/model")
    download.cache_clear()
    fake_hub.refusal = lambda request: status
    assert ids_of("acme/model", HELLO) == tiny_ids(HELLO)
    with pytest.raises(LoadError, match=cause):
        engine_of("acme/other")


def test_a_range_request_that_fails_once_is_sent_again(tmp_path, fake_hub):
    fake_hub.files, failures = {"m.gguf": write_gguf(tmp_path / "m.gguf").read_bytes()}, [503]
    fake_hub.refusal = lambda request: "range" in request.headers and failures and failures.pop()
    assert ids_of("acme/model/m.gguf", HELLO) == tiny_ids(HELLO)
    assert failures == []


def test_a_repo_without_a_model_config_gets_the_ids_of_autotokenizer(fake_hub):
    fake_hub.files = encoded({"tokenizer_config.json": {"tokenizer_class": "LlamaTokenizer", "legacy": False}})
    fake_hub.files["tokenizer.model"] = Path(MISTRAL_MODEL).read_bytes()
    text, engine = " Hello</s>world", engine_of("acme/model")
    assert (engine.loader, engine.approximations) == ("auto", ())
    assert engine.codec.encode(text).ids == real.__wrapped__("acme/model").encode(text, add_special_tokens=False)


def test_a_repo_keeps_its_named_templates(fake_hub):
    templates = {"chat_template.jinja": "T", "additional_chat_templates/tool_use.jinja": "U"}
    config = {"config.json": {"model_type": "gpt2"}, "model.safetensors": "weights"}
    fake_hub.files = encoded({"tokenizer.json": tiny_json()} | config | templates)
    engine = engine_of("acme/model")
    assert (engine.loader, engine.templates) == ("auto", {"default": "T", "tool_use": "U"})


@pytest.mark.parametrize("repo", ["acme/model", "allenai/dolma2-tokenizer"])
def test_a_repo_gets_the_class_that_autotokenizer_picks_by_its_id(fake_hub, repo):
    fake_hub.files = encoded({"tokenizer.json": tiny_json(), "config.json": {"model_type": "gpt2"}})
    name = engine_of(repo).algorithm.partition(",")[0]
    assert name == type(real.__wrapped__(repo)).__name__
    assert (name == "GPT2Tokenizer") == (repo == "acme/model")


def test_a_repos_code_in_several_files_runs_when_trusted(fake_hub):
    code = {
        "base.py": "from transformers import PreTrainedTokenizerFast as Base\n",
        "own.py": "from .base import Base\nclass Own(Base): pass\n",
    }
    config = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": [None, "own.Own"]}}
    fake_hub.files = encoded({"tokenizer.json": tiny_json(), "tokenizer_config.json": config} | code)
    assert engine_of("acme/model", Access(trust_remote_code=True)).algorithm == "Own, BPE"


@pytest.mark.parametrize("view", ["blob", "raw", "resolve"])
def test_a_files_address_keeps_its_revision_and_path(fake_hub, view):
    fake_hub.files = encoded({"vocab.txt": WORDPIECE, "sub/tokenizer.json": tiny_json()})
    source = resolve(f"https://huggingface.co/acme/model/{view}/v2/sub/tokenizer.json", LOCAL)
    assert source.pinned == f"acme/model/sub/tokenizer.json@{COMMIT}"
    assert fake_hub.requests[0].endswith("/revision/v2")


EXPORTS = ["imatrix.gguf", "mtp-m-Q4_K_M.gguf", "m-BF16.gguf", "m-Q8_0.gguf", "m-Q4_K_M.gguf", "m-Q4_K.gguf"]
EXPORTS += ["big/m-Q6_K-00002-of-00002.gguf", "big/m-Q6_K-00001-of-00002.gguf"]


@pytest.mark.parametrize(
    ("typed", "names", "chosen"),
    [
        ("acme/model", EXPORTS, "m-Q4_K_M.gguf"),
        ("acme/model", EXPORTS[:4], "m-Q8_0.gguf"),
        ("acme/model", EXPORTS[:3], "m-BF16.gguf"),
        ("acme/model", ["m-Q2_K-imatrix.gguf"], "m-Q2_K-imatrix.gguf"),
        ("acme/model:Q4_K_M", EXPORTS, "m-Q4_K_M.gguf"),
        ("acme/model:q4_k", EXPORTS, "m-Q4_K.gguf"),
        ("hf.co/acme/model:bf16", EXPORTS, "m-BF16.gguf"),
        ("acme/model:Q6_K", EXPORTS, "big/m-Q6_K-00001-of-00002.gguf"),
        ("acme/model:big", EXPORTS, "big/m-Q6_K-00001-of-00002.gguf"),
    ],
)
def test_of_several_ggufs_the_one_that_llama_cpp_takes_is_read(tmp_path, fake_hub, typed, names, chosen):
    fake_hub.files = dict.fromkeys(names, write_gguf(tmp_path / "m.gguf").read_bytes())
    assert resolve(typed, LOCAL).name == f"acme/model/{chosen}"
    with pytest.raises(LoadError, match="nothing named Q3_K"):
        resolve("acme/model:Q3_K", LOCAL)


def test_a_folder_of_ggufs_is_read_from_the_model(tmp_path):
    (tmp_path / "imatrix.gguf").write_bytes(b"GGUF")
    write_gguf(tmp_path / "model-Q4_K_M.gguf")
    assert engine_of(tmp_path).file_name == "model-Q4_K_M.gguf"


@pytest.mark.parametrize(("status", "headers"), [(429, RATE_LIMIT), (503, {"Retry-After": "240"})])
@pytest.mark.parametrize("name", ["tokenizer.json", "m.gguf"])
@pytest.mark.parametrize("method", ["HEAD", "GET"])
def test_a_load_never_waits_for_a_rate_limit(fake_hub, monkeypatch, status, headers, name, method):
    monkeypatch.setattr("time.sleep", lambda seconds: pytest.fail(f"it waits {seconds} s"))
    fake_hub.files, fake_hub.refusal_headers = {name: tiny_json().encode()}, headers
    fake_hub.refusal = lambda request: request.url.path.endswith(name) and request.method in (method, "GET") and status
    with pytest.raises(LoadError, match=r"too many requests|status 503"):
        engine_of("acme/model")


def test_the_callers_own_downloads_still_wait_for_a_rate_limit(fake_hub, monkeypatch):
    fake_hub.files = encoded({"tokenizer.json": tiny_json(), "README.md": "Hello"})
    engine_of("acme/model")
    waits, failures, fake_hub.refusal_headers = [], [429], RATE_LIMIT
    monkeypatch.setattr("time.sleep", waits.append)
    fake_hub.refusal = lambda request: request.method == "GET" and failures and failures.pop()
    huggingface_hub.hf_hub_download("acme/model", "README.md", revision=COMMIT)
    assert waits == [241]


def test_a_download_that_was_cut_short_is_not_taken_for_the_whole(fake_hub):
    fake_hub.files = encoded({"tokenizer.json": tiny_json(), "chat_template.jinja": "T"})
    for refusal in (lambda request: request.url.path.endswith(".jinja") and 429, lambda request: 429):
        fake_hub.refusal = refusal
        with pytest.raises(LoadError, match="too many requests"):
            engine_of("acme/model")


def test_files_that_another_program_fetched_answer_while_the_hub_will_not(fake_hub):
    fake_hub.files = encoded({"tokenizer.json": tiny_json()})
    snapshot = resolve("acme/model", LOCAL).path
    shutil.rmtree(snapshot.parents[1] / "tokenization-inspector")
    download.cache_clear()
    fake_hub.refusal = lambda request: 503
    assert ids_of("acme/model", HELLO) == tiny_ids(HELLO)


def test_a_cached_repo_costs_one_request_and_a_push_shows_at_once(fake_hub):
    fake_hub.files = encoded({"tokenizer.json": tiny_json(), "chat_template.jinja": "old"})
    engine_of("acme/model")
    download.cache_clear()
    fake_hub.requests.clear()
    assert engine_of("acme/model").templates == {"default": "old"}
    assert len(fake_hub.requests) == 1
    download.cache_clear()
    fake_hub.commit, fake_hub.files["chat_template.jinja"] = "d" * 40, b"new"
    assert engine_of("acme/model").templates == {"default": "new"}
