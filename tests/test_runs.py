"""Saved runs, and how `inspector run` treats a command. None of this needs torch."""

import ast
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import urlopen

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import inspector
from inspector.api.report import run
from inspector.cli import main
from inspector.core.access import LOCAL, PUBLIC, PUBLIC_LIMITS, Access
from inspector.core.errors import InspectorError
from inspector.core.measurement import RUN_FORMAT, RUN_VERSION
from inspector.probe import records
from inspector.runs.bundle import probe_source
from inspector.runs.labels import read_pass
from inspector.runs.opening import open_run
from inspector.runs.saved import Pass
from tests.recorded_runs import HANDS_OVER

GOLDEN = Path(__file__).with_name("golden") / "run-1.json"
FIRST_CHAT = "<|im_start|>user\nName a river.<|im_end|>\n<|im_start|>assistant\nThe Danube.<|im_end|>"


def golden():
    return json.loads(GOLDEN.read_text())


def shown(capsys, *arguments):
    status = main(["show", *map(str, arguments), "--json"])
    return status, json.loads(capsys.readouterr().out)


def case_of(document, folder, access=LOCAL):
    (path := folder / "edited.json").write_text(json.dumps(document))
    return open_run(path, access, str(GOLDEN))


def rules(lane):
    return [finding["rule"] for finding in lane["findings"]]


def test_a_run_that_version_1_saved_opens_with_its_own_tokenizer(capsys):
    status, report = shown(capsys, GOLDEN)
    (lane,) = report["lanes"]
    assert (status, lane["origin"], rules(lane)) == (1, "measured", ["loss-ignores-labels"])
    assert [sequence["input_ids"] for sequence in lane["sequences"]] == golden()["passes"][0]["input_ids"]
    assert FIRST_CHAT in [sequence["text"].replace("<pad>", "") for sequence in lane["sequences"]]
    assert "4 of 4 sequences" in lane["findings"][0]["message"]


def test_a_run_that_version_2_saved_opens_with_all_its_rows(capsys):
    status, report = shown(capsys, path := GOLDEN.with_name("run-2.json"))
    (found,) = report["audit"]["findings"]
    assert (status, report["audit"]["rows"]["read"], found["rule"], found["rows"]) == (1, 12, "boundary-merge", 3)
    assert [line["line"] for line in found["where"]] == [5, 6]
    assert inspector.diff(path, path).to_dict()["rows"]["same"] == 12


def test_a_loss_that_follows_the_batchs_labels_is_no_fault(tmp_path):
    document = golden()
    (seen,) = document["passes"]
    seen["targets"] = [[*labels[1:], -100] for labels in seen["masks"]["labels"]]
    assert run(case_of(document, tmp_path)).lanes[0].findings == ()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_run_that_an_editor_saved_again_gives_the_same_report(encoding, tmp_path, capsys):
    text = json.dumps(dict(reversed(golden().items())), indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (path := tmp_path / "RUN (1).TXT").write_bytes(text.encode(encoding))
    assert shown(capsys, path)[1]["lanes"] == shown(capsys, GOLDEN)[1]["lanes"]


def test_a_report_of_a_run_opens_again_as_a_case(tmp_path, capsys):
    report = shown(capsys, GOLDEN)[1]
    (tmp_path / "report.json").write_text(json.dumps(report))
    assert shown(capsys, tmp_path / "report.json")[1]["lanes"] == report["lanes"]


def test_a_public_server_opens_an_uploaded_run_within_its_limits(tmp_path):
    (folder := tmp_path / ("a" * 32)).mkdir()
    (path := folder / "run.json").write_bytes(GOLDEN.read_bytes())
    access = Access(PUBLIC, uploads=tmp_path, limits=PUBLIC_LIMITS)
    (lane,) = run(open_run(path, access, f"upload:{folder.name}/run.json"), access).lanes
    assert [finding.rule for finding in lane.findings] == ["loss-ignores-labels"]
    with pytest.raises(InspectorError, match="on your own machine"):
        case_of({**golden(), "passes": golden()["passes"] * 30}, tmp_path, access)


def with_file(name, content):
    return lambda run: run["tokenizer"]["files"].update({name: content})


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda run: run.update(version=3), "Update the inspector"),
        (lambda run: run.pop("passes"), "passes"),
        (lambda run: run["passes"][0]["targets"][0].pop(), "differ in shape"),
        (lambda run: run["passes"][0]["document_starts"][0].append(999), "document"),
        (lambda run: run.update(tokenizer=None), "-t"),
        (lambda run: run["tokenizer"].update(pieces={"2": "other"}), "-t"),
        (with_file("../outside.json", "{}"), "damaged"),
        (with_file("tokenizer.json", {"base64": "a"}), "damaged"),
        (with_file("tokenizer.json", GOLDEN.read_text()), "damaged"),
    ],
)
def test_a_run_that_cannot_be_used_is_refused_with_its_cause(damage, said, tmp_path, capsys):
    damage(document := golden())
    (tmp_path / "run.json").write_text(json.dumps(document))
    assert main(["show", str(tmp_path / "run.json")]) == 2
    assert said in "".join(capsys.readouterr())


