"""`inspector check` and `inspector diff`, as a script calls them."""

import json

import pytest

from inspector.cli import main
from tests.tokenizer_files import tiny_json

CHATGLM3 = "data/tokenizers/chatglm3"


def test_check_prints_the_summary_and_exits_0_for_a_sound_tokenizer(capsys):
    assert main(["check", "builtin"]) == 0
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("No fault found", "LPE", "ChatML", "<|im_end|>", "Not checked"))


@pytest.mark.parametrize(
    ("flags", "status"), [([], 1), (["--fail-on", "never"], 0), (["--ignore", "stop-token-mismatch"], 0)]
)
def test_check_exits_1_on_a_fault_unless_told_otherwise(capsys, flags, status):
    assert main(["check", "builtin", "--lane", '{"model": {"stop_token_ids": [500]}}', "--json", *flags]) == status
    assert {"schema", "findings", "not_checked"} <= json.loads(capsys.readouterr().out).keys()


def test_check_takes_a_template_and_several_recipes(capsys, tmp_path):
    (tmp_path / "t.jinja").write_text("{% for m in messages %}{{ m.content }}\n{% endfor %}")
    flags = ["--template", str(tmp_path / "t.jinja"), "--recipe", "offsets", "--recipe", "plain", "--json"]
    assert main(["check", "builtin", *flags]) == 1
    report = json.loads(capsys.readouterr().out)
    rules = [{finding["rule"] for finding in lane["findings"]} for lane in (report, *report["others"])]
    assert ["missing-eos" in found for found in rules] == [True, False]


@pytest.mark.parametrize("command", [["check"], ["diff", "builtin"]])
def test_a_source_that_cannot_load_exits_2(capsys, tmp_path, command):
    assert main([*command, str(tmp_path)]) == 2
    assert "holds no vocabulary" in capsys.readouterr().err


def test_diff_shows_chatglm3s_new_tokens_and_the_removed_space(shared, capsys):
    assert main(["diff", f"{CHATGLM3}/before", f"{CHATGLM3}/after"]) == 1
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("4 new tokens", "[gMASK]", "sop", "<|user|>", "<|assistant|>", "[-·-]↵"))


def test_diff_exits_0_when_no_id_changes(capsys):
    assert main(["diff", "builtin", "builtin"]) == 0
    assert "No difference found" in capsys.readouterr().out
    assert main(["diff", "builtin", "--lane", "{}", "--lane", '{"overrides": {"pad_token": "<s>"}}', "--json"]) == 0
    assert [change["name"] for change in json.loads(capsys.readouterr().out)["settings"]] == ["pad_token"]


def test_diff_needs_two_lanes(capsys):
    assert main(["diff", "builtin"]) == 2
    assert "Give two sources" in capsys.readouterr().err


@pytest.mark.parametrize("command", [["check"], ["diff", "builtin"]])
def test_a_tokenizers_text_cannot_drive_the_terminal(capsys, tmp_path, command):
    escape = "\x1b[2J"
    (tmp_path / "tokenizer.json").write_text(tiny_json())
    templates = {"default": escape + "{{ messages[0].content }}", escape: "x"}
    config = {"eos_token": escape, f"{escape}_token": "<x>", escape: escape, "chat_template": templates}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert main([*command, str(tmp_path), "--loader", "files"]) == 1
    printed = capsys.readouterr().out
    assert "‹ESC›[2J" in printed and "\x1b" not in printed
