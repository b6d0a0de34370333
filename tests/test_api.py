"""The Python API as a test suite uses it."""

import json

import pytest

import inspector
from inspector.cli import main
from inspector.dataset.sources import SAMPLES
from inspector.rules.samples import CHAT, SPACE_AT_SEAM

CONFIG = "model_name_or_path: {}\nstage: sft\nfinetuning_type: lora\ntemplate: chatml\ncutoff_len: 64\n"
REVIEWS = str(SAMPLES / "reviews.csv")


def test_findings_span_the_lanes_and_fail_an_assertion_by_severity():
    report = inspector.inspect(SPACE_AT_SEAM, {"recipe": "separate"}, {"recipe": "offsets"})
    faults = [(found.lane, found.rule, found.severity) for found in report.findings if found.severity != "note"]
    assert faults == [(1, "boundary-merge", "warning")]
    with pytest.raises(AssertionError, match=r"warning boundary-merge \(lane B\): .*negative"):
        report.assert_clean()
    report.assert_clean(fail_on="error")
    report.assert_clean(ignore="boundary-merge")


@pytest.mark.parametrize("arguments", [{"ignore": ["boundry-merge"]}, {"fail_on": "errors"}])
def test_a_mistyped_argument_is_no_pass(arguments):
    with pytest.raises(inspector.InspectorError, match="Did you mean"):
        inspector.inspect(CHAT).assert_clean(**arguments)


def test_a_lane_that_did_not_load_is_never_clean():
    report = inspector.inspect(CHAT, "builtin", "/no/such/folder")
    assert [(found.lane, found.severity) for found in report.findings] == [(1, "error")]
    with pytest.raises(AssertionError, match="/no/such/folder"):
        report.assert_clean(fail_on="never")


def test_an_audit_and_a_check_are_asserted_alike():
    with pytest.raises(AssertionError, match=r"boundary-merge \(lane A, 6 rows\): In row 1 \(line 2\)"):
        inspector.audit(REVIEWS).assert_clean()
    with pytest.raises(AssertionError, match="added-token-renumbered"):
        inspector.check("sample:gaps").assert_clean()
    inspector.check("builtin").assert_clean()
    assert inspector.diff("builtin", "sample:gaps").changes_ids


@pytest.mark.parametrize(
    ("result", "arguments"),
    [
        (lambda: inspector.inspect("a [b]"), ["show", "--text", "a [b]"]),
        (lambda: inspector.audit(REVIEWS), ["audit", REVIEWS]),
        (lambda: inspector.check("builtin"), ["check", "builtin"]),
        (lambda: inspector.diff("builtin", "builtin"), ["diff", "builtin", "builtin"]),
    ],
    ids=["show", "audit", "check", "diff"],
)
def test_a_result_prints_and_converts_as_its_command_does(capsys, monkeypatch, result, arguments):
    monkeypatch.setenv("COLUMNS", "120")
    print(found := result())
    printed = capsys.readouterr().out
    main(arguments)
    assert printed == capsys.readouterr().out
    main([*arguments, "--json"])
    assert json.loads(json.dumps(found.to_dict())) == json.loads(capsys.readouterr().out)


def test_a_lane_from_a_config_is_the_commands_and_arguments_win(tmp_path, capsys):
    (path := tmp_path / "sft.yaml").write_text(CONFIG.format("/no/such/model"))
    (tmp_path / "row.json").write_text(json.dumps(CHAT))
    main(["show", str(tmp_path / "row.json"), "--config", str(path), "-t", "builtin", "--max-length", "9", "--json"])
    lane = inspector.lane("builtin", config=path, max_length=9)
    assert inspector.inspect(CHAT, lane).to_dict() == json.loads(capsys.readouterr().out)
    assert inspector.lane("builtin", config=path.read_text(), options={"mask_history": True})["options"] == {
        **lane["options"],
        "mask_history": True,
    }
    with pytest.raises(inspector.InspectorError, match="not on this machine"):
        inspector.lane(config=path)
    with pytest.raises(inspector.InspectorError, match="Did you mean max_length"):
        inspector.lane(max_len=9)
