"""A run as a file, in a notebook and on the page's server."""

import gzip
import json
from base64 import b64encode
from dataclasses import replace
from html.parser import HTMLParser

import pytest

import inspector
from inspector.cli import main
from inspector.core.access import MB, PUBLIC, PUBLIC_LIMITS, Access
from inspector.core.errors import InspectorError
from inspector.core.provenance import CodeLine, DataStep
from inspector.web.runs import open_saved_run
from tests.recorded_runs import joined_script
from tests.test_sharing import GOLDEN_PNG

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


def test_a_picture_states_the_verdict_on_all_rows(path, monkeypatch):
    drawn = []
    monkeypatch.setattr("inspector.views.screenshot.screenshot", lambda html: drawn.append(html) or GOLDEN_PNG)
    main(["show", str(path), "-o", str(path.with_suffix(".png"))])
    assert all(part in Parsed(*drawn).text for part in ("The whole run: In 4 of 40 rows", "line_5()"))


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


def on_public_server(path, policy=PUBLIC, **limits):
    access = Access(policy, uploads=path.parent / "uploads", limits=replace(PUBLIC_LIMITS, **limits))
    return open_saved_run(path, access)["whole"]


def test_a_public_server_stops_at_its_limit_of_rows_or_time_and_says_how_far_it_got(path):
    assert on_public_server(path)["examples"].keys() == {"steps", "9", "19", "29", "39"}
    assert "Judged: 20 of 40 rows." in on_public_server(path, dataset_rows=20)["verdict"]
    assert "in 4 of 40 rows" in on_public_server(path, replace(PUBLIC, run_seconds=0))["verdict"]


def test_a_public_server_refuses_what_is_small_in_the_file_and_large_in_memory(path):
    run, audit = json.loads(path.read_text()), inspector.run(path).audit.model_dump(mode="json")
    for change in (
        {"records": b64encode(gzip.compress(b"Encoding [" + b"[]," * MB + b"[]]\n")).decode()},
        {"records": b64encode(gzip.compress(b"\n" * MB)).decode()},
        {"audit": {**audit, "notes": ["<" * MB]}},
    ):
        path.unlink()
        path.write_text(json.dumps(run | change))
        with pytest.raises(InspectorError, match=r"over (the|this server's) limit"):
            on_public_server(path, dataset_bytes=10 * MB)
