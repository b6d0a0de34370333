"""Batches that are already built are counted as an audit counts a dataset's rows."""

import gc
import weakref
from dataclasses import replace
from itertools import count, islice

import pytest

import inspector
from inspector.api.auditing import Audit
from inspector.core.access import LOCAL
from inspector.core.case import parse_lane
from inspector.core.finding import Finding
from inspector.dataset.stream import StreamAudit
from inspector.inputs.rows import read_example
from inspector.pipeline.lanes import built
from inspector.rules import RULES
from inspector.rules.samples import CLEAN_SEAM, IDS, LABELS, SPACE_AT_SEAM
from inspector.templates.lane_tokenizer import LaneTokenizer
from inspector.views.audit_html import audit_html

PAIR = {"prompt": "Which way?", "chosen": " Left.", "rejected": " Up."}
NO_END = [*LABELS[:-1], -100]


def streamed(rows, lane=None, ignored=(), **asked):
    tokenizer = LaneTokenizer(parse_lane(lane or {}), LOCAL)
    stream = StreamAudit(tokenizer, ignored)
    results = [*stream.judge(built(tokenizer, read_example(row, LOCAL.limits)) for row in rows)]
    assert len(results) == len(rows)
    return Audit(stream.outcome(**asked))


def counted(audit):
    return [(found["rule"], found["rows"], [at["row"] for at in found["examples"]]) for found in audit["findings"]]


@pytest.mark.parametrize("ignored", [(), ("boundary-merge",)])
def test_a_stream_has_the_figures_of_an_audit_of_its_rows(ignored):
    long = {"prompt": "Name a knot.", "completion": " A bowline" * 9}
    rows, lane = [CLEAN_SEAM, SPACE_AT_SEAM, long, PAIR] * 40, {"recipe": "joint", "max_length": 20}
    ours, theirs = streamed(rows, lane, ignored).to_dict(), inspector.audit(rows, lane, ignore=ignored).to_dict()
    assert ours.keys() == theirs.keys()
    for key in ("rows", "tokens", "funnel", "not_checked", "ignored", "complete"):
        assert ours[key] == theirs[key]
    assert counted(ours) == counted(theirs) != []


def test_each_packed_document_is_a_row_with_its_own_findings_and_no_padding():
    packed = {
        "input_ids": [*IDS * 3, 3, 3],
        "labels": [*LABELS, *NO_END, *LABELS, -100, -100],
        "position_ids": [*range(len(IDS))] * 3 + [0, 0],
        "attention_mask": [1] * 3 * len(IDS) + [0, 0],
    }
    audit = streamed([packed] * 2, partial="Only 6 of 9 rows were read.")
    found = audit.to_dict()
    assert (found["rows"]["read"], found["tokens"]["total"], found["complete"]) == (6, 6 * len(IDS), False)
    assert counted(found) == [("eos-masked", 2, [1, 4])]
    assert [result.sequences[0].ids[:3] for result in audit.outcome.lanes[0].findings[0].results] == [(*IDS[:3],)] * 2
    assert "In 2 of 6 rows" in str(audit)
    assert "Row lengths" in audit_html(audit.outcome, "file")
    assert [*audit.to_pandas()["rules"]] == ["", "eos-masked", ""] * 2


def test_a_stream_holds_only_a_few_of_its_batches():
    tokenizer = LaneTokenizer(parse_lane({}), LOCAL)
    batch = built(tokenizer, read_example({"input_ids": IDS, "labels": NO_END}, LOCAL.limits))
    stream = StreamAudit(tokenizer)
    seen = [weakref.ref(result.batch) for result in islice(stream.judge(replace(batch) for _ in count()), 500)]
    gc.collect()
    assert len(stream.tally) == 500
    assert sum(batch() is not None for batch in seen) == 5


def test_a_rule_about_the_tally_judges_every_kind_of_stream_and_others_give_way(monkeypatch):
    def always(totals):
        return Finding("error", "all is wrong", f"Of {totals.rows} rows.")

    monkeypatch.setitem(RULES, "whole", replace(RULES["dataset-empty"], name="whole", check=always))
    monkeypatch.setitem(RULES, "boundary-merge", replace(RULES["boundary-merge"], gives_way_to=["whole"]))
    rows, lane = [SPACE_AT_SEAM] * 2, {"recipe": "joint"}
    audits = {"Of 2 rows.": [inspector.audit(rows, lane), streamed(rows, lane)], "Of 0 rows.": [streamed([])]}
    for message, results in {**audits, "Of 1 rows.": [inspector.inspect(rows[0], lane)]}.items():
        for result in results:
            assert [(finding.rule, finding.message) for finding in result.findings] == [("whole", message)]
            assert "All is wrong." in str(result)
            assert message in result._repr_html_()
