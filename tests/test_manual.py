"""The manual's examples run, and its links lead somewhere."""

import ast
import doctest
import json
import re
import shlex
import shutil
import subprocess
from base64 import b64decode
from pathlib import Path

import huggingface_hub.constants  # noqa: F401 (it fixes the cache's place before a test moves HOME)
import pytest
from markdown_it import MarkdownIt

import inspector
from inspector import recipes
from inspector.cli import main
from inspector.core.case import parse_case
from inspector.rules import RULES
from inspector.rules.samples import CHAT, IDS, chatml
from tests.browser.harness import ROOT, served
from tests.recorded_runs import asking
from tests.tokenizer_files import tiny_json, write_gguf

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BUILTIN_FILES = ROOT / "inspector" / "engines" / "builtin"
PAIR = RULES["dataset-empty"].explanation.example
SERVER = "http://127.0.0.1:7860"


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, language):
    return [token.content for token in parsed(page) if token.type == "fence" and token.info == language]


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)], ids=lambda p: p.stem)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    words = [shlex.split(line, comments=True) for line in lines if re.match(r"inspector (show|check|diff|audit)", line)]
    # A cluster has its own test.
    return [pytest.param(line[1:], id=" ".join(line[1:])) for line in words if "--ray" not in line]


@pytest.fixture
def user_files(tmp_path, monkeypatch, hub):
    """A folder with what the examples name. A folder stands in for each Hub model that tests cannot count on."""
    for folder in ("runs/final", "base-model", "downloads/checkpoint-500", "Qwen/Qwen2.5-0.5B-Instruct"):
        shutil.copytree(BUILTIN_FILES, tmp_path / folder)
    shutil.copytree(ROOT / "assets", tmp_path / "assets")
    write_gguf(tmp_path / "runs" / "final.gguf", tiny_json())
    texts = {
        "row.json": json.dumps(CHAT),
        "batch.txt": "{'input_ids': tensor([[1, 4365, 2]]), 'labels': tensor([[-100, 4365, 2]])}",
        **dict.fromkeys(("before.jsonl", "after.jsonl"), json.dumps({"input_ids": IDS})),
        "pair.json": json.dumps(PAIR),
        "data.json": json.dumps([PAIR]),
        "train.sh": "llamafactory-cli train --stage rm --template qwen --model_name_or_path runs/final",
        "new.jinja": chatml(),
        "Modelfile": "FROM runs/final.gguf\nTEMPLATE {{ .Prompt }}\n",
        "train.yaml": "model_name_or_path: runs/final\nstage: sft\ntemplate: qwen\ncutoff_len: 1024\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    shutil.copy(ROOT / "tests/golden/run-1.json", tmp_path / "run.json")
    for name in ("before", "after", "expected", "now", "train"):
        shutil.copy(ROOT / "tests/golden/run-2.json", tmp_path / f"{name}.json")
    asking(tmp_path / "answer.json", ["Say yes."])
    (tmp_path / "report.png").write_bytes(b64decode((ROOT / "tests/golden/picture-1.png.base64").read_text()))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.mark.parametrize("arguments", [command for page in PAGES for command in commands(page)])
def test_a_command_gives_a_result(arguments, user_files, capsys):
    assert main(arguments) in (0, 1), capsys.readouterr().err
    assert capsys.readouterr().out


@pages_with("console")
def test_a_command_prints_what_the_manual_shows(page, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    for block in blocks(page, "console"):
        command, shown = block.split("\n", 1)
        main(shlex.split(command)[2:])
        printed = capsys.readouterr().out
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE), (
            printed
        )


@pages_with("pycon")
def test_a_python_session_gives_what_the_manual_shows(page):
    session = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), {}, page.name, None, 0)
    assert doctest.DocTestRunner().run(session) == (0, len(session.examples))


def run_python(page, server=SERVER):
    names = {}
    for block in blocks(page, "python"):
        exec(block.replace(SERVER, server), names)
    return names


def test_the_collator_example_shows_its_batch(hub):
    names = run_python(ROOT / "docs" / "python.md")
    assert names["report"].to_dict()["lanes"][0]["sequences"][0]["labels"] == names["batch"]["input_ids"][0].tolist()


def test_the_endpoint_example_names_the_fault(capsys):
    with served() as url:
        run_python(ROOT / "docs" / "sharing.md", url)
    assert capsys.readouterr().out.endswith("boundary-merge\n")


def test_the_rule_the_recipe_and_the_engine_of_the_guide_work(monkeypatch):
    names = run_python(ROOT / "docs" / "architecture.md")
    rule = names["blank_answer"]
    monkeypatch.setitem(RULES, rule.name, rule)
    monkeypatch.setattr(recipes, "_OWN", [*recipes._OWN, names["EVERYTHING"]])
    (lane,) = inspector.inspect(rule.explanation.example, {"recipe": "everything"}).to_dict()["lanes"]
    assert rule.name in [finding["rule"] for finding in lane["findings"]]
    assert lane["sequences"][0]["labels"] == lane["sequences"][0]["input_ids"]
    assert names["read"](None, None, None).codec.encode("aé") == ([97, 195, 169], [0, 1, 1], [1, 2, 2])


def test_the_case_in_the_manual_is_clean():
    case = parse_case(json.loads(blocks(ROOT / "docs" / "cases.md", "json")[0]))
    assert inspector.inspect(case.example, *case.lanes).to_dict()["lanes"][0]["findings"] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_a_file_and_a_heading(page):
    inline = [child for token in parsed(page) for child in token.children or ()]
    for target in filter(None, (child.attrs.get("href") or child.attrs.get("src") for child in inline)):
        if "://" not in target:
            file, _, anchor = target.partition("#")
            text = (page.parent / file if file else page).read_text(encoding="utf-8")
            headings = [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall("(?m)^#+ (.*)", text)
            ]
            assert not anchor or anchor in headings, target


def test_imports_run_down_the_table_of_the_architecture():
    rows = re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"))
    order = [name for row in rows for name in re.findall(r"`(\w+)(?:/|\.py)`", row)]
    for path in (ROOT / "inspector").rglob("*.py"):
        own = Path(path.relative_to(ROOT).parts[1]).stem
        if own.startswith("__"):
            continue
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("inspector."):
                assert order.index(node.module.split(".")[1]) >= order.index(own), (path, node.module)


def test_the_repository_holds_no_binary_file_which_a_space_would_refuse():
    listed = subprocess.run(["git", "ls-files", "--eol"], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert "README.md" in listed
    assert [line for line in listed.splitlines() if line.startswith("i/-text")] == []
