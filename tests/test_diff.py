import json

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.core.case import parse_lane
from inspector.tokenizer.diff import diff
from inspector.views.tokenizer_wording import diff_verdict
from tests.command_cases import run_case
from tests.support import GPT2, SMOL, real, shared_cases
from tests.tokenizer_files import GGUFS, tiny_json, write_gguf


def compared(before, after):
    return diff(parse_lane(before), parse_lane(after)).to_dict()


def test_chatglm3_gained_four_tokens_and_lost_the_space_before_the_newline(shared):
    report = compared("data/tokenizers/chatglm3/before", "data/tokenizers/chatglm3/after")
    new = {change["text"]: change["after"]["id"] for change in report["added_tokens"] if change["change"] == "new"}
    assert new == {"[gMASK]": 64790, "sop": 64792, "<|user|>": 64795, "<|assistant|>": 64796}
    stretches = report["templates"][0]["stretches"]
    assert [(s["kind"], s["text"]) for s in stretches if s["kind"] != "same"] == [("removed", " ")] * 2
    assert stretches[2]["text"].startswith("\n")
    assert report["vocabulary"] == []
    assert "chat: one turn" in [probe["name"] for probe in report["probes"]]


def test_a_tokenizer_equals_itself():
    report = compared("builtin", "builtin")
    assert not any(map(report.get, ("changes_ids", "vocabulary", "added_tokens", "settings", "templates", "probes")))


def test_two_loaders_differ_in_the_pre_tokenizer_and_on_the_digit_probe(hub):
    report = compared(SMOL, {"tokenizer": SMOL, "loader": "files"})
    (stage,) = [change for change in report["settings"] if change["name"] == "pre_tokenizer"]
    assert "Digits" in stage["after"] and "Digits" not in stage["before"]
    changed = ["a blank line before a digit", "long numbers", "compatibility letters"]
    assert [probe["name"] for probe in report["probes"]] == changed


def test_one_vocabulary_in_two_formats_has_no_changed_piece(tmp_path):
    (tmp_path / "a.json").write_text(tiny_json())
    report = compared(tmp_path / "a.json", write_gguf(tmp_path / "b.gguf"))
    assert (report["vocabulary"], report["probes"], report["changes_ids"]) == ([], [], False)


def test_new_removed_and_renumbered_pieces_are_told_apart(tmp_path):
    (tmp_path / "a.txt").write_text('"<unk>"\n"a"\n"b"\n"<0x63>"\n')
    (tmp_path / "b.txt").write_text('"<unk>"\n"b"\n"d"\n"c"\n')
    changes = {
        change["text"]: change["change"] for change in compared(tmp_path / "a.txt", tmp_path / "b.txt")["vocabulary"]
    }
    assert changes == {"a": "removed", "b": "renumbered", "d": "new", "<0x63>": "removed", "c": "new"}


def test_one_lost_merge_changes_the_ids(tmp_path):
    document = json.loads(tiny_json())
    (tmp_path / "a.json").write_text(json.dumps(document))
    document["model"]["merges"].pop()
    (tmp_path / "b.json").write_text(json.dumps(document))
    report = compared(tmp_path / "a.json", tmp_path / "b.json")
    assert "merges" in [change["name"] for change in report["settings"]]
    assert report["changes_ids"] and report["probes"][-1]["before"]["text"] == " world"


def test_automatic_tokens_alone_change_the_ids():
    report = compared("builtin", {"overrides": {"add_eos_token": True}})
    assert (report["changes_ids"], [change["name"] for change in report["settings"]]) == (True, ["Automatic tokens"])


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.text("ab \n"), st.text("ab \n"))
def test_the_stretches_of_a_template_spell_both_versions(middle, other):
    before, after = f"x y z {middle}.", f"x y z {other}!"
    stretches = compared({"template": before}, {"template": after})["templates"][0]["stretches"]
    assert "".join(s["text"] for s in stretches if s["kind"] != "inserted") == before
    assert "".join(s["text"] for s in stretches if s["kind"] != "removed") == after


