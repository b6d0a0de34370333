"""Files of bare ids, and ids that came without their text."""

import json
import struct

import numpy as np
import pytest

import inspector
from inspector.cli import main
from inspector.core.errors import InspectorError
from inspector.dataset import token_files
from inspector.rules import RULES
from inspector.rules.samples import chatml
from tests.support import GPT2, SMOL, chat, real, saved_lines
from tests.tokenizer_files import tiny_json, write_gguf

END = 2
RULE_TEXTS = [rule.explanation.why for rule in RULES.values()]
TEXTS = [f"Sailor {number} tied the bowline quickly, and hauled the dinghy ashore." for number in range(12)]
DOCUMENTS = [[*inspector.inspect(text).to_dict()["lanes"][0]["sequences"][0]["input_ids"], END] for text in TEXTS]
IDS = [token for document in DOCUMENTS for token in document]


def flat(folder, dtype, ids=IDS):
    np.array(ids, dtype).tofile(folder / "train.bin")
    return folder / "train.bin"


def numpy_file(folder, dtype):
    np.save(folder / "train.npy", np.array(IDS, dtype))
    return folder / "train.npy"


def megatron(folder, dtype):
    lengths = np.array([*map(len, DOCUMENTS)], "<i4")
    places = (np.cumsum(lengths) - lengths) * np.dtype(dtype).itemsize
    head = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, {"uint16": 8, "int32": 4}[dtype], len(lengths), len(lengths) + 1)
    (folder / "train.idx").write_bytes(head + lengths.tobytes() + places.tobytes() + np.arange(13).tobytes())
    return flat(folder, dtype).with_suffix("")


def with_head(folder, dtype):
    head = np.zeros(256, "<i4")
    head[:3] = {"uint16": 20240520, "int32": 20240801}[dtype], 1, len(IDS)
    (folder / "train.bin").write_bytes(head.tobytes() + np.array(IDS, dtype).tobytes())
    return folder


@pytest.mark.parametrize("dtype", ["uint16", "int32"])
@pytest.mark.parametrize("write", [flat, numpy_file, megatron, with_head])
def test_each_kind_of_file_gives_its_documents(tmp_path, write, dtype):
    audit = inspector.audit(write(tmp_path, dtype), "builtin").to_dict()
    assert (audit["rows"]["read"], audit["tokens"]["total"], audit["findings"]) == (12, len(IDS), [])
    assert (audit["ids"]["documents"], audit["ids"]["separators"]) == (12, 12)
    assert TEXTS[0] in audit["ids"]["sample"]


def test_a_type_that_the_file_does_not_show_is_asked_for(tmp_path, capsys):
    path = str(flat(tmp_path, "uint16", IDS[:4]))
    assert main(["audit", path, "-t", "builtin"]) == 2
    assert "--dtype" in capsys.readouterr().err
    assert main(["audit", path, "-t", "builtin", "--dtype", "UINT16"]) == 0


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.bin", b"", "no ids"),
        ("a.bin", b"abc", "middle"),
        ("a.bin", b"PK\x03\x04....", "torch"),
        ("a.npy", b"\x93NUMPY\x01", "not a whole array"),
        ("a.idx", b"MMIDIDX\0\0", "Cannot read a.bin"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, content, said):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InspectorError, match=said):
        inspector.audit(tmp_path / name, "builtin")


def test_an_index_of_other_ids_is_refused(tmp_path):
    path = megatron(tmp_path, "uint16")
    flat(tmp_path, "uint16", IDS[:-2])
    with pytest.raises(InspectorError, match="not of one run"):
        inspector.audit(path, "builtin")


def test_a_sample_counts_every_id_and_holds_the_one_past_the_vocabulary(tmp_path, monkeypatch):
    monkeypatch.setattr(token_files, "_MOST_JUDGED_TOKENS", 100)
    monkeypatch.setattr(token_files, "_SAMPLED_ROWS", 5)
    audit = inspector.audit(flat(tmp_path, "uint16", [*IDS * 40, 1, 60_000, END]), "builtin").to_dict()
    assert (audit["rows"]["read"], audit["sampled_from"], audit["tokens"]["total"]) == (5, 481, 40 * len(IDS) + 3)
    assert [(it["rule"], it["examples"][0]["row"]) for it in audit["findings"]] == [("id-out-of-range", 480)]


def test_sixteen_bits_are_too_few_for_a_large_vocabulary(hub, tmp_path):
    ids = [token for text in TEXTS for token in real("FacebookAI/xlm-roberta-base")("The man is here.").input_ids]
    (finding,) = inspector.audit(flat(tmp_path, "uint16", ids), "FacebookAI/xlm-roberta-base").findings
    assert (finding.rule, "16-bit" in finding.message) == ("wrong-tokenizer", True)


@pytest.mark.parametrize(("foreign_rows", "expected"), [(12, ["wrong-tokenizer"]), (2, [])])
def test_only_most_rows_make_a_tokenizer_wrong(hub, foreign_rows, expected):
    rows = [
        {"input_ids": real(SMOL if at < foreign_rows else GPT2)(f"{text} {RULE_TEXTS[at]}").input_ids}
        for at, text in enumerate(TEXTS)
    ]
    assert [finding.rule for finding in inspector.audit(rows, GPT2).findings] == expected


@pytest.mark.parametrize("source", [GPT2, SMOL])
def test_parts_that_were_encoded_apart_are_their_tokenizers_own(hub, source):
    rows = [{"input_ids": real(source)("Say it: ").input_ids + real(source)(text).input_ids} for text in TEXTS]
    assert [finding.rule for finding in inspector.audit(rows, source).findings if finding.severity != "note"] == []


def test_ids_with_no_tokenizer_are_not_judged_unless_they_are_a_stored_case(tmp_path, capsys):
    row = {"input_ids": DOCUMENTS[0]}
    (tmp_path / "row.json").write_text(json.dumps(row))
    (tmp_path / "case.json").write_text(json.dumps({"schema": 1, "example": row}))
    for command in (["show", str(tmp_path / "row.json")], ["audit", saved_lines(tmp_path / "rows.jsonl", [row])]):
        assert main(command) == 2
        assert "-t" in "".join(capsys.readouterr())
        assert main([*command, "-t", "builtin"]) == 0
    assert main(["show", str(tmp_path / "case.json")]) == 0
    with pytest.raises(AssertionError, match="tokenizer that made them"):
        inspector.inspect(row).assert_clean()


def test_rows_that_pile_up_at_one_length_were_cut_there_and_others_lack_their_end_token():
    def rules(lengths):
        rows = [{"input_ids": ids, "labels": [-100] * 3 + ids[3:]} for ids in (DOCUMENTS[0][:n] for n in lengths)]
        return {finding.rule for finding in inspector.audit(rows, "builtin").findings}

    assert rules([14] * 8 + [5]) == {"truncated-answer", "missing-eos"}
    assert rules(range(6, 15)) == {"missing-eos"}


@pytest.mark.parametrize("is_its_own", [True, False])
def test_a_served_gguf_of_another_vocabulary_is_named_as_that_and_not_quoted(tmp_path, is_its_own):
    (own := tmp_path / "tokenizer.json").write_text(tiny_json())
    write_gguf(tmp_path / "model.gguf", tiny_json())
    lane = {"tokenizer": own if is_its_own else "builtin", "template": chatml()}
    found = inspector.inspect(chat("hello world", "hello"), lane, serving=tmp_path / "model.gguf").findings
    rules = {finding.rule for finding in found}
    assert ("wrong-tokenizer" in rules) != is_its_own
    assert is_its_own or "template-mismatch" not in rules
