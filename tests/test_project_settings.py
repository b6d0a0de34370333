import json

import pytest

from inspector.cli import main
from inspector.rules.samples import SPACE_AT_SEAM
from tests.support import saved_lines

SETTINGS = """
[tool.inspector]
tokenizer = "model/vocabs.txt"
recipe = "joint"
max-length = 50
options = { append_eos = false }
fail-on = "never"
ignore = ["missing-eos"]
columns = { prompt = "query" }
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """From a folder below the project's."""
    for name in ("model", "below", ".git"):
        (tmp_path / name).mkdir()
    (tmp_path / "model" / "vocabs.txt").write_text('"<unk>"\n"a"\n')
    (tmp_path / "pyproject.toml").write_text(SETTINGS, encoding="utf-8-sig", newline="\r\n")
    monkeypatch.chdir(tmp_path / "below")
    saved_lines(tmp_path / "below" / "rows.jsonl", [{"query": "a", "completion": ""}])

    def run(*arguments):
        status = main([*arguments, "--json"])
        output, errors = capsys.readouterr()
        return status, json.loads(output), errors

    return run


def test_an_audit_takes_its_settings_from_the_nearest_project_and_says_so(run):
    status, found, errors = run("audit", "rows.jsonl")
    lane = {"tokenizer": "../model/vocabs.txt", "recipe": "joint", "max_length": 50, "options": {"append_eos": False}}
    assert (status, found["lane"], found["rows"]["dropped"]) == (0, lane, 1)
    assert "Using [tool.inspector] of ../pyproject.toml" in errors


def test_a_typed_flag_wins_even_with_its_default_value(run):
    status, found, _ = run("audit", "rows.jsonl", "--fail-on", "warning", "-t", "builtin", "--recipe", "offsets")
    assert (status, found["lane"]) == (1, {"tokenizer": "builtin", "recipe": "offsets", "max_length": 50})
    assert run("audit", "rows.jsonl", "--no-project", "--column", "prompt=query")[1]["lane"]["tokenizer"] == "builtin"


def test_show_uses_the_projects_set_up_only_for_an_example_without_lanes(run, tmp_path):
    (tmp_path / "case.json").write_text(json.dumps({"example": SPACE_AT_SEAM, "lanes": [{"recipe": "separate"}]}))
    assert run("show", "../case.json")[1]["case"]["lanes"] == [{"tokenizer": "builtin", "recipe": "separate"}]
    assert run("show", "--text", "a")[1]["case"]["lanes"][0]["tokenizer"] == "../model/vocabs.txt"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trust-remote-code = true", "Unknown setting 'trust_remote_code'"),
        ('fail-on = "sometimes"', "fail_on is wrong"),
        ("ignore = [", "not valid TOML"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(run, tmp_path, line, message):
    (tmp_path / "pyproject.toml").write_text(f"[tool.inspector]\n{line}\n")
    status, found, _ = run("audit", "rows.jsonl")
    assert (status, message in found["error"], "pyproject.toml" in found["error"]) == (2, True, True)
