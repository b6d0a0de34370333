"""Each story shows what its title promises, and names every download that it needs."""

import json

import pytest

import inspector
from inspector.core.access import LOCAL
from inspector.core.errors import LoadError
from inspector.dataset.sources import SAMPLES
from inspector.rules import samples
from inspector.web import gallery, inspect_tab

STORIES = {entry.title: entry for entry in gallery.STORIES}


def lanes_of(title):
    case = STORIES[title].case
    return inspector.inspect(case["example"], *case["lanes"]).to_dict()["lanes"]


@pytest.mark.parametrize(
    ("title", "rule"),
    [
        ("The space that merges at the seam", "boundary-merge"),
        ("Word pieces that are split again", "pretokenized-resplit"),
        ("Template markers that are not tokens", "marker-split"),
        ("A fine-tune that never stops", "pad-masks-eos"),
    ],
)
def test_a_story_leads_with_its_fault(hub, title, rule):
    first = lanes_of(title)[0]["findings"][0]
    assert (first["rule"], first["severity"] != "note") == (rule, True)


def test_the_healthy_chat_has_no_finding():
    assert lanes_of("A healthy chat")[0]["findings"] == []


def test_the_dataset_empties():
    story = STORIES["The dataset that empties"]
    rows = inspector.audit(SAMPLES / story.dataset, *story.case["lanes"]).to_dict()["rows"]
    assert rows["dropped"] == rows["read"] > 0


def test_lpe_and_bpe_cut_the_same_text_differently(hub):
    bpe, lpe = (lane["sequences"][0] for lane in lanes_of("LPE against BPE, on one vocabulary"))
    assert bpe["text"] == lpe["text"]
    assert bpe["input_ids"] != lpe["input_ids"]


def test_offline_an_entry_fails_only_for_a_download_that_it_names(monkeypatch):
    asked = []

    def refuse(repo, *arguments):
        asked.append(repo)
        raise LoadError("offline")

    monkeypatch.setattr("inspector.engines.hub.download", refuse)
    for entry in (entry for entries in gallery.groups().values() for entry in entries):
        asked.clear()
        lanes = inspector.inspect(entry.case["example"], *entry.case["lanes"]).to_dict()["lanes"]
        assert set(asked) == set(entry.downloads), entry.title
        assert any(lane["error"] for lane in lanes) == bool(entry.downloads), entry.title


def test_a_rule_of_whole_datasets_fires_on_its_sample():
    entries = [entry for entry in gallery.groups()["One for each rule"] if entry.dataset]
    assert len(entries) > 1
    for entry in entries:
        assert entry.title in {
            found.rule for found in inspector.audit(SAMPLES / entry.dataset, *entry.case["lanes"]).findings
        }


def test_the_page_asks_for_the_tokenizer_of_ids_that_are_not_the_built_in_ones():
    shown = inspect_tab.show(
        {
            "example": json.dumps({"input_ids": samples.OTHER_IDS}),
            "lanes": [{"tokenizer": "builtin"}],
            "is_setup": True,
        },
        LOCAL,
    )
    assert ("did not make these ids" in shown["verdict"], shown["has_findings"]) == (True, False)
