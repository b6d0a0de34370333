import json

from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.core.case import parse_lane
from inspector.tokenizer.diff import diff
from tests.support import SMOL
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
    assert [probe["name"] for probe in report["probes"]] == ["a blank line before a digit"]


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


def test_changed_merges_show_even_when_no_probe_meets_them(tmp_path):
    document = json.loads(tiny_json())
    (tmp_path / "a.json").write_text(json.dumps(document))
    document["model"]["merges"].pop()
    (tmp_path / "b.json").write_text(json.dumps(document))
    assert "merges" in [change["name"] for change in compared(tmp_path / "a.json", tmp_path / "b.json")["settings"]]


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
    assert loaded.probes_alike_as_written == len(loaded.probes) - len(written.probes) > 0
    assert written.probes_alike_as_written == 0
