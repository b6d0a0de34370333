"""Every answer can be shared, and what is shared stands by itself."""

import json
import random
import re

import pytest
from markdown_it import MarkdownIt

import inspector
from inspector.cli import main
from inspector.core.access import LOCAL
from inspector.core.case import parse_case
from inspector.rules.samples import CHAT, IDS, LABELS, chat
from inspector.sharing.portable import case_text, shareable
from inspector.tokenizer.vocabulary import search
from inspector.views.alignment import align
from inspector.views.picture import picture_html
from inspector.views.report_html import View, report_html
from tests.recorded_runs import joined_script
from tests.support import saved_lines
from tests.test_runs import GOLDEN
from tests.tokenizer_files import tiny_json


def reopened(report, *changes):
    case = parse_case(json.loads(case_text(shareable(report, LOCAL))))
    return inspector.inspect(case.example, *(lane.edited(dict(changes)) for lane in case.lanes))


@pytest.mark.parametrize("suffix", [".md", ".html"])
@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["audit", "rows.jsonl"], "text-damaged"),
        (["check", "sample:gaps"], "added-token-renumbered"),
        (["diff", "builtin", "sample:gaps"], "sample:gaps"),
        (["show", "--prompt", "Is: ", "--completion", "no", "--recipe", "joint"], "boundary-merge"),
        (["show", str(GOLDEN)], "loss-ignores-labels"),
    ],
)
def test_each_command_writes_its_answer(tmp_path, monkeypatch, capsys, command, said, suffix):
    monkeypatch.chdir(tmp_path)
    saved_lines(tmp_path / "rows.jsonl", [chat("Where?", "At the cafÃ©.")] * 2)
    main([*command, "-o", f"answer{suffix}"])
    badge = capsys.readouterr().out.partition("  ")[0]
    written = (tmp_path / f"answer{suffix}").read_text()
    assert (said in written, badge in written) == (True, True)


def test_an_audits_markdown_holds_no_other_column_and_no_markup_of_the_data(tmp_path):
    rows = [{"prompt": "```\n<img src=x>", "chosen": "a", "rejected": "b", "api_key": "sk-hunter2"}] * 2
    arguments = ["--recipe", "llama-factory@0.7.1", "--option", "stage=reward", "-o", str(tmp_path / "a.md")]
    assert main(["audit", saved_lines(tmp_path / "rows.jsonl", rows), *arguments]) == 1
    markdown = (tmp_path / "a.md").read_text()
    assert "hunter2" not in markdown
    assert [token.type for token in MarkdownIt().parse(markdown) if token.level == 0][2:] == ["fence"]


@pytest.mark.parametrize("part", ["steps", "row"])
def test_a_shared_run_draws_the_same_without_its_file(tmp_path, part):
    run = inspector.run(GOLDEN if part == "steps" else joined_script().saved(tmp_path / "run.json"))
    sent = run.gravest(LOCAL)
    received = reopened(sent)

    def drawing(report):
        return re.sub('<ul class="ti-sources">.*?</ul>', "", report_html(report.lanes, View()))

    assert drawing(received) == drawing(sent)
    assert "not judged again" in received.lanes[0].approximations[0]
    assert received.to_dict()["verdict"] == "error"


def test_a_damaged_or_outdated_drawing_asks_for_the_file():
    sent = inspector.run(GOLDEN).gravest(LOCAL)
    drawn = json.loads(shareable(sent, LOCAL).lanes[0].lane.drawn)
    sequence, found = drawn["sequences"][0], drawn["findings"][0]
    for changes in (
        {"row": "of another example"},
        {"sequences": [{**sequence, "ends": sequence["ends"][1:]}]},
        {"sequences": [{**sequence, "media": [[0, 10**9]]}]},
        {"findings": [{**found, "rule": "<b>"}]},
        {"findings": [{**found, "tokens": [0, 10**9]}]},
    ):
        assert "cannot travel" in reopened(sent, ("drawn", json.dumps(drawn | changes))).lanes[0].error


def test_a_shared_case_takes_a_copy_of_its_tokenizer_and_no_other_version(tmp_path):
    for name, end in (("sent", "hello"), ("copy", "hello"), ("later", "world")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "tokenizer.json").write_text(tiny_json())
        (tmp_path / name / "tokenizer_config.json").write_text(json.dumps({"eos_token": end}))
    sent = inspector.inspect({"text": "hello world"}, tmp_path / "sent")
    copy, later = (reopened(sent, ("tokenizer", str(tmp_path / name))).lanes[0] for name in ("copy", "later"))
    assert copy.sequences[0].ids == sent.lanes[0].sequences[0].ids
    assert "not the tokenizer that the case was made with" in later.error


def test_a_long_picture_leads_with_its_finding_and_names_the_documents_that_it_leaves_out():
    documents = [LABELS] * 60 + [[*LABELS[:-1], -100]] + [LABELS] * 9
    labels = [label for document in documents for label in document]
    packed = {"input_ids": IDS * 70, "labels": labels, "position_ids": [*range(len(IDS))] * 70}
    html = picture_html(inspector.inspect(packed, "builtin").lanes)
    first_screen = html.partition('data-rule="eos-masked"')[0].partition("<main")[2]
    assert "ti-has-error" in first_screen
    assert first_screen.count("data-id") < 50
    assert re.search("not shown, with the start of documents 1, 2", first_screen)


def test_lanes_of_ids_are_aligned_on_the_text_that_they_have_in_common():
    chance = random.Random(0)
    common = " " + " ".join(chance.choices(["the", "old", "pier", "is", "north", "of", "a", "market"], k=30))
    sequences = []
    for before, after in (("One", " end"), ("Quite another start,", ", and so on")):
        ids = inspector.inspect({"text": before + common + after}).lanes[0].sequences[0].ids
        sequences += inspector.inspect([*ids], "builtin").lanes[0].sequences
    cells = [
        [it.ids[own.start : own.stop] for it, own in zip(sequences, column, strict=True)] for column in align(sequences)
    ]
    assert sum(len(first) for first, second in cells if first == second) >= 30


def test_a_number_finds_its_id_first_and_then_the_tokens_that_spell_it():
    engine = inspector.inspect(CHAT).lanes[0].engine
    assert search(engine, "4365").ids == [4365]
    first, *others = search(engine, "7").ids
    assert (first, "7" in map(engine.text, others)) == (7, True)
