"""Every row of a run is judged, with the text and the line behind it. None of this needs torch."""

import json
import random
import signal
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import inspector
from inspector.cli import main
from inspector.core.access import LOCAL
from inspector.core.engine import Wrapping
from inspector.core.provenance import CodeLine, DataStep, StaleColumn
from inspector.probe.records import Encoding
from inspector.runs.texts import TextIndex
from tests.recorded_runs import END, HANDS_OVER, TOKENIZER, Script, joined_script


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "run.json"


def faults(report):
    return [(finding.rule, finding.rows) for finding in report.findings if finding.severity != "note"]


def chat(number, words):
    asked = f"<|im_start|>user\nName river {number}.<|im_end|>\n<|im_start|>assistant\n"
    return asked, f"{asked}The Danube{' is near' * words}.<|im_end|>\n"


def test_a_merge_in_rows_that_the_step_never_saw_is_counted_and_points_at_both_lines(path):
    report = inspector.run(joined_script().saved(path))
    document = report.to_dict()
    assert document["lanes"][0]["findings"] == [] and faults(report) == [("boundary-merge", 4)]
    (found,) = document["audit"]["findings"]
    assert [(it["file"], it["line"]) for it in found["where"]] == [("train.py", 5), ("train.py", 6)]
    assert sorted(it["row"] for it in found["examples"]) == [9, 19, 29, 39]
    assert "In 4 of 40 rows" in str(report) and "line_5()" in str(report) and "prompt.rstrip()" in str(report)
    assert [finding.rule for finding in report.gravest(LOCAL).findings] == ["boundary-merge"]
    with pytest.raises(AssertionError, match="boundary-merge"):
        report.assert_clean()


def test_a_clean_run_says_how_many_rows_it_judged_and_shows_one_as_text(path):
    said = str(inspector.run(joined_script(spaced_every=99).saved(path)))
    assert said.startswith("clean  No fault found in 40 of 40 rows.\n")
    assert "legs:⟦ many legs.<|im_end|>⟧" in said


def test_an_ignored_rule_is_counted_in_the_verdict(path):
    report = inspector.run(joined_script().saved(path), ignore="boundary-merge")
    assert faults(report) == [] and "4 findings were ignored" in str(report)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 12), min_size=2, max_size=12), st.integers(28, 50), st.booleans())
def test_the_figures_are_those_of_an_audit_whoever_cuts_the_rows(tmp_path_factory, lengths, limit, by_tokenizer):
    script, rows = Script(), []
    for number, words in enumerate([0, *lengths]):
        asked, whole = chat(number, words)
        ids = script.encode(whole, limit=limit if by_tokenizer else None)[:limit]
        masked, closer = len(TOKENIZER.encode(asked).ids), len(TOKENIZER.encode(whole).ids) - 1
        script.add(ids, labels=[token if masked <= at < closer else -100 for at, token in enumerate(ids)])
        turns = [("user", f"Name river {number}."), ("assistant", f"The Danube{' is near' * words}.")]
        rows.append({"messages": [{"role": role, "content": text} for role, text in turns]})
    path = script.saved(tmp_path_factory.mktemp("run") / "run.json")
    ours, theirs = inspector.run(path), inspector.audit(rows, {"tokenizer": str(path), "max_length": limit})
    assert faults(ours) == faults(theirs)
    assert [ours.to_dict()["audit"][key] for key in ("rows", "tokens")] == [
        theirs.to_dict()[key] for key in ("rows", "tokens")
    ]


def test_parts_that_are_cut_one_by_one_are_told_apart(path):
    script = Script()
    for number in range(12):
        asked = script.encode(f"Animal {number} has{' many' * 9 * (number == 5)} legs?\n")[:16]
        said = script.encode(f"Yes{', it has' * 9 * (number == 7)}, {number}.")[:12]
        script.add([*asked, *said, END], len(asked))
    assert sorted(faults(inspector.run(script.saved(path)))) == [("truncated-answer", 1), ("truncated-prompt", 1)]


