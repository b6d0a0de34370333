"""What `check`, `show` and `audit` learn from a model's embedding rows."""

import json
import random
import struct
import tracemalloc
from xml.etree import ElementTree

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save_file

import inspector
from inspector.cli import main
from inspector.core.access import MB, PUBLIC, PUBLIC_LIMITS, Access
from inspector.core.case import parse_lane
from inspector.engines.memory import ENGINES
from inspector.tokenizer.check import check
from inspector.views.tokenizer_html import check_html
from tests.fake_hub import fake_hub as fake_hub
from tests.support import GPT2, SMOL, chat, real, saved_lines
from tests.tokenizer_files import engine_of
from tests.weight_files import (
    GO,
    HALT,
    INPUT,
    OUTPUT,
    PLAIN_SIZE,
    SIZE,
    SPARE,
    as_bfloat16,
    trained,
    with_rows,
    write_adapter,
    write_model,
    write_tokenizer,
)

RULES = ("untrained-token", "id-out-of-range")
ROW = chat("hello", "hello world")
DELTA = "model.embed_tokens.token_adapter.trainable_tokens_delta"


def checked(lane, **settings):
    return check(parse_lane(lane), **settings).to_dict()


def about_rows(report):
    return [(found["rule"], found["severity"]) for found in report["findings"] if found["rule"] in RULES]


def message(report):
    return next(found["message"] for found in report["findings"] if found["rule"] in RULES)


def untrained(report):
    return [{entry["id"]: entry["cause"] for entry in table["untrained"]} for table in report["weights"]["tables"]]


def unchecked(report):
    return " ".join(entry["reason"] for entry in report["not_checked"] if entry["rule"] == "untrained-token")


def shown(row, lane):
    return inspector.inspect(row, lane).to_dict()["lanes"][0]


@pytest.mark.parametrize(
    ("source", "untrained_pieces", "most_ordinary"),
    [
        (SMOL, {"<jupyter_start>", "<gh_stars>"}, 10),
        (GPT2, {"rawdownload", "ÿ"}, 60),
        ("google-t5/t5-small", {"<extra_id_99>"}, 5),
        ("google-bert/bert-base-uncased", {"[unused0]", "[unused993]"}, 994),
    ],
)
def test_a_real_model_raises_no_alarm_and_its_unused_tokens_are_found(hub, source, untrained_pieces, most_ordinary):
    report = checked(source, weights=True)
    (table,) = report["weights"]["tables"]
    assert (about_rows(report), unchecked(report)) == ([], "")
    assert untrained_pieces <= {entry["piece"] for entry in table["untrained"]}
    assert sum(not entry["is_marker"] for entry in table["untrained"]) <= most_ordinary


def test_a_template_that_takes_a_real_models_reserved_marker_is_caught(hub):
    template = real(SMOL).chat_template.replace("<|im_start|>", "<issue_start>")
    report = checked({"tokenizer": SMOL, "template": template}, weights=True)
    assert about_rows(report) == [("untrained-token", "warning")]
    assert "<issue_start>" in message(report) and "<|im_end|>" not in message(report)


