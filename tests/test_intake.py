"""What the page's drop zone takes each file for, and how uploads add up."""

import base64
import gzip
import json
from dataclasses import replace

import pytest

from inspector.core.access import LOCAL, Access
from inspector.core.errors import InspectorError
from inspector.dataset.sources import SAMPLES
from inspector.web import intake, runs, uploads
from tests.support import chat
from tests.test_sharing import GOLDEN, GOLDEN_CASE, GOLDEN_LINK
from tests.tokenizer_files import tiny_json

ROW = chat("Hi", "Hello")
WORDS = "[PAD]\n[UNK]\nhello\n"
CONFIGURED = {"tokenizer.json": tiny_json(), "tokenizer_config.json": "{}"}


@pytest.fixture
def send(tmp_path, monkeypatch):
    """Calls a handler with files that lie in Gradio's cache, as after an upload."""
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))

    def sent(handler, files, **fields):
        paths = [tmp_path / str(number) for number in range(len(files))]
        for path, content in zip(paths, files.values(), strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        request = {"paths": [*map(str, paths)], "names": [*files], **fields}
        return handler(request, Access(uploads=tmp_path / "uploads"))

    return sent


def kinds(answer):
    return [*answer["texts"], *(kind for kind in ("tokenizer", "dataset") if kind in answer)]


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("row.json", json.dumps(ROW, indent=2), "example"),
        ("one.json", json.dumps([ROW]), "example"),
        ("turns.json", json.dumps(ROW["messages"]), "example"),
        ("own-columns.json", '{"Frage": "Was?"}', "example"),
        ("quotes-a-link.json", json.dumps({"text": GOLDEN_LINK}), "example"),
        ("ids.txt", "[1, 2, 3]", "example"),
        ("cut.txt", "tensor([1, 2, ..., 9])", "example"),
        ("train.log", "python train.py --epochs 1\ninput_ids:\n[1, 2]\nlabel_ids:\n[-100, 2]\n", "example"),
        ("rows.json", json.dumps([ROW, ROW], indent=2), "dataset"),
        ("lines.json", f"{json.dumps(ROW)}\n\n{json.dumps(ROW)}\n", "dataset"),
        ("large.json", json.dumps([ROW] * 20_000), "dataset"),
        ("long-lines.json", (json.dumps({"text": "a" * 1_200_000}) + "\n") * 2, "dataset"),
        ("ONE.JSONL", json.dumps(ROW), "dataset"),
        ("packed.json.gz", gzip.compress(json.dumps([ROW]).encode()), "dataset"),
        ("vocab_quiz.json", json.dumps([ROW, ROW]), "dataset"),
        ("reviews.csv", (SAMPLES / "reviews.csv").read_bytes(), "dataset"),
        ("table.txt", "prompt\tcompletion\nHi\tHello\n", "dataset"),
        ("dataset_info.json", '{"mine": {"file_name": "a.json"}}', "dataset_info"),
        ("train.yaml", "template: [broken", "config"),
        ("config.json", '{"template": "qwen", "cutoff_len": 64}', "config"),
        ("command.txt", "trl sft --max_length 64", "config"),
        ("case.json", json.dumps({**GOLDEN_CASE, "lanes": [{"model": {"embedding_rows": 9}}]}), "case"),
        ("newer.json", json.dumps({**GOLDEN_CASE, "schema": 99}), "case"),
        ("link.txt", GOLDEN_LINK + "\n", "case"),
        ("shortcut.url", f"[InternetShortcut]\nURL={GOLDEN_LINK}\n", "case"),
        ("picture", base64.b64decode((GOLDEN / "picture-1.png.base64").read_bytes()), "case"),
        ("chat_template.jinja", "{{ messages }}", "template"),
        ("template.txt", "{% for m in messages %}{% endfor %}", "template"),
        ("Modelfile", "FROM ./a.gguf", "modelfile"),
        ("ollama.txt", 'FROM ./a.gguf\nTEMPLATE "{{ .Prompt }}"', "modelfile"),
        ("from-a-log.txt", "from rank 0\ninput_ids: [1, 2]", "example"),
        ("tokenizer.json", tiny_json(), "tokenizer"),
        ("tokenizer (1).json", tiny_json(), "tokenizer"),
        ("tokenizer_config.json", '{"eos_token": "</s>", "max_length": 512}', "tokenizer"),
        ("words.txt", WORDS, "tokenizer"),
        ("model-Q4.gguf", b"GGUF", "tokenizer"),
    ],
    ids=lambda value: value if len(value) < 24 and isinstance(value, str) else "",
)
def test_a_file_is_taken_for_what_it_holds_however_it_was_saved(send, name, content, kind):
    assert kinds(send(intake.take_files, {name: content})) == [kind]
    if isinstance(content, str) and kind != "tokenizer":
        for encoding in ("utf-8-sig", "utf-16"):
            saved = content.replace("\n", "\r\n").encode(encoding)
            assert kinds(send(intake.take_files, {name: saved})) == [kind]