@pytest.mark.parametrize(("parts", "expected"), [(2, [("truncated-answer", 12)]), (1, [("truncated-text", 12)])])
def test_a_prompt_and_answer_that_are_all_trained_and_all_cut_are_told_from_raw_text(path, parts, expected):
    script = Script()
    for number in range(12):
        texts = [f"Name river {number}.\n", "The Danube is near, and it is warm."]
        ids = [token for text in (texts if parts == 2 else ["".join(texts)]) for token in script.encode(text)]
        script.add([*ids, END][:14])
    assert faults(inspector.run(script.saved(path))) == expected


def test_rows_with_no_text_that_end_at_one_length_without_their_end_token_are_cut(path):
    script = Script()
    for number in range(12):
        script.add([*TOKENIZER.encode(f"Animal {number}: it has{' many' * 20} legs.").ids, END][:20], 8)
    report = inspector.run(script.saved(path))
    assert faults(report) == [("truncated-answer", 12)] and "encoded no text" in str(report)


def test_texts_that_packing_carries_over_into_the_next_row_are_not_cut(path):
    script = Script()
    stream = [token for at in range(40) for token in [*script.encode(f"Animal {at} has {at * 7} legs, is near."), END]]
    for start in range(0, len(stream) - 50, 50):
        script.add(stream[start : start + 50])
    report = inspector.run(script.saved(path))
    assert faults(report) == [] and report.to_dict()["audit"]["rows"]["truncated"] == 0


def test_each_packed_document_is_a_row_with_its_own_findings(path):
    script = Script()
    for number in range(0, 12, 3):
        ids, labels, starts = [], [], []
        for at in range(number, number + 3):
            asked, said = script.encode(f"Animal {at}?\n"), script.encode(f"{at} legs.")
            starts.append(len(ids))
            ids += [*asked, *said, END]
            labels += [-100] * len(asked) + [*said, -100 if at == 7 else END]
        script.add(ids, starts=starts[1:], labels=labels)
    report = inspector.run(script.saved(path, size=2))
    assert report.to_dict()["audit"]["rows"]["read"] == 12 and faults(report) == [("eos-masked", 1)]
    (sequence,) = report.gravest(LOCAL).to_dict()["lanes"][0]["sequences"]
    assert sequence["text"] == "Animal 7?\n7 legs.<|im_end|>"
    assert "The packed documents do not attend to each other." in str(report)


@pytest.mark.parametrize(("rows_with_marker", "expected"), [(20, [("marker-split", 20)]), (2, [])])
def test_a_marker_without_a_token_is_a_fault_only_if_nearly_every_row_has_it(path, rows_with_marker, expected):
    script = Script()
    for number in range(20):
        asked = script.encode(f"Animal {number}?{'<|reply|>' * (number < rows_with_marker)}\n")
        script.add([*asked, *script.encode("Legs."), END], len(asked))
    assert faults(inspector.run(script.saved(path))) == expected


def test_where_the_loss_follows_no_field_the_other_rows_masks_are_unknown(path):
    report = inspector.run(joined_script().saved(path, trained=lambda tables: tables["input_ids"]))
    assert "loss-ignores-labels" in dict(faults(report)) and "boundary-merge" not in dict(faults(report))
    assert "known only for the measured" in " ".join(report.to_dict()["audit"]["notes"])
    assert "train.py:99 takes the training step" in str(report)


def test_rows_that_a_sampler_repeats_count_once(path):
    audit = inspector.run(joined_script().saved(path, order=[*range(40), 0, 9])).to_dict()["audit"]
    assert (audit["rows"]["read"], audit["findings"][0]["rows"], audit["complete"]) == (40, 4, True)


@pytest.mark.parametrize(("rows", "is_complete"), [(7, False), (39, False), (40, True)])
def test_a_limit_on_rows_is_kept_and_said(path, rows, is_complete):
    report = inspector.run(joined_script(spaced_every=99).saved(path), rows=rows)
    audit = report.to_dict()["audit"]
    assert (audit["rows"]["read"], audit["complete"]) == (rows, is_complete) and f"in {rows} of 40 rows" in str(report)


