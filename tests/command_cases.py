"""Runs a shared command case in an empty folder, and holds its result to what the case expects."""

import json
import shutil
import subprocess
from base64 import b64decode

from inspector.cli import main
from tests.support import SHARED

_UNDERSTOOD = {"exit", "says", "rules", "allow", "any_rule", "worst", "remedy", "mentions", "fate", "sequences"}
_UNDERSTOOD |= {"trained", "documents", "rows", "tokens", "verdict", "never_says", "rows_judged", "counts", "where"}
_UNDERSTOOD |= {"unchanged", "keeps", "lacks"}


def lay_out(case, folder):
    (folder / "data").symlink_to(SHARED / "data")
    for name, source in case.get("copy", {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (SHARED / source).is_dir():
            shutil.copytree(SHARED / source, folder / name, dirs_exist_ok=True, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(SHARED / source, folder / name)
    for name, content in case.get("files", {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else b64decode(content["base64"]))


def arguments(case):
    return [case["args"][0], "--json", *case["args"][1:]]


def run_case(case, folder, monkeypatch, capsys):
    lay_out(case, folder)
    monkeypatch.chdir(folder)
    for command in case.get("before", []):
        if command[0] == "inspector":
            main(command[1:])
        else:
            subprocess.run(command, capture_output=True)
    capsys.readouterr()
    expect = case["expect"]
    originals = {name: (folder / name).read_bytes() for name in expect.get("unchanged", [])}
    status = main(arguments(case))
    assert_expected(expect, status, *capsys.readouterr())
    assert {name: (folder / name).read_bytes() for name in originals} == originals
    for key, is_wanted in (("keeps", True), ("lacks", False)):
        for name, texts in expect.get(key, {}).items():
            if (folder / name).exists():
                written = (folder / name).read_text(encoding="utf-8")
                assert [text for text in texts if (text in written) != is_wanted] == [], written


def assert_expected(expect, status, output, errors):
    assert expect.keys() <= _UNDERSTOOD
    document = json.loads(output)
    lane = (document.get("lanes") or [document])[0]
    audit = document.get("audit") or {}
    findings = [*lane.get("findings", []), *audit.get("findings", [])]
    faults = [finding for finding in findings if finding["severity"] != "note"]
    assert status in expect.get("exit", [0, 1]), (faults, errors)
    for text in expect.get("says", []):
        assert text.lower() in (output + errors).lower()
    for text in expect.get("never_says", []):
        assert text.lower() not in (output + errors).lower()
    if "verdict" in expect:
        assert document["verdict"] == expect["verdict"]
    if "rules" in expect:
        assert set(expect["rules"]) <= {finding["rule"] for finding in findings}, findings
    if "any_rule" in expect:
        assert set(expect["any_rule"]) & {fault["rule"] for fault in faults}, findings
    if "rules" in expect or "allow" in expect:
        tolerated = {rule for key in ("rules", "any_rule", "allow") for rule in expect.get(key, [])}
        assert [fault for fault in faults if fault["rule"] not in tolerated] == []
    if "worst" in expect:
        assert [fault for fault in faults if fault["severity"] == "error"] == []
    if expect.get("remedy"):
        assert [fault for fault in faults if not fault["fix"] and not fault.get("advice")] == []
    for text in expect.get("mentions", []):
        assert any(text in finding["message"] for finding in findings), findings
    _assert_tokens(expect, document, lane)
    _assert_run(expect, audit, findings)


def _assert_run(expect, audit, findings):
    if "rows_judged" in expect:
        assert audit["rows"]["read"] == expect["rows_judged"]
    for rule, count in expect.get("counts", {}).items():
        assert sum(finding["rows"] for finding in audit["findings"] if finding["rule"] == rule) == count
    if "where" in expect:
        places = {f"{it['file']}:{it['line']}" for finding in findings for it in finding.get("where", [])}
        assert places & set(expect["where"]), findings


def _assert_tokens(expect, document, lane):
    sequences = {sequence["name"]: sequence for sequence in lane.get("sequences", [])}
    for name, expected in expect.get("sequences", {}).items():
        assert {key: sequences[name][key] for key in expected} == expected
    if "fate" in expect:
        assert lane["fate"] == expect["fate"]
    if "trained" in expect:
        labels = [label for sequence in sequences.values() for label in sequence["labels"] or []]
        assert sorted(label for label in labels if label != -100) == expect["trained"]
    if "documents" in expect:
        assert sum(len(sequence["documents"]) for sequence in sequences.values()) == expect["documents"]
    for group in expect.keys() & {"rows", "tokens"}:
        assert {key: document[group][key] for key in expect[group]} == expect[group]