@pytest.mark.parametrize(
    ("value", "cause"),
    [(1e-20, "zero"), (trained().mean(0), "mean"), (trained(1, seed=1), "alike"), (np.nan, "broken")],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_kind_of_untrained_row_is_named(tmp_path, value, cause):
    report = checked(write_model(tmp_path, {INPUT: with_rows(value, GO, HALT)}))
    assert untrained(report) == [{GO: cause, HALT: cause}]
    assert about_rows(report) == [("untrained-token", "warning")]
    assert all(marker in message(report) for marker in ("<|go|>", "<|halt|>"))


def test_a_copy_of_an_ordinary_row_is_untrained_and_its_original_is_not(tmp_path):
    assert untrained(checked(write_model(tmp_path, {INPUT: with_rows(trained()[70], GO)}))) == [{GO: "alike"}]


@pytest.mark.parametrize("width", [2, 8, 64])
def test_random_rows_are_never_taken_for_untrained_ones(tmp_path, width):
    for seed in range(3):
        folder = write_model(tmp_path / str(seed), {INPUT: trained(5000, width, seed)})
        assert engine_of(folder).weights.untrained("input") == {}


def test_an_untrained_marker_that_nothing_uses_is_no_fault(tmp_path):
    report = checked(write_model(tmp_path, {INPUT: with_rows(0, SPARE)}))
    assert (untrained(report), about_rows(report), unchecked(report)) == ([{SPARE: "zero"}], [], "")


@pytest.mark.parametrize(("token", "is_fault"), [(GO, False), (HALT, True)])
def test_an_output_row_counts_only_for_a_token_of_a_reply(tmp_path, token, is_fault):
    report = checked(write_model(tmp_path, {INPUT: trained(), OUTPUT: with_rows(0, token)}))
    assert (untrained(report), bool(about_rows(report))) == ([{}, {token: "zero"}], is_fault)


@pytest.mark.parametrize(("trains", "severities"), [(None, ["warning"]), (False, ["error"]), (True, [])])
def test_show_and_audit_judge_the_tokens_of_the_data(tmp_path, trains, severities):
    folder = write_model(tmp_path / "model", {INPUT: with_rows(0, SPARE)})
    lane, row = {"tokenizer": str(folder), "model": {"train_embeddings": trains}}, {"text": "hello<|spare|>"}
    assert [severity for _, severity in about_rows(shown(row, lane))] == severities
    audit = inspector.audit(saved_lines(tmp_path / "rows.jsonl", [row, {"text": "hello"}]), lane).to_dict()
    assert ("untrained-token" in json.dumps(audit["findings"])) == bool(severities)


def test_an_untrained_ordinary_piece_is_a_note_and_padding_is_nothing(tmp_path):
    letter = engine_of(write_tokenizer(tmp_path)).token_id("q")
    folder = write_model(tmp_path, {INPUT: with_rows(0, letter, SPARE)})
    lane = {"tokenizer": str(folder), "overrides": {"pad_token": "<|spare|>"}, "options": {"pad_to_length": 64}}
    assert about_rows(shown(ROW, lane)) == []
    assert about_rows(shown(chat("hello", "q"), lane)) == [("untrained-token", "note")]
    assert about_rows(checked(folder)) == []


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
def test_the_norms_of_a_sharded_model_are_numpys(tmp_path, dtype):
    table = with_rows(0, HALT)
    rows = (table.view("uint32") >> 16).astype("uint16") if dtype == "bfloat16" else table.astype(dtype)
    shards = {"model-1.safetensors": {OUTPUT: rows}, "model-2.safetensors": {f"language_model.{INPUT}": rows}}
    write_tokenizer(tmp_path)
    for name, tensors in shards.items():
        save_file(tensors, tmp_path / name)
        if dtype == "bfloat16":
            as_bfloat16(tmp_path / name)
    (tmp_path / "model-3.safetensors").write_text("never opened")
    names = {name: shard for shard, tensors in shards.items() for name in tensors} | {"norm": "model-3.safetensors"}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": names}))
    tables = engine_of(tmp_path).weights.tables
    assert [(found.roles, found.untrained) for found in tables] == [
        ((role,), {HALT: "zero"}) for role in ("input", "output")
    ]
    np.testing.assert_allclose(tables[0].norms, np.linalg.norm(table, axis=1), rtol=0.01)


@pytest.mark.parametrize("rows", [PLAIN_SIZE, 100])
def test_a_table_smaller_than_the_tokenizer_is_reported_whatever_the_config_says(tmp_path, rows):
    report = checked(write_model(tmp_path, {INPUT: trained(rows)}, vocab_size=SIZE))
    assert ("id-out-of-range", "error") in about_rows(report)
    assert ("stops the model" in message(report)) == (rows == 100)


@pytest.mark.parametrize(
    ("tensors", "config", "is_tied", "lacking"),
    [
        ({}, {}, True, {"input": [GO, HALT, SPARE], "output": [GO, HALT, SPARE]}),
        ({INPUT: trained(), OUTPUT: trained()}, {}, False, {}),
        ({INPUT: trained()}, {}, True, {}),
        ({INPUT: trained()}, {}, False, {"output": [GO, HALT, SPARE]}),
        ({DELTA: trained(3)}, {"trainable_token_indices": [GO, HALT, SPARE]}, True, {}),
        (
            {DELTA: trained(2)},
            {"trainable_token_indices": {"embed_tokens": [GO, SPARE]}},
            True,
            {"input": [HALT], "output": [HALT]},
        ),
        ({INPUT: trained()}, {"modules_to_save": ["embed_tokens"]}, True, {"output": [GO, HALT, SPARE]}),
        ({INPUT: trained()}, {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}, True, {}),
    ],
    ids=[
        "nothing",
        "both tables",
        "a tied table",
        "one of two",
        "single rows",
        "too few rows",
        "a copy",
        "a tied copy",
    ],
)
def test_an_adapter_must_save_rows_for_the_tokens_that_it_added(tmp_path, tensors, config, is_tied, lacking):
    tables = {name: trained(SIZE + 5) for name in ([INPUT] if is_tied else [INPUT, OUTPUT])}
    base = write_model(tmp_path / "base", tables, markers=[])
    report = checked(write_adapter(tmp_path / "adapter", base, tensors, **config))
    assert report["weights"]["unsaved"] == lacking
    assert about_rows(report) == [("untrained-token", "error")] * bool(lacking)
    assert ("trainable_token_indices" in check_html(check(parse_lane(tmp_path / "adapter")))) == bool(lacking)


@pytest.mark.parametrize("part", ["weight", "modules_to_save.weight"])
def test_an_adapters_own_table_is_judged_and_not_its_frozen_original(tmp_path, part):
    tensors = {"model.embed_tokens.original_module.weight": trained(), f"model.embed_tokens.{part}": with_rows(0, GO)}
    report = checked(write_adapter(tmp_path / "adapter", write_model(tmp_path / "base", {INPUT: trained()}), tensors))
    assert (untrained(report), about_rows(report)) == ([{GO: "zero"}], [("untrained-token", "error")])


def test_an_adapter_that_leaves_a_reserved_marker_untrained_is_caught_unless_lora_may_have_taught_it(tmp_path):
    base = write_model(tmp_path / "base", {INPUT: with_rows(0, HALT)})
    assert about_rows(checked(write_adapter(tmp_path / "plain", base, {}))) == [("untrained-token", "error")]
    report = checked(write_adapter(tmp_path / "lora", base, {"model.embed_tokens.lora_embedding_A": trained(8, SIZE)}))
    assert about_rows(report) == [] and "LoRA matrices" in unchecked(report)


def test_an_adapter_whose_base_model_is_gone_is_not_checked(tmp_path):
    assert "base model" in unchecked(checked(write_adapter(tmp_path, tmp_path / "gone", {})))


def served(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_from_the_hub_only_the_tables_are_fetched_and_only_when_asked(tmp_path, fake_hub):
    tensors = {INPUT: with_rows(0, HALT), "model.layers.0.large.weight": trained(20_000)}
    fake_hub.files = served(write_model(tmp_path / "model", tensors))
    assert "--weights" in unchecked(checked("acme/model"))
    assert not any(path.endswith(".safetensors") for path in fake_hub.requests)
    assert about_rows(inspector.check("acme/model", weights=True).to_dict()) == [("untrained-token", "warning")]
    assert fake_hub.sent_bytes < MB < len(fake_hub.files["model.safetensors"])


def test_an_adapters_new_tokens_are_known_from_a_base_model_on_the_hub_without_its_weights(tmp_path, fake_hub):
    fake_hub.files = served(write_model(tmp_path / "base", {INPUT: trained(SIZE + 5)}, markers=[]))
    report = checked(write_adapter(tmp_path / "adapter", "acme/model", {}))
    assert about_rows(report) == [("untrained-token", "error")]
    assert not any(path.endswith(".safetensors") for path in fake_hub.requests)


def test_a_public_server_reads_no_weights(tmp_path):
    write_model(tmp_path / ("a" * 32), {INPUT: with_rows(0, HALT)})
    report = checked(f"upload:{'a' * 32}/model", access=Access(PUBLIC, uploads=tmp_path, limits=PUBLIC_LIMITS))
    assert (report["weights"], about_rows(report)) == (None, [])


def test_large_tables_wait_for_a_check_and_a_changed_file_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr("inspector.engines.weights.tables._SMALL_BYTES", 1000)
    folder = write_model(tmp_path / "model", {INPUT: with_rows(0, HALT)})
    assert "`inspector check` reads them" in unchecked(shown(ROW, str(folder)))
    checked(folder)
    ENGINES.clear()
    assert about_rows(shown(ROW, str(folder))) == [("untrained-token", "warning")]
    save_file({INPUT: trained()}, folder / "model.safetensors")
    assert about_rows(checked(folder)) == []


def test_memory_does_not_grow_with_the_table(tmp_path):
    rows, width = 30_000, 4096
    header = json.dumps({INPUT: {"dtype": "BF16", "shape": [rows, width], "data_offsets": [0, 2 * rows * width]}})
    with (write_tokenizer(tmp_path) / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header.encode())
        file.truncate(file.tell() + 2 * rows * width)
    engine_of(write_tokenizer(tmp_path / "warm-up"))
    tracemalloc.start()
    try:
        assert len(engine_of(tmp_path).weights.tables[0].norms) == rows
        assert tracemalloc.get_traced_memory()[1] < 150 * MB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-30_000], "cut off"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda data: b"\xff" * 100, "not a safetensors file"),
        (lambda data: data.replace(b"F32", b"U32"), "quantised"),
        (lambda data: data.replace(b"embed_tokens", b"other_things"), "has the name of a table"),
    ],
)
def test_weights_that_cannot_be_read_are_not_checked_and_stop_only_a_check_that_asks_for_them(
    tmp_path, capsys, damage, cause
):
    path = write_model(tmp_path, {INPUT: trained()}) / "model.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    assert cause in unchecked(shown(ROW, str(tmp_path)))
    assert main(["check", str(tmp_path), "--weights"]) == 2
    assert cause in capsys.readouterr().err


