import io
import json
import subprocess
import sys

import pytest

from inspector.cli import main
from inspector.rules.samples import CHAT, SPACE_AT_SEAM

MERGE = ["show", "--prompt", SPACE_AT_SEAM["prompt"], "--completion", SPACE_AT_SEAM["completion"]]


@pytest.fixture
def as_json(capsys):
    def run(*arguments):
        status = main([*map(str, arguments), "--json"])
        return status, json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ([], 1),
        (["--fail-on", "error"], 0),
        (["--fail-on", "error", "--recipe", "joint"], 1),
        (["--fail-on", "never", "--recipe", "joint"], 0),
        (["--ignore", "boundary-merge"], 0),
        (["--recipe", "separate"], 0),
        (["-t", "builtin", "-t", "/no/such/folder", "--fail-on", "never"], 2),
        (["--recipe", "nonsense"], 2),
        (["--ignore", "nonsense"], 2),
        (["--option", "append_eos"], 2),
    ],
)
def test_the_exit_status_follows_the_findings(as_json, flags, status):
    assert as_json(*MERGE, *flags)[0] == status


def test_each_source_and_recipe_gives_a_lane(as_json):
    flags = ["-t", "builtin", "-t", "lpe:builtin", "--recipe", "joint", "--recipe", "collie", "--max-length", "99"]
    _, report = as_json(*MERGE, *flags, "--lane", '{"tokenizer": "builtin", "recipe": "plain", "max_length": 5}')
    assert [(lane["tokenizer"], lane["recipe"], lane["max_length"]) for lane in report["case"]["lanes"]] == [
        ("builtin", "joint", 99),
        ("builtin", "collie@3826b3e", 99),
        ("lpe:builtin", "joint", 99),
        ("lpe:builtin", "collie@3826b3e", 99),
        ("builtin", "plain", 5),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_report_opens_again_however_it_was_encoded(as_json, tmp_path, encoding):
    _, report = as_json(*MERGE, "--option", "append_eos=False")
    (tmp_path / "report.json").write_text(json.dumps(report, indent=1), encoding=encoding, newline="\r\n")
    assert as_json("show", tmp_path / "report.json")[1] == report


def test_flags_apply_to_a_bare_row_on_standard_input(as_json, monkeypatch, tmp_path):
    (tmp_path / "t.jinja").write_bytes(b"\xef\xbb\xbf{% for m in messages %}\r\n{{ m.content }}\r\n{% endfor %}")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(CHAT).encode())))
    _, report = as_json("show", "-", "--template", tmp_path / "t.jinja")
    assert report["lanes"][0]["sequences"][0]["text"] == "What is the capital of Peru?\nLima.\n"


def test_a_case_finds_a_tokenizer_that_lies_beside_it(as_json, tmp_path):
    (tmp_path / "vocabs.txt").write_text('"<unk>"\n"hi"\n')
    (tmp_path / "case.json").write_text('{"example": {"text": "hi"}, "lanes": [{"tokenizer": "vocabs.txt"}]}')
    assert as_json("show", tmp_path / "case.json")[1]["lanes"][0]["sequences"][0]["input_ids"] == [1]


@pytest.mark.parametrize(
    ("content", "message"), [(b'{"text": ', "line 1"), (b"\xff\xd8\xff\xe0", "UTF-8"), (b"", "Nothing")]
)
def test_an_unusable_file_gets_a_message_and_no_traceback(capsys, tmp_path, content, message):
    (tmp_path / "case.json").write_bytes(content)
    assert main(["show", str(tmp_path / "case.json")]) == 2
    assert message in capsys.readouterr().err


def test_the_terminal_shows_the_seam_and_lets_no_escape_through(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    main(["show", "--prompt", "\x1b]0;title\x07[bold]It is: ", "--completion", "negative"])
    coloured = capsys.readouterr().out
    assert "\x1b[" in coloured
    assert "\x1b]" not in coloured
    assert "‖" in coloured


def test_the_html_report_is_one_file_that_loads_nothing(tmp_path):
    main([*MERGE, "-o", str(tmp_path / "report.html")])
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Checked fix: move the space" in html
    assert not any(sign in html for sign in ("<script", "<link", "src=", "url("))


def test_explain_prints_a_rule_with_an_example_that_shows_it(as_json, capsys, tmp_path):
    assert main(["explain", "Double_BOS"]) == 0
    (tmp_path / "case.json").write_text(capsys.readouterr().out.splitlines()[-1])
    assert as_json("show", tmp_path / "case.json")[1]["lanes"][0]["findings"][0]["rule"] == "double-bos"


def test_the_api_and_show_import_no_heavy_library():
    code = (
        "import sys, inspector.cli; inspector.cli.main(['show', '--text', 'hi']);"
        "sys.exit(' '.join({'gradio', 'transformers', 'torch', 'pandas', 'huggingface_hub', 'inspector.recipes.trl'}"
        " & set(sys.modules)) or 0)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr == ""