def test_a_difference_that_auto_tokenizer_causes_is_told_from_one_in_the_files(shared):
    def compared(loader):
        lanes = ({"tokenizer": "data/tokenizers/llama2", "loader": loader}, f"{GGUFS}/ggml-vocab-llama-spm.gguf")
        return diff(*map(parse_lane, lanes))

    loaded, written = compared("auto"), compared("files")
    assert loaded.probes.alike_as_written == len(loaded.probes.changed) - len(written.probes.changed) > 0
    assert written.probes.alike_as_written == 0


@pytest.mark.parametrize(
    "case", [case for case in shared_cases("serving.jsonl") if case.id in ("gguf-faithful", "no-data")]
)
def test_a_faithful_export_passes(shared, hub, case, tmp_path, monkeypatch, capsys):
    run_case(case, tmp_path, monkeypatch, capsys)


def test_a_template_that_is_gained_is_no_difference_and_one_that_is_lost_is(shared):
    lanes = ({"tokenizer": "data/tokenizers/llama2", "loader": "files"}, f"{GGUFS}/ggml-vocab-llama-spm.gguf")
    assert diff(*map(parse_lane, lanes)).changes_ids
    found = diff(*map(parse_lane, reversed(lanes)))
    assert not found.changes_ids and "chat: one turn" in found.probes.not_compared
    assert "only one side can render" in diff_verdict(found).sentence


def exported(tmp_path, *, added=(), edit=lambda document: None, **settings):
    """The first 3,000 pieces of GPT-2, against a GGUF of them."""
    document = json.loads(real(GPT2).backend_tokenizer.to_str())
    model = document["model"]
    model["vocab"] = {piece: token for piece, token in model["vocab"].items() if token < 3000}
    model["merges"], document["added_tokens"] = model["merges"][: 3000 - 256], []
    source = tokenizers.Tokenizer.from_str(json.dumps(document))
    source.add_special_tokens([tokenizers.AddedToken("<|end|>", normalized=True), *added])
    source.save(str(tmp_path / "source.json"))
    edit(document := json.loads(source.to_str()))
    export = write_gguf(tmp_path / "export.gguf", json.dumps(document), **settings)
    return diff(parse_lane(tmp_path / "source.json"), parse_lane(export))


def pad(document):
    document["added_tokens"].append({"content": "[PAD3001]", "id": 3001})


def test_a_flag_with_no_effect_and_the_converters_filler_change_no_ids(hub, tmp_path):
    found = exported(tmp_path, edit=pad)
    assert [change.kind for change in found.added_tokens] == ["flags"]
    assert diff_verdict(found).badge == "same ids"


def make_ordinary(document):
    token = document["added_tokens"].pop()
    document["model"]["vocab"][token["content"]] = token["id"]


def add_bos(writer):
    writer.add_bos_token_id(3000)
    writer.add_add_bos_token(True)


MANY = [tokenizers.AddedToken(f"<{number}>", normalized=True) for number in range(20)]
UNFAITHFUL = {
    **{pre: {"pre": pre} for pre in ("default", "llama-bpe", "qwen2", "smollm", "gpt-4o", "falcon")},
    "a lost merge": {"edit": lambda document: document["model"]["merges"].pop()},
    "a lost token": {"added": ["<new>"], "edit": lambda document: document["added_tokens"].pop()},
    "a marker as text": {"added": [*MANY, "<new>"], "edit": make_ordinary},
    "a lost strip flag": {"added": [*MANY, tokenizers.AddedToken("<new>", rstrip=True)]},
    "a start token": {"add": add_bos},
}


@pytest.mark.parametrize("fault", UNFAITHFUL)
def test_an_unfaithful_export_is_caught(hub, tmp_path, fault):
    verdict = diff_verdict(exported(tmp_path, **UNFAITHFUL[fault]))
    assert verdict.badge == "ids differ" and not verdict.sentence.startswith("All")