def test_a_run_that_is_cut_off_or_pasted_is_refused_with_its_cause(tmp_path, capsys):
    (tmp_path / "run.json").write_text(GOLDEN.read_text()[:3000])
    assert "not valid JSON" in shown(capsys, tmp_path / "run.json")[1]["error"]
    with pytest.raises(InspectorError, match="saved run"):
        inspector.inspect(golden())


def test_a_run_with_no_tokenizer_takes_one_from_the_flag(tmp_path, capsys):
    (tmp_path / "run.json").write_text(json.dumps({**golden(), "tokenizer": None}))
    assert rules(shown(capsys, tmp_path / "run.json", "-t", GOLDEN)[1]["lanes"][0]) == ["loss-ignores-labels"]


@pytest.mark.parametrize(
    ("libraries", "trainer"),
    [({"llamafactory": "0.9.5", "trl": "0.24.0"}, "llama-factory@0.9.5"), ({"torch": "2.13.0"}, None)],
)
def test_the_trainer_is_recognised_by_the_code_that_called_the_model(libraries, trainer, tmp_path):
    assert case_of({**golden(), "libraries": libraries}, tmp_path).lanes[0].recipe == trainer


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.data(), st.sampled_from([0, 1, 2]))
def test_unread_targets_follow_the_shift_of_those_that_were_read(data, shift):
    ids = data.draw(st.lists(st.integers(0, 999), min_size=4, max_size=12, unique=True))
    states = data.draw(st.lists(st.sampled_from(["read", "unread", "masked"]), max_size=len(ids) - 3))
    states = ["read", *states] + ["masked"] * (len(ids) - 1 - len(states))
    truth = [-100 if state == "masked" else ids[at + shift] for at, state in enumerate(states)]
    targets = [-1 if state == "unread" else target for state, target in zip(states, truth, strict=True)]
    layout = {"attention_mask": None, "position_ids": None, "document_starts": [[]]}
    seen = Pass(step=1, input_ids=[ids], trains="tokens", targets=[targets], **layout)
    assert read_pass(seen, fills_masks=False).rows[0].labels == [-100, *truth[:-1]]


@pytest.mark.parametrize(
    ("loss_mask", "is_followed"),
    [([0, 0, 1, 1, 1], True), ([0, 1, 1, 1, 0], True), ([0, 0, 0, 1, 1], False), ([0, 1, 1, 1, 1], False)],
)
def test_a_loss_mask_may_mark_the_targets_or_the_positions_that_predict_them(loss_mask, is_followed, tmp_path):
    document = golden()
    layout = {
        "attention_mask": None,
        "position_ids": None,
        "document_starts": [[]],
        "masks": {"loss_mask": [loss_mask]},
    }
    ids = {"input_ids": [[40, 41, 42, 43, 2]], "targets": [[-100, 42, 43, 2, -100]]}
    document["passes"] = [{"step": 1, "trains": "tokens", **ids, **layout}]
    findings = run(case_of(document, tmp_path)).lanes[0].findings
    assert [finding.rule for finding in findings] == ["loss-ignores-labels"] * (not is_followed)


def test_the_probe_is_one_file_for_python_3_9_that_imports_only_the_standard_library(capsys):
    assert main(["probe"]) == 0
    tree = ast.parse(source := capsys.readouterr().out, feature_version=(3, 9))
    names = [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    assert {name.partition(".")[0] for name in names} <= sys.stdlib_module_names
    assert source == probe_source() and source.isascii()
    assert (records.FORMAT, records.VERSION) == (RUN_FORMAT, RUN_VERSION)


def test_no_module_of_the_probe_hides_a_name_of_another_in_the_one_file():
    body = ast.parse(probe_source()).body
    names = [node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    names += [alias.asname or alias.name for node in body for alias in getattr(node, "names", [])]
    assigned = (part for node in body if isinstance(node, ast.Assign | ast.AnnAssign) for part in ast.walk(node))
    stored = [part.id for part in assigned if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]
    names += [name for name in stored if name.isupper()]
    assert "measure" in names and [name for name in set(names) if names.count(name) > 1] == []


def run_probe_file(folder, script, **variables):
    (folder / "inspector_probe.py").write_text(probe_source())
    (folder / "train.py").write_text(script)
    command = [sys.executable, "-S", "inspector_probe.py", "train.py"]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


def test_the_probes_file_runs_with_no_package_installed_and_keeps_the_scripts_last_words(tmp_path):
    done = run_probe_file(tmp_path, "import sys; sys.exit('Set DATA_DIR first.')")
    assert done.returncode == 2 and done.stderr.startswith("Set DATA_DIR first.\n")


def test_each_patch_is_logged_as_applied_or_missed(tmp_path):
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets/load.py").write_text("def load_dataset(): pass")
    said = run_probe_file(tmp_path, "import datasets.load", INSPECTOR_DEBUG="1").stderr
    assert "applied datasets.load:load_dataset" in said and "missed datasets.load:load_from_disk" in said


def test_a_guard_that_finds_no_target_stops_the_run(tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("from torch import nn")
    (tmp_path / "torch/nn.py").write_text("")
    done = run_probe_file(tmp_path, "import torch; print('went on')")
    assert (done.returncode, done.stdout) == (2, "") and "has no torch.nn.Module.__call__" in done.stderr


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["no-such-trainer", "train"], "Activate the environment"),
        (["train.py"], "inspector run -- python train.py"),
        (["python train.py"], "without quotes"),
        (["CUDA_VISIBLE_DEVICES=0", "python"], "-- env CUDA"),
        ([sys.executable, "-c", "print('a'); print('last words'); exit(3)"], "exit status 3 before its first"),
        ([sys.executable, "-c", "import os; os.kill(os.getpid(), 9)"], "out of memory"),
        ([sys.executable, "-c", "pass"], "never imported torch"),
        ([sys.executable, "-I", "-c", "pass"], "trains unwatched"),
        (["sh", "-c", "true"], "PYTHONPATH"),
        ([], "after two dashes"),
    ],
)
def test_a_command_that_takes_no_step_gives_status_2_and_what_to_try(command, said, capsys):
    assert main(["run", "--json", "--", *command]) == 2
    output, errors = capsys.readouterr()
    assert said in json.loads(output)["error"]
    assert errors.count("last words") == 2 * ("last words" in " ".join(command))


