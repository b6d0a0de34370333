"""Public mode, against a real server and a mock Hub on loopback. Every secret here is a decoy in a temporary folder."""

import hashlib
import io
import json
import os
import socket
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError

import inspector
from inspector.api.report import run
from inspector.cli import main
from inspector.core.access import LOCAL, PUBLIC, PUBLIC_LIMITS, AccessPolicy, Limits, configured
from inspector.core.budget import TooManyTokens, new_budget
from inspector.core.case import Case, Lane
from inspector.core.errors import InspectorError
from inspector.sharing.link import fragment
from inspector.web.hosting import Hosting, hosted
from inspector.web.panel import answer_of
from tests.mock_servers import mock_server
from tests.support import SMOL, chat, real
from tests.tokenizer_files import tiny_json
from tests.visitors import Visitor, public_server

COMMIT = "c" * 40
SERVER_TOKEN, VISITOR_TOKEN = "hf_decoy_of_the_server", "hf_decoy_of_a_visitor"
TEXT, CHAT = {"text": "hello world"}, chat("Hi", "Hello")
LOOP = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
UNMARKED = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
ROWS = {"rows.jsonl": json.dumps(chat("Hi", "Hello"))}
BERT = '{"tokenizer_class": "BertTokenizer"}'
OWN_CODE = {
    "tokenizer.json": tiny_json(),
    "tokenizer_config.json": '{"auto_map": {"AutoTokenizer": [null, "own.Own"]}}',
    "own.py": "open('code-ran', 'w').close()",
}


def vocabulary(word):
    """It reads "hello" as id 5, and its id 6 shows whose file it is."""
    return f"[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nhello\n{word}\n"


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


REPOS = {
    "acme/open": {"vocab.txt": vocabulary("fromthehub"), "tokenizer_config.json": BERT},
    "acme/gated": {"vocab.txt": vocabulary("gatedword"), "tokenizer_config.json": BERT},
    "acme/coded": OWN_CODE,
    "acme/huge": {"vocab.txt": vocabulary("x" * 1_100_000)},
    **{f"acme/large{n}": {"vocab.txt": vocabulary(f"word{n}" + "\n" + str(n) * 900_000)} for n in range(6)},
}