def test_of_a_models_folder_only_the_tokenizer_is_kept(send, tmp_path):
    others = {"README.md": "trl sft --max_length 1", "trainer_state.json": '{"epoch": 1}', "args.txt": "[1, 2]"}
    files = {**CONFIGURED, "chat_template.jinja": "", "additional_chat_templates/tool_use.jinja": ""}
    answer = send(intake.take_files, {**files, **others}, folder_name="final")
    assert (kinds(answer), answer["tokenizer"]["files"]) == (["tokenizer"], sorted(files))
    assert sorted(answer["left_out"]) == sorted(others)
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == len(files)


@pytest.mark.parametrize("content", ["Dear Ann,\nthe run has ended.\n", b"\x00\x01\xff"])
def test_a_file_of_no_known_kind_is_named_and_deleted(send, tmp_path, content):
    with pytest.raises(InspectorError, match=r"cannot tell what to do with letter\.txt"):
        send(intake.take_files, {"letter.txt": content})
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("first", "second", "files"),
    [
        ({"vocab.json": "{}"}, {"merges.txt": "#"}, ["merges.txt", "vocab.json"]),
        ({"tokenizer_config.json": "{}"}, {"tokenizer.json": tiny_json()}, [*CONFIGURED]),
        (CONFIGURED, {"tokenizer.json": tiny_json()}, ["tokenizer.json"]),
        ({**CONFIGURED, "config.json": "{}"}, CONFIGURED, [*CONFIGURED]),
        (CONFIGURED, {"other.txt": WORDS}, ["other.txt"]),
        (CONFIGURED, {"model.gguf": "GGUF"}, ["model.gguf"]),
        ({"model.zip": "PK"}, {"vocab.txt": WORDS}, ["vocab.txt"]),
    ],
)
def test_files_add_up_unless_they_are_another_tokenizer(send, first, second, files):
    earlier = send(uploads.keep_upload, first)
    assert send(uploads.keep_upload, second, adds_to=earlier["source"])["files"] == files
    assert send(uploads.keep_upload, {}, adds_to=earlier["source"])["files"] == sorted(first)


@pytest.mark.parametrize("name", ["../a.json", "/a.json", "..", "a/b.json", "", "a\0", "a" * 300, "\ud83d"])
def test_a_name_that_is_no_plain_file_name_is_refused(send, tmp_path, name):
    with pytest.raises(InspectorError):
        send(uploads.keep_upload, {name: "{}"})
    assert not [*(tmp_path / "uploads").rglob("*")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_saved_run_among_other_files_opens_with_itself_as_its_tokenizer(send, encoding):
    text = (GOLDEN / "run-1.json").read_text()
    answer = send(intake.take_files, {"mine.json": text.encode(encoding), "rows.jsonl": json.dumps(ROW)})
    run, (lane,) = answer["run"], answer["run"]["lanes"]
    assert json.loads(run["example"])["input_ids"] == json.loads(text)["passes"][0]["input_ids"]
    assert (run["is_run"], lane["tokenizer"], kinds(answer)) == (True, run["source"], ["dataset"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_run_past_the_limit_of_tokens_is_refused_but_a_large_tokenizer_is_not(tmp_path, encoding):
    run, path = json.loads((GOLDEN / "run-1.json").read_text()), tmp_path / "run.json"
    access = Access(uploads=tmp_path / "uploads", limits=replace(LOCAL.limits, tokens=1000))
    run["tokenizer"]["files"]["notes.txt"] = '\\"[1], ' * 300_000 + "\\"
    run = {"tokenizer": run.pop("tokenizer"), **run}
    path.write_text(json.dumps(run), encoding)
    assert runs.open_saved_run(path, access)["is_run"]
    path.write_text(json.dumps({**run, "passes": run["passes"] * 500}), encoding)
    with pytest.raises(InspectorError, match="past this server's limit of 1,000 tokens"):
        runs.open_saved_run(path, access)