@pytest.mark.parametrize(
    "flags",
    [
        *(["--steps", "0"], ["--save", "absent/run.json"], ["--save", "train.py"], ["-o", "run.txt"]),
        *(["--ignore", "nothing"], ["--recipe", "nothing"], ["--recipe", "trl", "--option", "a=1"], ["--data", "x"]),
    ],
    ids=" ".join,
)
def test_wrong_flags_are_refused_before_the_command_starts(flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text("open('started', 'w')")
    assert main(["run", *flags, "--", sys.executable, "train.py"]) == 2
    assert not Path("started").exists()


def test_the_environments_own_sitecustomize_still_runs(tmp_path, monkeypatch, capsys):
    (tmp_path / "sitecustomize.py").write_text("import builtins; builtins.own = 'customized'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    main(["run", "--", sys.executable, "-c", "import sitecustomize; print(own.upper(), sitecustomize.__file__)"])
    assert f"CUSTOMIZED {tmp_path}" in capsys.readouterr().err


FAMILY = """
import os, signal, subprocess, sys, time
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: print("checkpoint"))
worker = subprocess.Popen(["sleep", "600"], start_new_session=True, env={"PATH": os.environ["PATH"]})
daemon = subprocess.check_output("sleep 600 >/dev/null & echo $!", shell=True, start_new_session=True)
print(os.getpid(), int(daemon), worker.pid)
time.sleep(600) if sys.argv[1] == "stays" else worker.kill()
"""


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, None], ids=["ctrl-c", "terminated", "by-itself"])
def test_every_process_of_the_command_ends(number, tmp_path):
    command = ["run", "--", sys.executable, "-c", FAMILY, "stays" if number else "leaves"]
    (tmp_path / "temporary").mkdir()
    variables = {**os.environ, "TMPDIR": str(tmp_path / "temporary")}
    words = [sys.executable, "-m", "inspector", *command]
    with subprocess.Popen(words, cwd=tmp_path, env=variables, stderr=subprocess.PIPE) as process:
        pids = process.stderr.readline().split()
        if number:
            process.send_signal(number)
        assert b"checkpoint" not in process.stderr.read()
    assert process.returncode == (130 if number else 2)
    wait_for(lambda: all(is_gone(int(pid)) for pid in pids))
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["temporary"]


def test_open_serves_the_page_and_sends_a_browser_to_the_run(tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\nprintf %s "$1" > {tmp_path}/partial && mv {tmp_path}/partial {tmp_path}/address\n')
    browser.chmod(0o755)
    command = [sys.executable, "-m", "inspector", "run", "--open", "--", sys.executable, "-c", HANDS_OVER, GOLDEN]
    variables = {**os.environ, "BROWSER": str(browser), "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_for((tmp_path / "address").exists)
            address = (tmp_path / "address").read_text()
            assert b"Tokenization Inspector" in urlopen(address).read()
            assert "#run=" in address
        finally:
            process.terminate()
        assert "loss-ignores-labels" in process.stdout.read()


def test_a_recipe_with_no_rows_to_build_says_so_and_one_with_rows_names_the_difference(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    chat = [{"role": "user", "content": "Name a river."}, {"role": "assistant", "content": "The Danube."}]
    Path("rows.jsonl").write_text(json.dumps({"messages": chat}))
    command = ["--recipe", "offsets", "--", sys.executable, "-c", HANDS_OVER, str(GOLDEN)]
    assert main(["run", *command]) == 1
    assert "--data" in capsys.readouterr().out
    main(["run", "--json", "--data", "rows.jsonl", *command])
    (comparison,) = json.loads(capsys.readouterr().out)["comparisons"]
    assert [comparison[key] for key in ("agrees", "same", "different", "not_found")] == [False, 0, 1, 3]
    assert "the run has nothing and the recipe `↵`" in comparison["message"]
