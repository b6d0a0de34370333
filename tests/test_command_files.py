"""What the commands do with the files that they are given and asked to write."""

import json
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import pytest

import inspector
from inspector.cli import main
from inspector.core.errors import InspectorError
from inspector.dataset.sources import SAMPLES
from inspector.sharing import link
from tests.tokenizer_files import tiny_json

COMMAND = [sys.executable, "-m", "inspector"]
CASE = {"schema": 1, "example": {"text": "hi"}, "lanes": [{"tokenizer": "builtin", "name": "linked"}]}
LINK = "http://127.0.0.1:7860/" + link.fragment(json.dumps(CASE))


@pytest.mark.parametrize("arguments", [["show", "--text", "hi"], ["show", "--json"], ["explain", "--markdown"]])
def test_a_full_disk_on_standard_output_is_one_line_and_status_2(arguments):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        ended = subprocess.run([*COMMAND, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert ended.returncode == 2
    assert ended.stderr.endswith("inspector: Cannot write the output: No space left on device.\n")
    assert "Traceback" not in ended.stderr


def test_a_reader_that_leaves_early_does_not_look_like_a_fault():
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([*COMMAND, "show", "--text", "hi"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")


def test_a_report_that_cannot_be_written_whole_leaves_the_old_file(tmp_path):
    (report := tmp_path / "report.html").write_text("old")
    ended = subprocess.run(
        [*COMMAND, "show", "--text", "hi", "-o", report],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert (ended.returncode, ended.stderr) == (2, f"inspector: Cannot write {report}: File too large.\n")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("report.html", "old")]


def test_a_replaced_file_keeps_its_mode_and_the_link_that_leads_to_it(tmp_path):
    (real := tmp_path / "real.html").touch(0o600)
    (tmp_path / "latest.html").symlink_to(real)
    assert main(["show", "--text", "hi", "-o", str(tmp_path / "latest.html")]) == 0
    assert (tmp_path / "latest.html").is_symlink()
    assert (real.stat().st_mode & 0o777, "No fault found" in real.read_text()) == (0o600, True)


@pytest.mark.parametrize("arguments", [["a.html"], ["other.html"], ["--text", "hi", "--template", "a.html"]])
def test_show_never_writes_over_what_it_reads(tmp_path, monkeypatch, capsys, arguments):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.html").write_text(json.dumps(CASE))
    (tmp_path / "other.html").symlink_to("a.html")
    assert main(["show", *arguments, "-o", str(tmp_path / "a.html")]) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert json.loads((tmp_path / "a.html").read_text()) == CASE


@pytest.mark.parametrize(
    "saved",
    [
        f"{LINK}\n".encode(),
        f"{LINK}\r\n".encode("utf-16"),
        f"[InternetShortcut]\r\nURL={LINK}\r\n".encode(),
        f"See [the case]({LINK}).".encode(),
        f"<plist><dict><key>URL</key><string>{LINK}</string></dict></plist>".encode(),
    ],
    ids=range(5),
)
def test_a_link_opens_from_a_file_and_still_runs_no_repo_code(tmp_path, capsys, saved):
    (path := tmp_path / "link.txt").write_bytes(saved)
    assert main(["show", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["lanes"][0]["name"] == "linked"
    assert main(["show", str(path), "--trust-remote-code"]) == 2


def test_a_row_that_quotes_a_link_stays_a_row(tmp_path, capsys):
    (path := tmp_path / "row.json").write_text(json.dumps({"text": LINK}))
    main(["show", str(path), "--json"])
    assert json.loads(capsys.readouterr().out)["case"]["example"] == {"text": LINK}


@pytest.mark.parametrize("arguments", [["audit", str(SAMPLES / "reviews.csv")], ["check", "builtin"], ["show"]])
def test_a_result_that_holds_no_example_is_not_taken_for_a_row(tmp_path, capsys, arguments):
    main([*arguments, "--json"])
    (tmp_path / "result.json").write_text(capsys.readouterr().out)
    assert main(["show", str(tmp_path / "result.json")]) == 2
    assert "holds no example" in capsys.readouterr().err


def test_a_setting_that_can_mean_only_one_thing_is_taken_so(tmp_path, capsys):
    def labels(*flags):
        assert main(["show", "--prompt", "Name a knot.", "--completion", " Bowline.", "--json", *flags]) != 2
        return json.loads(capsys.readouterr().out)["lanes"][0]["sequences"][0]["labels"]

    usual = labels("--max-length", "8", "--option", "truncation_side=left")
    lane = {"max_length": 8.0, "loader": "Auto", "model": {"stop_token_ids": [2.0]}}
    assert labels("--lane", json.dumps(lane), "--option", "truncation_side=Left") == usual
    assert labels("--max-length", "8.0", "--option", "truncation_side=LEFT", "--fail-on", "Never") == usual
    assert main(["show", "--text", "hi", "--lane", '{"max_length": 8.5}']) == 2
    (config := tmp_path / "sft.yaml").write_text(
        "stage: SFT\ncutoff_len: 64.0\ntemplate: chatml\nfinetuning_type: lora"
    )
    (tmp_path / "row.json").write_text('{"instruction": "Name a knot.", "output": "Bowline."}')
    capsys.readouterr()
    main(["show", str(tmp_path / "row.json"), "--config", str(config), "--json"])
    assert json.loads(capsys.readouterr().out)["case"]["lanes"][0]["options"]["stage"] == "sft"


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        (["show", "--prompt", "It is: ", "--completion", "negative"], "boundary-merge"),
        (["check", "sample:gaps"], "added-token-renumbered"),
    ],
)
def test_a_verdict_counts_what_was_ignored(capsys, arguments, rule):
    main([*arguments, "--ignore", rule])
    verdict = " ".join(capsys.readouterr().out.split())
    assert (f"1 finding was ignored: {rule}." in verdict, "No fault found" in verdict) == (True, False)
    main([*arguments, "--ignore", rule, "--json"])
    document = json.loads(capsys.readouterr().out)
    assert document.get("lanes", [document])[0]["ignored"] == [{"rule": rule, "findings": 1}]


ROW = {"instruction": "Name a knot.", "input": "", "output": "Bowline."}
_LANE = json.dumps({"recipe": "llama-factory", "options": {"dataset_info": "info.json"}})


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model/additional_chat_templates").mkdir(parents=True)
    for name, text in {
        "rows.json": json.dumps([ROW]),
        "case.json": json.dumps({"example": ROW, "lanes": [{"tokenizer": "model"}]}),
        "info.json": json.dumps({"rows": {"file_name": "rows.json"}}),
        "chat.jinja": "{{ messages }}",
        "model/additional_chat_templates/tools.jinja": "{{ messages }}",
        "model/tokenizer.json": tiny_json(),
        "model/tokenizer_config.json": "{}",
        "model/model.safetensors": "",
        "train.yaml": "base_model: model\nchat_template: jinja\nchat_template_jinja: chat.jinja\ndatasets: [{}]",
        "known.json": '{"baseline": 1, "accepted": {}}',
        "pyproject.toml": "[tool.inspector]\njobs = 1",
        "train.py": "open('rows.json').read()",
    }.items():
        Path(name).write_text(text)
    return lambda: {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


@pytest.mark.parametrize("make_link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "read"),
    [
        ("show case.json -o out.html", "model/tokenizer.json"),
        ("show case.json -o out.html", "model/tokenizer_config.json"),
        ("show case.json -o out.html", "model/model.safetensors"),
        ("show case.json -o out.html", "model/additional_chat_templates/tools.jinja"),
        ("show case.json -o out.html", "pyproject.toml"),
        ("show case.json --serving chat.jinja -o out.html", "chat.jinja"),
        ("show case.json --lane LANE -o out.html", "info.json"),
        ("audit rows.json -t model --repair out.json", "model/tokenizer.json"),
        ("audit rows.json -t lpe:model --rows out.csv", "model/tokenizer_config.json"),
        ("audit rows.json --config train.yaml --repair out.json", "chat.jinja"),
        ("audit rows.json --lane LANE --repair out.json", "info.json"),
        ("audit rows.json --baseline known.json -o out.html", "known.json"),
        ("audit rows.json --baseline known.json --update-baseline -o out.html", "known.json"),
        ("run --save out.json -- python train.py", "train.py"),
        ("run --save out.json -- python train.py", "rows.json"),
        ("run -o out.html -- python train.py --data=rows.json", "rows.json"),
    ],
)
def test_no_output_replaces_a_file_that_is_read_under_any_name(project, capsys, command, read, make_link):
    words = [_LANE if word == "LANE" else word for word in command.split()]
    make_link(read, next(word for word in words if word.startswith("out.")))
    before = project()
    assert main(words) == 2
    assert re.search("would overwrite|Two outputs", capsys.readouterr().err)
    assert project() == before


@pytest.mark.parametrize(
    ("target", "arguments"), [("model/tokenizer.json", {}), ("info.json", {"dataset_info": "info.json"})]
)
def test_the_python_api_replaces_no_file_that_it_reads(project, target, arguments):
    before = project()
    for _ in ("loaded", "remembered"):
        with pytest.raises(InspectorError, match="would overwrite"):
            inspector.audit("rows.json", "model", repair=target, **arguments)
    assert project() == before


def test_an_earlier_output_is_replaced_even_in_the_tokenizers_folder_and_after_it_was_read(project):
    for _ in range(2):
        inspector.audit("rows.json", "model", repair="model/fixed.json")
        inspector.audit("model/fixed.json", "model", baseline="model/known.json", update_baseline=True)
    assert json.loads(Path("model/fixed.json").read_text()) == [ROW]
