"""Another tokenizer's ids, given without it."""

import json

import pytest

import inspector
from inspector.cli import main
from inspector.core.access import LOCAL
from inspector.web import gallery, inspect_tab

# Qwen2's, for two sentences on staying healthy.
IDS = [35127, 2326, 10414, 369, 19429, 9314, 13, 44514, 264, 23831, 9968, 11, 6084, 1632, 323, 4227, 311, 975, 979]
ROW = {"input_ids": IDS, "labels": [-100] * len(IDS)}
NOT_JUDGED = "The built-in tokenizer did not make these ids."


def on_page(example, lanes):
    return inspect_tab.show({"example": json.dumps(example), "lanes": lanes}, LOCAL)


def test_the_page_the_command_and_python_all_ask_for_the_tokenizer(tmp_path, capsys):
    shown = on_page(ROW, [{"tokenizer": "builtin"}])
    assert (NOT_JUDGED in shown["verdict"], shown["has_findings"]) == (True, False)
    (path := tmp_path / "row.json").write_text(json.dumps(ROW))
    assert main(["show", str(path), "--max-length", "64"]) == 2
    assert capsys.readouterr().out.startswith(f"not judged  {NOT_JUDGED}")
    assert main(["show", str(path), "-o", str(tmp_path / "report.html")]) == 2
    assert [*tmp_path.iterdir()] == [path]
    with pytest.raises(AssertionError, match=f"1 finding:\n.*{NOT_JUDGED}"):
        inspector.inspect(ROW).assert_clean()


def test_ids_are_judged_by_a_tokenizer_that_is_named_or_made_them(tmp_path):
    (path := tmp_path / "row.json").write_text(json.dumps(ROW))
    assert main(["show", str(path), "-t", "builtin"]) == 1
    own = inspector.inspect("Name a knot, 早上好 🦜.").to_dict()["lanes"][0]["sequences"][0]["input_ids"]
    assert inspector.inspect(own).to_dict()["lanes"][0]["error"] is None


def test_each_sample_of_given_ids_shows_its_rule_on_the_page():
    samples = [entry for entry in gallery.groups()["One for each rule"] if "input_ids" in entry.case["example"]]
    assert len(samples) > 5
    for entry in samples:
        assert f'data-rule="{entry.title}"' in on_page(entry.case["example"], entry.case["lanes"])["html"]
