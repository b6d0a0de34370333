"""A run as a file, in a notebook and on the page's server."""

import json
from html.parser import HTMLParser

import pytest

import inspector
from inspector.cli import main
from inspector.core.provenance import CodeLine, DataStep
from tests.recorded_runs import joined_script

MARKUP = "<img src=x onerror=alert(1)>"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data * (self.lasttag not in ("script", "style"))


@pytest.fixture
def path(tmp_path):
    """Every tenth row has the fault, and the measured step has the first four."""
    script = joined_script()
    script.records.append(DataStep("filter", "train", 50, 40, False, CodeLine("train.py", 3, "rows.filter(keep)")))
    return script.saved(tmp_path / "run.json")


def test_a_file_and_a_notebook_show_a_fault_that_the_measured_step_lacks(path):
    file = path.with_suffix(".html")
    assert main(["show", str(path), "-o", str(file)]) == 1
    assert 'aria-label="Row lengths"' in file.read_text()
    assert str(path.parent) not in file.read_text()
    for html in (file.read_text(), inspector.run(path)._repr_html_()):
        text = Parsed(html).text
        assert text.removeprefix("A training run").startswith("1 error In 4 of 40 rows")
        for part in ("train.py:5 encodes the text", "line_6()", "filter 50 → 40 rows train.py:3", "judged 40 of 40"):
            assert part in text
        assert ">clean<" not in html


def test_every_text_of_a_saved_run_stays_text(path):
    saved = inspector.run(path).audit.model_dump(mode="json")
    pointer = [MARKUP, 1, MARKUP, MARKUP]
    said = dict.fromkeys(("kind", "cause", "message", "advice", "suggested_code"), MARKUP)
    saved["findings"][0] |= {**said, "excerpt": f"⟦{MARKUP}⟧✂{MARKUP}✂", "where": [pointer]}
    saved |= dict.fromkeys(("limit_name", "partial", "held_back", "sample"), MARKUP)
    saved |= {"notes": [f"`{MARKUP}`"], "approximations": [MARKUP * 2], "not_checked": {MARKUP: MARKUP}}
    saved["steps"] = [[MARKUP, MARKUP, 1, 1, False, pointer[:3]]]
    run = {**json.loads(path.read_text()), "trainer": MARKUP, "libraries": {MARKUP: MARKUP}, "where": pointer[:3]}
    run["model"]["name"] = MARKUP
    for findings in (saved["findings"], []):
        path.write_text(json.dumps({**run, "audit": {**saved, "findings": findings}}))
        parsed = Parsed(inspector.run(path)._repr_html_())
        assert "img" not in parsed.tags
        assert parsed.text.count(MARKUP) > 10
