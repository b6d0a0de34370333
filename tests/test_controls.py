"""The page names its own controls, and the command its flags. Neither rewords what a user wrote."""

import json

import pytest

import inspector
from inspector.core.access import AccessPolicy, Limits
from inspector.core.controls import on_page
from inspector.dataset.workers import HEAD_ROWS
from inspector.web.hosting import Hosting
from inspector.web.inspect_tab import show
from inspector.web.panel import answer_of
from tests.support import chat


def on_the_page(folder, row, lane):
    hosting = Hosting(AccessPolicy(), False, Limits(), folder)
    return answer_of(show, {"example": json.dumps(row), "lanes": [lane]}, hosting)["html"]


def test_each_front_end_says_where_it_takes_a_tokenizer(tmp_path):
    lane = {"tokenizer": "local:model"}
    assert "name it under Tokenizer" in on_the_page(tmp_path, {"text": "a"}, lane)
    assert inspector.inspect("a", lane).findings[0].message.endswith("name it with -t.")


def test_the_page_keeps_a_users_words_that_read_like_a_flag(tmp_path):
    template = "{{ raise_exception('run it with --template') }}"
    assert "run it with --template" in on_the_page(tmp_path, chat("Hi", "Yo"), {"template": template})


@pytest.mark.parametrize(("is_page", "way"), [(False, "--repair FILE.jsonl"), (True, "Write JSON Lines")])
def test_an_audits_workers_word_their_advice_for_whoever_asked(tmp_path, is_page, way):
    path = tmp_path / "rows.csv"
    path.write_text("prompt,completion\n" + "A knot?, Bowline.\n" * HEAD_ROWS + "None?,NA\n")
    with on_page(is_page):
        findings = inspector.audit(path, {"recipe": "trl"}, jobs=1).to_dict()["findings"]
    assert way in json.dumps([finding for finding in findings if finding["rule"] == "loader-misreads"])
