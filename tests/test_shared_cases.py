"""Cases whose ids come from the real libraries and trainers. Their expected rules are model-labelled."""

import pytest

import inspector
from tests.support import shared_cases

CASES = [*shared_cases("basics.jsonl"), *shared_cases("rules.jsonl")]
CASES += shared_cases("trainers.jsonl")
WITHOUT_A_FIX = {
    "eos-after-prompt": "add_eos_token=False would do, but no generic recipe proposes that override",
    "loader-drops-digit-rule": "the two loaders differ, and no setting of the lane makes them agree",
    "sentencepiece-leading-space": "the two loaders differ, and no setting of the lane makes them agree",
    "row-output-is-object": "only the author knows which text the object stands for",
    "row-empty-answer": "only the author can supply an answer",
}


def first_lane(case):
    # The cases were measured with this release.
    lanes = [{**it, "recipe": "unsloth@2026.10.9"} if it.get("recipe") == "unsloth" else it for it in case["lanes"]]
    lane = inspector.inspect(case["example"], *lanes).to_dict()["lanes"][0]
    assert lane["error"] is None
    return lane


def expecting(*keys):
    return [p for p in CASES if p.id == "no-data" or p.values[0]["expect"].keys() & set(keys)]


@pytest.mark.parametrize("case", expecting("sequences", "fate"))
def test_the_ids_labels_and_fate_are_as_measured(shared, hub, case):
    lane, expect = first_lane(case), case["expect"]
    sequences = {sequence["name"]: sequence for sequence in lane["sequences"]}
    for name, expected in expect.get("sequences", {}).items():
        assert {key: sequences[name][key] for key in expected} == expected
    # A case that gives sequences and no fate has a row that gets through.
    assert lane["fate"] in ([expect["fate"]] if "fate" in expect else ["kept", "truncated"])


@pytest.mark.parametrize("case", expecting("rules"))
def test_the_expected_rules_fire_and_no_other(shared, hub, case):
    findings, expect = first_lane(case)["findings"], case["expect"]
    assert set(expect["rules"]) <= {finding["rule"] for finding in findings}
    tolerated = {*expect["rules"], *expect.get("allow", [])}
    assert [f for f in findings if f["severity"] != "note" and f["rule"] not in tolerated] == []
    for text in expect.get("mentions", []):
        assert any(text in finding["message"] for finding in findings)


def faulty():
    for param in CASES:
        if param.id == "no-data" or param.values[0]["expect"].get("rules"):
            reason = WITHOUT_A_FIX.get(param.id)
            marks = [pytest.mark.xfail(reason=reason, raises=pytest.fail.Exception, strict=True)] if reason else []
            yield pytest.param(*param.values, id=param.id, marks=marks)


@pytest.mark.parametrize("case", [*faulty()])
def test_each_expected_finding_gets_a_fix_that_works_and_hides_nothing(shared, hub, case):
    before = first_lane(case)
    expected = [f for f in before["findings"] if f["rule"] in case["expect"]["rules"]]
    assert expected
    for finding in expected:
        assert finding["fix"] or finding["advice"] or finding["severity"] == "note"
        if not finding["fix"]:
            pytest.fail(f"{finding['rule']} has no fix")
        fix, after = finding["fix"]["case"], first_lane(finding["fix"]["case"])
        faults = {f["rule"] for f in after["findings"] if f["severity"] != "note"}
        assert finding["rule"] not in {f["rule"] for f in after["findings"]}
        assert faults <= {f["rule"] for f in before["findings"]}
        assert after["fate"] != "dropped"
        assert fix["lanes"][0].get("recipe") != "plain"
        assert fix["lanes"][0].get("model", {}).keys() >= case["lanes"][0].get("model", {}).keys()