def test_a_header_with_random_damage_never_fails_a_lane(tmp_path):
    path, chance, unread = write_model(tmp_path, {INPUT: trained(width=8)}) / "model.safetensors", random.Random(1), 0
    whole = path.read_bytes()
    for _ in range(100):
        damaged = bytearray(whole)
        damaged[chance.randrange(120)] = chance.choice(b'0129-[]{}",:e\xff')
        path.write_bytes(damaged)
        ENGINES.clear()
        unread += bool(engine_of(tmp_path).weights.unread)
    assert 0 < unread < 100


def test_the_plots_label_the_suspects_and_keep_their_text_as_text(tmp_path, capsys):
    markers = ["<|go|>", "<|halt|>", "<b>\x1b&"]
    folder = write_model(tmp_path, {INPUT: with_rows(0, HALT, SPARE)}, markers)
    html = check_html(check(parse_lane(folder)))
    plot = ElementTree.fromstring(html[html.index("<svg") : html.index("</svg>") + 6])
    assert [label.text for label in plot.iter("text")][-2:] == ["<|halt|>", "<b>‹ESC›&"]
    assert main(["check", str(folder)]) == 1
    printed = capsys.readouterr().out
    assert "^ untrained" in printed and "near zero" in printed and "\x1b" not in printed and "<b>" not in html


def test_tokens_added_to_a_live_tokenizer_are_new(hub):
    tokenizer, frozen = real.__wrapped__(GPT2), {"model": {"train_embeddings": False}}
    assert engine_of(tokenizer).new_ids == set()
    tokenizer.add_tokens(["<|answer|>", "hello"])
    assert engine_of(tokenizer).new_ids == {50257}
    assert about_rows(shown({"text": "a<|answer|>b"}, {"tokenizer": tokenizer} | frozen)) == [
        ("untrained-token", "error")
    ]


@pytest.mark.parametrize(("config", "new"), [({}, {GO, HALT, SPARE}), ({"image_token": "<|spare|>"}, {GO, HALT})])
def test_saved_tokens_past_the_models_table_are_new_but_for_a_placeholder(tmp_path, config, new):
    write_tokenizer(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"vocab_size": PLAIN_SIZE}))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"} | config))
    assert engine_of(tmp_path).new_ids == engine_of({"tokenizer": tmp_path, "loader": "files"}).new_ids == new