@pytest.mark.parametrize(
    ("name", "cached", "is_fault"),
    [("input_ids", [40, 41], True), ("text", "Animal 3", True), ("note", "seen", False), ("pixels", [1], False)],
)
def test_a_stale_column_is_a_fault_if_it_reaches_the_model(path, name, cached, is_fault):
    script, line = joined_script(spaced_every=99), CodeLine("train.py", 8, "data.map(encode)")
    script.records += [
        DataStep("map", "train", 40, 40, True, line),
        StaleColumn(name, cached, cached[:-1], 1, 40, line),
    ]
    report = inspector.run(script.saved(path))
    assert faults(report) == [("cache-stale", None)] * is_fault
    assert "map 40 → 40 rows (from the cache)  train.py:8" in str(report)


def command_for(path, *rest):
    return [sys.executable, "-c", HANDS_OVER, str(path), *rest]


def test_two_runs_in_another_order_keep_the_same_200_rows_and_open_as_they_were_reported(path, capsys):
    script, kept = joined_script(260), []
    for seed in (1, 2):
        script.saved(path, order=random.Random(seed).sample(range(260), 260))
        assert main(["run", "--json", "--save", f"{seed}.json", "--", *command_for(path)]) == 1
        reported = json.loads(capsys.readouterr().out)
        assert main(["show", f"{seed}.json", "--json"]) == 1
        shown = json.loads(capsys.readouterr().out)
        assert {**shown["audit"], "lane": None} == {**reported["audit"], "lane": None}
        saved = json.loads((path.parent / f"{seed}.json").read_text())
        assert "records" not in saved and "200 rows of your data" in saved["holds"]
        kept.append({digest: row["number"] for digest, row in saved["audit"]["rows"].items()})
    assert kept[0] == kept[1] and len(kept[0]) == 200
    assert shown["versions"] | {"trainer": "Careless", "torch": "2.13.0+cpu"} == shown["versions"]


def test_workers_give_the_report_that_one_process_does(path, monkeypatch):
    joined_script(400).saved(path)
    alone = inspector.run(path).audit
    monkeypatch.setattr("inspector.runs.judging._OWN_CHUNKS", 1)
    assert inspector.run(path).audit == alone and alone.findings[0].rows == 40
    assert sorted(alone.rows[digest].number % 10 for digest in alone.findings[0].examples) == [9] * 5


def test_ctrl_c_gives_the_report_of_the_rows_so_far(path):
    joined_script(300).saved(path)
    code = "from inspector.cli import main, progress; progress._SECONDS_BETWEEN_LOG_LINES = -1; exit(main())"
    command = [sys.executable, "-c", code, "run", "--json", "--", *command_for(path, "with no end")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("Judged 128 of 300 rows")
        process.send_signal(signal.SIGINT)
        audit = json.loads(process.stdout.read())["audit"]
    assert (process.returncode, audit["complete"], audit["findings"][0]["rule"]) == (130, False, "boundary-merge")


@pytest.mark.parametrize("records", ["not base64", "AAAA", "H4sIAAAAAAAAA3PNS85PycxLV4g2jOUCAA=="])
def test_damaged_rows_are_refused(path, records):
    path.write_text(json.dumps({**json.loads(joined_script().saved(path).read_text()), "records": records}))
    with pytest.raises(inspector.InspectorError, match="damaged"):
        inspector.run(path)


IDS = st.lists(st.sampled_from([1, 2, 256, 65_536]), min_size=1, max_size=5)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(IDS, min_size=1, max_size=12, unique_by=tuple), IDS)
def test_the_index_finds_what_a_search_of_every_text_finds(encoded, row):
    def text(ids):
        return "".join(map(chr, ids))

    index = TextIndex(":memory:", Wrapping())
    index.add(Encoding([text(ids)], ids, False, False, None, True) for ids in encoded)
    within = sorted((ids for ids in encoded if row[: len(ids)] == ids), key=len, reverse=True)
    shared = max(length for ids in encoded for length in range(len(row) + 1) if ids[:length] == row[:length])
    found, most = index.longest_within(row)
    assert (found and found.texts, most) == ([*map(text, within[:1])] or None, shared)
    assert [it.texts[0] for it in index.openings(text(row))] == [text(ids) for ids in within if ids != row]
    longer = {text(ids) for ids in encoded if ids[: len(row)] == row != ids}
    assert {it.texts[0] for it in index.continuing(row, 99)} == longer