class MockHub(BaseHTTPRequestHandler):
    """Either token opens the gated repo."""

    def do_GET(self):
        path, token = self.path.partition("?")[0], self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.server.tokens.add(token)
        repo = "/".join(path.removeprefix("/api/models").split("/")[1:3])
        files = {name: text.encode() for name, text in REPOS.get(repo, {}).items()}
        status, headers, data = 200, {"X-Repo-Commit": COMMIT}, files.get(path.partition(f"{COMMIT}/")[2])
        if not files:
            status, headers, data = 404, {"X-Error-Code": "RepoNotFound"}, b""
        elif "/tree/" in path:
            data = json.dumps(
                [{"type": "file", "path": n, "size": len(d), "oid": "0"} for n, d in files.items()]
            ).encode()
        elif path.startswith("/api/"):
            data = json.dumps({"id": repo, "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}).encode()
        elif repo == "acme/gated" and token not in (SERVER_TOKEN, VISITOR_TOKEN):
            status, headers, data = 401, {"X-Error-Code": "GatedRepo"}, b""
        elif data is None:
            status, headers, data = 404, {"X-Error-Code": "EntryNotFound"}, b""
        self.send_response(status)
        for header in {**headers, "ETag": f'"{hashlib.sha1(data).hexdigest()}"', "Content-Length": len(data)}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def mock_hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHub) as hub:
        hub.tokens = set()
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        yield hub
        hub.shutdown()


@pytest.fixture(scope="module")
def server(tmp_path_factory, mock_hub):
    home = tmp_path_factory.mktemp("server")
    for folder in (home / "decoy", home / "acme/open", home / "acme/absent"):
        folder.mkdir(parents=True)
        (folder / "vocab.txt").write_text(vocabulary("decoyword"))
        (folder / "tokenizer_config.json").write_text(BERT)
    (home / "decoy/dataset_info.json").write_text('{"decoyword": {}}')
    small = {
        "INSPECTOR_MAX_UPLOAD_BYTES": "1MB",
        "INSPECTOR_MAX_DATASET_BYTES": "2MB",
        "INSPECTOR_MAX_DISK_BYTES": "3MB",
    }
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{mock_hub.server_port}", "HF_TOKEN": SERVER_TOKEN, "HF_HUB_OFFLINE": "0"}
    with public_server(home, **small, **hub) as running:
        yield running


@pytest.fixture
def ann(server):
    return Visitor(server)


@pytest.fixture
def bob(server):
    return Visitor(server)


@pytest.fixture(scope="module")
def endpoint(server):
    client = Client(server.url, verbose=False, analytics_enabled=False, token=False)
    return lambda case: client.predict(case, api_name="/inspect")


def everything_about(visitor, lane):
    """What each server function that takes a lane says of it, with its id 6 in view."""
    case = {"example": '{"input_ids": [5, 6]}', "lanes": [lane]}
    with_case = ("show", "check_fixes", "as_link", "as_markdown", "as_picture", "as_case", "chart_scripts")
    with_lane = ("load_lane", "describe", "check_lane", "search_vocabulary")
    answers = [visitor.call(name, **case) for name in with_case] + [visitor.call(name, lane=lane) for name in with_lane]
    answers.append(visitor.call("compare", example=json.dumps(CHAT), lane=lane))
    return json.dumps([*answers, visitor.call("compare_lanes", lane=lane, other=lane)])


@pytest.mark.parametrize(
    "form", ["{}/decoy", "./decoy", "decoy", "lpe:{}/decoy/vocab.txt", "upload:../../../decoy", "acme/absent"]
)
def test_no_source_reads_a_path(server, ann, endpoint, form):
    lane = {"tokenizer": form.format(server.home)}
    assert ann.show(TEXT, lane)["lanes"][0]["error"]
    assert "decoyword" not in everything_about(ann, lane)
    assert endpoint({"example": TEXT, "lanes": [lane]})["lanes"][0]["error"]


def test_no_option_reads_a_path(server, ann):
    lane = {"recipe": "llama-factory", "options": {"dataset_info": str(server.home / "decoy")}}
    assert "reads no path" in ann.show(CHAT, lane)["lanes"][0]["error"]


@pytest.mark.parametrize("loader", ["auto", "files"])
def test_a_hub_id_is_never_the_local_folder_of_that_name(ann, loader):
    said = everything_about(ann, {"tokenizer": "acme/open", "loader": loader})
    assert "fromthehub" in said
    assert "decoyword" not in said


@pytest.mark.parametrize("pack", [dict, lambda files: {"tokenizer.zip": zipped(files)}], ids=["files", "zip"])
def test_an_uploaded_configuration_reads_no_path(server, ann, pack):
    config = {"tokenizer_class": "BertTokenizer", "vocab": str(server.home / "decoy/vocab.txt")}
    source = ann.upload(pack({"vocab.txt": vocabulary("myword"), "tokenizer_config.json": json.dumps(config)}))
    said = everything_about(ann, {"tokenizer": source})
    assert "myword" in said
    assert "decoyword" not in said


def test_a_path_cannot_be_claimed_as_an_upload_or_fetched(server, ann, endpoint):
    decoy = str(server.home / "decoy/vocab.txt")
    assert "did not arrive" in ann.call("keep_upload", paths=[decoy])["error"]
    (unclaimed,) = ann.http.post("/gradio_api/upload", files={"files": ("a.txt", b"mine")}).json()
    assert {ann.http.get(f"/gradio_api/file={path}").status_code for path in (decoy, unclaimed)} == {403}
    with pytest.raises(AppError, match="takes no files"):
        endpoint(json.dumps({**TEXT, "file": {"path": decoy, "meta": {"_type": "gradio.FileData"}}}))


def test_no_repo_code_runs(server, ann):
    for source in ("acme/coded", ann.upload(OWN_CODE)):
        assert "code was not run" in everything_about(ann, {"tokenizer": source})
    assert not (server.home / "code-ran").exists()


def test_a_gated_repo_opens_only_for_the_visitor_with_a_token(server, mock_hub, bob):
    assert "gatedword" in everything_about(Visitor(server, VISITOR_TOKEN), {"tokenizer": "acme/gated"})
    for source in ("acme/gated", f"acme/gated@{COMMIT}", "lpe:acme/gated"):
        said = everything_about(bob, {"tokenizer": source})
        assert "is gated" in said
        assert "gatedword" not in said
    assert mock_hub.tokens == {"", VISITOR_TOKEN}
    assert VISITOR_TOKEN not in server.log


def test_an_upload_is_of_no_use_to_another_visitor_who_knows_its_name(ann, bob):
    lane = {"tokenizer": ann.upload({"vocab.txt": vocabulary("annsword")})}
    assert "annsword" in everything_about(ann, lane)
    assert "annsword" not in everything_about(bob, lane)
    assert "bobsword" in everything_about(bob, {"tokenizer": bob.upload({"vocab.txt": vocabulary("bobsword")})})


def test_a_template_and_overrides_stay_with_their_visitor_and_out_of_the_log(server, ann, bob):
    before = bob.show(CHAT), bob.show(TEXT, {"tokenizer": "acme/open"})
    own = {
        "template": "annsmark{{ messages[1].content }}",
        "overrides": {"added_tokens": ["annsmark"], "eos_token": "hello"},
    }
    assert "annsmark" in ann.show(CHAT, own, {**own, "tokenizer": "acme/open"})["html"]
    assert (bob.show(CHAT), bob.show(TEXT, {"tokenizer": "acme/open"})) == before
    assert "annsmark" not in server.log


@pytest.mark.parametrize(
    ("example", "lanes", "message"),
    [
        (CHAT, [{"template": LOOP}] * 4, "longer than the limit of 2 s"),
        (CHAT, [{"template": "{{ messages[0].content * 10**9 }}"}], "more memory than the limit"),
        (CHAT, [{"template": "{{ messages[0].content * 10**7 }}"}], "writes more than"),
        (CHAT, [{"template": "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"}], "RecursionError"),
        ({"text": "a" * 1_000_001}, [{}], "larger than the limit of 1 MB"),
        ({"text": "a" * 20_000_000}, [{}], "request is larger than the limit"),
        ({"input": "a" * 50_000, "output": ["b"] * 99}, [{}], "repeated for each choice"),
        ({"input": "a", "output": ["b"] * 101}, [{}], "the limit is 100"),
        ({**TEXT, "deep": json.loads("[" * 150 + "]" * 150)}, [{}], "nested more than 100"),
        (TEXT, [{"template_args": {"deep": json.loads("[" * 150 + "]" * 150)}}], "nested more than"),
        (TEXT, [{}] * 5, "the limit is 4"),
        (TEXT, [{"template": "a" * 300_000}], "settings are larger than the limit"),
        (TEXT, [{"overrides": {"added_tokens": [f"<{n}>" for n in range(50_000)]}}], "settings are larger"),
        (TEXT, [{"options": {"pad_to_length": 1_000_000}}], "limit of 80,000 tokens"),
        ({"text": "1 " * 490_000}, [{}] * 4, "server's limit of 80,000 tokens"),
        ({"text": "1 " * 10_400}, [{}] * 4, "Over all lanes"),
        ({"input_ids": [7] * 24_000}, [{"tokenizer": "builtin"}] * 4, "Over all lanes"),
        ({"input": "1 " * 1000, "output": ["b"] * 99}, [{}], "Over all lanes"),
        ({"prompt": "1 " * 12_000, "chosen": "a", "rejected": "b"}, [{}] * 2, "Over all lanes"),
        (TEXT, [{"options": {"pad_to_length": 60_000}}] * 2, "Over all lanes"),
        (CHAT, [{"template": "{{ '1 ' * 400000 }}{{ messages[0].content }}"}], "as the template writes it"),
        (chat("1 " * 24_000, *["ok"] * 21), [{"recipe": "joint", "template": UNMARKED}], "for each of its turns"),
        (TEXT, [{"tokenizer": "acme/huge"}], "over the limit of 1 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_input_past_a_limit_is_refused_on_the_page_and_at_the_endpoint(ann, endpoint, example, lanes, message):
    assert message in json.dumps(ann.show(example, *lanes))
    case = {"example": example, "lanes": lanes}
    if "request" in message:
        assert ann.http.post("/gradio_api/call/inspect", json={"data": [case]}).status_code == 413
        return
    try:
        said = json.dumps(endpoint(case))
    except AppError as error:
        said = str(error)
    assert message in said


def test_what_fits_the_limit_of_tokens_is_answered_and_locally_there_is_none(ann, endpoint):
    for ones, fixes in ((7_300, 4), (9_800, 2)):
        example, lanes = {"prompt": "1 " * ones + "is: ", "completion": "negative."}, [{"recipe": "joint"}] * 4
        assert len(ann.call("check_fixes", example=json.dumps(example), lanes=lanes)["fixes"]) == fixes
    case = {"example": CHAT, "lanes": [{"max_length": 9}]}
    assert endpoint(case) == inspector.inspect(CHAT, *case["lanes"]).to_dict()
    assert len(inspector.inspect({"text": "1 " * 70_000}).lanes[0].sequences[0]) > PUBLIC_LIMITS.tokens


def test_the_endpoints_report_is_also_fetched_by_plain_http(ann):
    event = ann.http.post("/gradio_api/call/inspect", json={"data": [TEXT]}).json()["event_id"]
    (report,) = json.loads(ann.http.get(f"/gradio_api/call/inspect/{event}").text.rpartition("data: ")[2])
    assert report == inspector.inspect(TEXT).to_dict()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("7 " * 70_000, "printed numbers"),
        ("{'text': 'a', 'x': [" + "(), " * 30_000 + "]}", "reads as Python"),
        ('{"text": "a", "x": [' + "[], " * 70_000 + "[]]}", "more values"),
    ],
    ids=["ids", "Python", "JSON"],
)
def test_a_paste_or_a_link_that_would_be_dear_to_parse_is_refused_first(ann, text, message):
    assert message in ann.call("show", example=text, lanes=[{}])["error"]
    assert message in ann.call("open_case", link=fragment(text))["error"]


def test_an_audit_keeps_to_the_limit_of_tokens_row_by_row(ann):
    rows = [{"text": "1 " * size} for size in (24_000, 43_000, 24_000, 5)]
    ann.upload_dataset({"rows.jsonl": "".join(json.dumps(row) + "\n" for row in rows)})
    ann.audit()
    found = json.loads(ann.call("export_audit", audit=ann.audit_key)["text"])
    assert (found["rows"]["read"], found["rows"]["kept"]) == (4, 3)
    (dropped,) = (finding for finding in found["findings"] if finding["rule"] == "row-dropped")
    assert (dropped["examples"][0]["row"], "A trainer may well keep" in dropped["message"]) == (1, True)


def test_a_request_too_deep_to_parse_or_of_undeclared_length_is_refused(ann):
    deep = ann.body("show", lanes="DEEP").replace('"DEEP"', "[" * 30_000 + "]" * 30_000)
    assert "nested more than 100" in ann.send(deep).text
    assert "larger than the limit" in ann.send(b" " * 1_000_000 for _ in range(7)).text


def test_an_oversized_upload_or_archive_is_refused(ann):
    response = ann.http.post("/gradio_api/upload", files={"files": ("vocab.txt", bytes(2_100_000))})
    assert (response.status_code, "limit of 2 MB" in response.text) == (413, True)
    for files in ({"vocab.txt": bytes(1_100_000)}, {"small.zip": zipped({"vocab.txt": bytes(50_000_000)})}):
        assert "the limit of 1 MB" in ann.show(TEXT, {"tokenizer": ann.upload(files)})["lanes"][0]["error"]


def test_a_trainers_config_reads_no_path(server, ann):
    decoy = server.home / "decoy"
    config = f"model_name_or_path: {decoy}\ntemplate: qwen\ndataset_dir: {decoy}\ndataset: decoyword"
    filled = ann.call("fill_lane", config=config, lane={})
    assert (filled["missing_model"], filled["lane"]["options"]) == (str(decoy), {"template": "qwen"})
    assert "not here" in ann.call("fill_lane", config=f"trl sft --config {decoy}/dataset_info.json", lane={})["error"]


@pytest.mark.parametrize(
    ("files", "fields", "message"),
    [
        (ROWS, {"lanes": [{"tokenizer": "./decoy"}]}, "public server"),
        (ROWS, {"lanes": [{}] * 5}, "the limit is 4"),
        (ROWS, {"lanes": [{"template": LOOP + "audit"}]}, "After 1 such row the audit ends"),
        ({"a.jsonl": json.dumps({"text": "a" * 1_100_000})}, {}, "limit of 1 MB"),
        ({"a.jsonl": f'{{"text": {"[" * 150}{"]" * 150}}}'}, {}, "nested more than 100"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_audit_reads_no_path_and_keeps_the_limits(ann, files, fields, message):
    ann.upload_dataset(files)
    assert message in ann.audit(**fields)["error"]


def test_a_looping_template_is_stopped_in_the_check_and_the_comparison_too(ann):
    lane = {"template": LOOP + "check"}
    assert "longer than the limit" in ann.call("check_lane", lane=lane)["html"]
    assert "longer than the limit" in ann.call("compare", example=json.dumps(CHAT), lane=lane)["error"]


def test_others_get_answers_while_a_template_loops(ann, bob):
    expected, answered = bob.show(CHAT), 0
    with ThreadPoolExecutor() as pool:
        looping = pool.submit(ann.show, CHAT, {"template": LOOP + "again"})
        while not looping.done():
            assert bob.show(CHAT) == expected
            answered += 1
    assert "longer than the limit" in looping.result()["html"]
    assert answered > 2


def test_a_killed_worker_comes_back(server, ann):
    expected = ann.show(CHAT)
    workers = [child for child in server.process.children() if "sandbox.py" in " ".join(child.cmdline())]
    assert workers
    for worker in workers:
        worker.kill()
        while worker.is_running() and worker.status() != "zombie":
            time.sleep(0.01)
    assert ann.show(CHAT) == expected


def test_the_hub_cache_is_the_servers_own_and_bounded(server, ann):
    for number in (*range(6), 0):
        assert (
            f"word{number}"
            in ann.show({"input_ids": [6]}, {"tokenizer": f"acme/large{number}", "loader": "files"})["html"]
        )
    assert 1 <= len(server.files("hub/models--acme--large*")) <= 4
    assert not [*server.home.glob("hf/hub/models*")]


def test_the_oldest_visits_uploads_make_room(server):
    visitors = [Visitor(server) for _ in range(6)]
    sources = [visitor.upload({"vocab.txt": vocabulary("x" * 900_000)}) for visitor in visitors]
    assert sum(path.stat().st_size for path in server.files("uploads/*/*/*")) < 4_000_000
    assert "has expired" in visitors[0].call("load_lane", lane={"tokenizer": sources[0]})["error"]
    assert "error" not in visitors[-1].call("load_lane", lane={"tokenizer": sources[-1]})


def test_twenty_visitors_at_once_each_get_their_own_answer(server):
    def types(number):
        visitor, lane = Visitor(server), {"template": f"<v{number}>{{{{ messages[1].content }}}}"}
        lane["overrides"] = {"added_tokens": [f"<v{number}>"]}
        return [visitor.show(chat("Hi", "typing"[: length + 1]), lane)["html"] for length in range(4)]

    with ThreadPoolExecutor(20) as pool:
        for number, answers in enumerate(pool.map(types, range(20))):
            assert all([other for other in range(20) if f"&lt;v{other}&gt;" in html] == [number] for html in answers)


def test_an_idle_visits_uploads_are_deleted_and_a_busy_ones_stay(tmp_path):
    hosting = Hosting(PUBLIC, False, PUBLIC_LIMITS, tmp_path)
    folders = [hosting.access("idle").uploads, hosting.access("busy").uploads, hosting.arrivals / "unclaimed"]
    for folder in folders:
        folder.mkdir(parents=True)
        os.utime(folder, (0, time.time() - 3600))
    hosting.access("busy")
    hosting.sweep()
    assert [folder.exists() for folder in folders] == [False, True, False]


def test_stopping_the_server_deletes_every_upload(tmp_path):
    with public_server(tmp_path, HF_HUB_OFFLINE="1") as running:
        Visitor(running).upload({"vocab.txt": vocabulary("mine")})
        assert running.files("uploads/*/*/vocab.txt")
    assert not [*tmp_path.rglob("vocab.txt")]


@pytest.mark.parametrize("public", [True, False])
def test_a_bug_is_logged_with_the_visitors_text_only_locally(tmp_path, capsys, public):
    answer = answer_of(
        lambda data, access: int(data["text"]),
        {"text": "annsword"},
        Hosting(PUBLIC if public else AccessPolicy(), False, Limits(), tmp_path),
    )
    log = capsys.readouterr().err
    assert "ValueError" in answer["error"]
    assert ("ValueError" in log, "'annsword'" in log) == (True, not public)


@pytest.mark.parametrize(
    ("host", "has_auth", "on_space", "is_public"),
    [
        ("127.0.0.1", False, False, False),
        ("[::1]", False, False, False),
        ("0.0.0.0", False, False, True),
        ("0.0.0.0", True, False, False),
        ("127.0.0.1", True, True, True),
    ],
)
def test_public_mode_is_on_wherever_strangers_can_come(monkeypatch, host, has_auth, on_space, is_public):
    """Nothing listens here."""
    monkeypatch.setenv("SPACE_ID", "acme/inspector")
    if not on_space:
        monkeypatch.delenv("SPACE_ID")
    with hosted(host, public=False, has_auth=has_auth, trust_remote_code=False) as hosting:
        assert (hosting.policy is PUBLIC, hosting.limits.lanes) == (is_public, 4 if is_public else 8)


def test_limits_are_set_by_the_environment(monkeypatch):
    for name, value in {"LANES": " 1 ", "EXAMPLE_BYTES": "2.5 mb", "RENDER_SECONDS": "0.5", "SEQUENCES": ""}.items():
        monkeypatch.setenv(f"INSPECTOR_MAX_{name}", value)
    assert configured(PUBLIC_LIMITS) == replace(PUBLIC_LIMITS, lanes=1, example_bytes=2_500_000, render_seconds=0.5)
    with pytest.raises(InspectorError, match="the limit is 1"):
        inspector.inspect("a", "builtin", "builtin")


@pytest.mark.parametrize(
    ("name", "value"), [("LANES", "many"), ("LANES", "0"), ("RENDER_SECONDS", "nan"), ("LANE", "2")]
)
def test_a_wrong_limit_is_named(monkeypatch, capsys, name, value):
    monkeypatch.setenv(f"INSPECTOR_MAX_{name}", value)
    assert main(["show", "--text", "a"]) == 2
    assert f"INSPECTOR_MAX_{name} " in capsys.readouterr().err


def test_a_port_that_is_taken_is_named_with_the_reason(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["--port", str(taken.getsockname()[1]), "--no-browser"]) == 2
    assert "already in use" in capsys.readouterr().err


def test_no_serving_source_reads_a_path_or_asks_a_server(server, ann, endpoint):
    (server.home / "decoy/Modelfile").write_text('FROM a\nTEMPLATE "decoyword"')
    with mock_server(lambda request: (200, {})) as (url, seen):
        for source in (url, str(server.home / "decoy/Modelfile")):
            lane = {"serving": {"source": source}}
            assert ann.show(CHAT, lane)["lanes"][0]["error"]
            assert "decoyword" not in everything_about(ann, lane)
            with pytest.raises(AppError, match="Unknown lane field"):
                endpoint({"example": CHAT, "lanes": [lane]})
    assert not seen


def test_long_tokens_count_by_their_characters(hub):
    access = replace(LOCAL, limits=PUBLIC_LIMITS)
    dashes = chat("Draw a line.", "-" * 600_000)
    assert len(real(SMOL).encode(dashes["messages"][1]["content"][:6000])) < 1000
    with pytest.raises(TooManyTokens, match="every 4 characters"):
        run(Case(dashes, (Lane(tokenizer=SMOL),)), access)


def test_the_passes_that_check_fixes_are_bounded_together():
    access = replace(LOCAL, limits=replace(PUBLIC_LIMITS, tokens=200))
    row = {"prompt": "1 " * 15 + "is: ", "completion": "negative."}

    def checked(lanes):
        with new_budget(access.limits):
            results = run(Case(row, (Lane(recipe="joint"),) * lanes), access).lanes
            return [bool(lane.fix_for.__wrapped__(lane.findings[0])) for lane in results for _ in range(3)]

    assert all(checked(1))
    assert (checked(4)[0], checked(4)[-1]) == (True, False)


@pytest.mark.parametrize(("source", "ones", "has_fix"), [("builtin", 450, True), (SMOL, 450, False), (SMOL, 300, True)])
def test_encoding_under_the_other_loader_counts_against_the_checking_of_fixes(hub, source, ones, has_fix):
    access = replace(LOCAL, limits=replace(PUBLIC_LIMITS, tokens=1000))
    row = {"prompt": "Say: ", "completion": "negative." + " 1" * ones}
    with new_budget(access.limits):
        (lane,) = run(Case(row, (Lane(tokenizer=source, recipe="joint"),)), access).lanes
        assert bool(lane.fix_for(lane.faults[0])) is has_fix
