"""Two runs or datasets of ids beside each other, and a training run beside one that asks. None of this needs torch."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import inspector
from inspector.cli import main
from tests.recorded_runs import END, GOLDEN, TOKENIZER, Script, asking, joined_script
from tests.support import saved_lines

SYSTEM = "<|im_start|>system\nYou name rivers.<|im_end|>\n"
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
HEADINGS = "### Question:\n{}\n\n### Answer:\n"
QUESTIONS = [f"{word} river is number {number}?" for number, word in enumerate(["Which", "What", "Whose"] * 4)]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trained(path, frame=CHAT, *, questions=QUESTIONS, space="", limit=None, masks=True, end=(END,), **saving):
    script = Script()
    for question in questions:
        prompt, answer = frame.format(question), f"{space}many {question.split()[-1][:-1]} legs, and more of them."
        ids = script.encode(prompt + answer)
        script.add([*ids, *end][:limit], len(script.encode(prompt)) * masks)
    return script.saved(path, **saving)


def kinds(a, b, **settings):
    document = inspector.diff(a, b, **settings).to_dict()
    return document["rows"]["same"], {it["kind"]: it["rows"] for it in document["differences"]}


def test_order_and_batch_size_are_no_difference(tmp_path, capsys):
    script = joined_script(60)
    script.saved(tmp_path / "a.json")
    script.saved(tmp_path / "b.json", order=random.Random(0).sample(range(60), 60), size=7)
    assert main(["diff", "a.json", "b.json"]) == 0
    assert "same ids and labels in all 60 rows" in capsys.readouterr().out
    inspector.diff("a.json", "b.json").assert_clean()


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({}, {"masks": False}, (0, {"mask": 12})),
        ({}, {"limit": 40}, (0, {"cut": 12})),
        ({}, {"frame": CHAT.replace("<|im_end|>\n", "<|im_end|>")}, (0, {"ids": 12})),
        ({"frame": SYSTEM + CHAT}, {}, (0, {"field": 12})),
        ({"frame": "Context: a map.\n" + HEADINGS}, {"frame": HEADINGS}, (0, {"field": 12})),
        ({}, {"questions": QUESTIONS[:9]}, (9, {"only_a": 3})),
        ({}, {"questions": QUESTIONS + QUESTIONS[:2]}, (12, {"only_b": 2})),
    ],
)
def test_each_kind_of_difference_is_counted_and_shown(tmp_path, capsys, before, after, expected):
    a, b = trained(tmp_path / "a.json", **before), trained(tmp_path / "b.json", **after)
    assert kinds(a, b) == expected
    assert main(["diff", "a.json", "b.json", "--json"]) == 1
    assert all(it["example"] for it in json.loads(capsys.readouterr().out)["differences"])
    with pytest.raises(AssertionError, match="rows differ"):
        inspector.diff(a, b).assert_clean()


def test_a_few_changed_rows_among_more_than_are_saved_have_their_example(tmp_path):
    joined_script(600, spaced_every=50).saved(tmp_path / "a.json")
    joined_script(600, spaced_every=601).saved(tmp_path / "b.json")
    (difference,) = inspector.diff("a.json", "b.json").to_dict()["differences"]
    a, b = difference["example"].values()
    assert (difference["kind"], difference["rows"], a["row"] % 50, b["row"]) == ("mask", 12, 49, a["row"])
    assert [(x["text"], x["state"], y["state"]) for x, y in zip(a["tokens"], b["tokens"], strict=True) if x != y] == [
        (" many", "masked", "trained")
    ]


def test_rows_that_a_run_did_not_read_are_no_difference_and_no_proof(tmp_path, capsys):
    trained(tmp_path / "a.json")
    trained(tmp_path / "b.json", questions=QUESTIONS[:8], outcome="limit")
    assert main(["diff", "a.json", "b.json", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["verdict"] == "unsure"


def test_runs_of_version_1_are_compared_on_their_steps_and_keep_the_tokenizers_comparison(tmp_path):
    (path := tmp_path / "old.json").write_text(json.dumps(GOLDEN))
    result = inspector.diff(path, path)
    assert (result.changes_ids, result.to_dict()["probes"], result.to_dict()["verdict"]) == (False, [], "unsure")


def tokenized(question, masked=True):
    prompt = TOKENIZER.encode(CHAT.format(question)).ids
    ids = [*prompt, *TOKENIZER.encode(f"many, for {question}").ids, END]
    return {"input_ids": ids, "labels": [-100] * len(prompt) * masked + ids[len(prompt) * masked :]}


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from("=-+m"), min_size=2, max_size=12), st.randoms(), st.booleans())
def test_two_datasets_give_the_counts_of_the_edits_between_them(tmp_path_factory, edits, chance, has_tokenizer):
    edited = [*zip(QUESTIONS, ["=", *edits], strict=False)]
    a = [tokenized(question) for question, edit in edited if edit != "+"]
    b = [tokenized(question, masked=edit != "m") for question, edit in edited if edit != "-"]
    chance.shuffle(b)
    (run := tmp_path_factory.mktemp("tokenizer") / "run.json").write_text(json.dumps(GOLDEN))
    made = [edit for _, edit in edited]
    counts = {
        kind: made.count(edit) for kind, edit in (("mask", "m"), ("only_a", "-"), ("only_b", "+")) if edit in made
    }
    assert kinds(a, b, tokenizer=run if has_tokenizer else None) == (made.count("="), counts)


def test_a_dataset_that_padding_or_a_limit_changed_is_told_without_its_text(tmp_path, capsys):
    rows = [*map(tokenized, QUESTIONS)]
    padding = {"input_ids": [0] * 5, "labels": [-100] * 5, "attention_mask": [0] * 5}
    padded = [
        {key: [*row.get(key, [1] * len(row["input_ids"])), *more] for key, more in padding.items()} for row in rows
    ]
    for name, own in (("a", rows), ("b", padded), ("c", [{key: it[:40] for key, it in row.items()} for row in rows])):
        saved_lines(tmp_path / f"{name}.jsonl", own)
    (tmp_path / "run.json").write_text(json.dumps(GOLDEN))
    assert main(["diff", "a.jsonl", "b.jsonl"]) == 0
    assert main(["diff", "a.jsonl", "c.jsonl", "-t", "run.json", "-o", "diff.html"]) == 1
    assert "12 rows: cut at another place" in capsys.readouterr().out
    assert 'data-kind="cut"' in (tmp_path / "diff.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("text", "said"), [(None, "no file"), ("", "no rows"), ('{"text": "a"}', "Row 1 of b.jsonl")])
def test_a_dataset_beside_something_with_no_ids_names_the_cause(tmp_path, capsys, text, said):
    saved_lines(tmp_path / "a.jsonl", [tokenized("Hi")])
    if text is not None:
        (tmp_path / "b.jsonl").write_text(text)
    assert main(["diff", "a.jsonl", "b.jsonl"]) == 2
    assert said in capsys.readouterr().err


@pytest.mark.parametrize("masks", [True, False])
@pytest.mark.parametrize(
    ("training", "prompt", "expected"),
    [
        ({}, CHAT, []),
        ({"frame": SYSTEM + CHAT}, SYSTEM + CHAT, []),
        ({"questions": QUESTIONS[:1]}, CHAT, []),
        ({"frame": HEADINGS}, HEADINGS, []),
        ({"frame": "Q: {}\nA:", "space": " "}, "Q: {}\nA:", []),
        ({}, "{}", ["template-mismatch"]),
        ({"questions": QUESTIONS[:1]}, SYSTEM + CHAT, ["template-mismatch"]),
        ({"frame": SYSTEM + CHAT}, CHAT, ["template-mismatch"]),
        ({"frame": SYSTEM + CHAT}, SYSTEM.replace("rivers", "lakes") + CHAT, ["template-mismatch"]),
        ({}, CHAT.removesuffix("<|im_start|>assistant\n"), ["generation-prompt-mismatch"]),
        ({}, CHAT + "<think>", ["generation-prompt-mismatch"]),
        ({"frame": HEADINGS}, CHAT, ["template-mismatch"]),
        ({"frame": HEADINGS}, HEADINGS.rstrip(), ["template-mismatch"]),
        ({"frame": HEADINGS}, HEADINGS.replace("\n\n", "\n"), ["template-mismatch"]),
        ({"frame": HEADINGS}, HEADINGS.replace("Question", "Instruction"), ["template-mismatch"]),
        ({"frame": "Q: {0}\nHint: {0}\nA:", "space": " "}, "Q: {}\nA:", ["template-mismatch"]),
        ({"frame": "Q: {}\nA:", "space": " "}, "Q: {}\nA: ", ["boundary-merge"]),
        ({"frame": HEADINGS, "end": (3,)}, HEADINGS, ["stop-token-mismatch"]),
        ({"frame": HEADINGS, "end": ()}, HEADINGS, ["stop-token-mismatch"]),
    ],
)
def test_a_prompt_is_held_to_the_frame_of_training_though_they_share_no_row(
    tmp_path, masks, training, prompt, expected
):
    a = trained(tmp_path / "train.json", masks=masks, **training)
    b = asking(tmp_path / "answer.json", [prompt.format("Say yes.")])
    for result in (inspector.diff(a, b), inspector.diff(b, a)):
        assert [finding.rule for finding in result.findings] == expected, str(result)
        assert result.differs == bool(expected) and result.to_dict()["verdict"] != "unsure"


def test_a_prompt_in_the_rarer_of_two_trained_frames_is_no_fault(tmp_path):
    script = Script()
    for number, question in enumerate(QUESTIONS * 2):
        prompt = (SYSTEM * (number < 2) + CHAT).format(f"{number} {question}")
        script.add([*script.encode(f"{prompt}many legs."), END], len(script.encode(prompt)))
    asked = asking(tmp_path / "answer.json", [(SYSTEM + CHAT).format("Hi"), CHAT.format("Hi")])
    assert inspector.diff(script.saved(tmp_path / "train.json"), asked).findings == []


def test_raw_text_shows_no_frame_so_the_verdict_is_unsure(tmp_path, capsys):
    trained(tmp_path / "train.json", "{} ", masks=False)
    asking(tmp_path / "answer.json", ["Say yes."])
    assert main(["diff", "train.json", "answer.json"]) == 0
    assert capsys.readouterr().out.startswith("unsure")


def test_a_tokenizer_that_lacks_a_token_of_training_is_named(tmp_path):
    path = asking(tmp_path / "answer.json", [CHAT.format("Say yes.")])
    run = json.loads(path.read_text())
    files = run["tokenizer"]["files"]
    run["tokenizer"]["files"] = {name: text.replace("<|im_start|>", "<|begin|>") for name, text in files.items()}
    path.write_text(json.dumps(run))
    assert [it.rule for it in inspector.diff(trained(tmp_path / "train.json"), path).findings] == ["tokenizer-mismatch"]
