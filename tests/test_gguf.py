import json
import random
import struct
from pathlib import Path

import gguf
import pytest
import tokenizers
from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2

from inspector.core.access import LOCAL
from inspector.core.errors import LoadError
from inspector.engines.gguf_header import read_metadata
from inspector.engines.sources import resolve
from inspector.engines.split_rules import GGUF_RULES, GPT4O, LLAMA3
from tests.support import AWKWARD_TEXTS, SMOL
from tests.tokenizer_files import GGUFS, engine_of, ids_of, published_cases, tiny_ids, tiny_json, write_gguf


@pytest.mark.parametrize("name", ["bert-bge", "deepseek-coder", "gpt-2", "llama-spm", "phi-3"])
def test_each_vocabulary_gives_the_ids_that_llama_cpp_publishes(shared, name):
    codec = engine_of({"tokenizer": f"{GGUFS}/ggml-vocab-{name}.gguf", "loader": "files"}).codec
    for text, ids in published_cases(shared, name):
        assert codec.encode(text).ids == ids, text


def test_the_qwen2_split_rule_gives_the_ids_that_llama_cpp_publishes(shared, tmp_path):
    model = tokenizers.models.BPE.from_file("data/tokenizers/qwen2/vocab.json", "data/tokenizers/qwen2/merges.txt")
    codec = engine_of(write_gguf(tmp_path / "q.gguf", tokenizers.Tokenizer(model).to_str(), pre="qwen2")).codec
    for text, ids in published_cases(shared, "qwen2"):
        assert codec.encode(text).ids == ids, text


def test_an_export_of_smollm2_gives_the_ids_of_its_tokenizer_json(hub, tmp_path):
    real = tokenizers.Tokenizer.from_file(str(resolve(SMOL, LOCAL).path / "tokenizer.json"))
    codec = engine_of(write_gguf(tmp_path / "smol.gguf", real.to_str(), pre="smollm")).codec
    for text in AWKWARD_TEXTS:
        assert codec.encode(text).ids == real.encode(text).ids


def test_the_patterns_for_rank_files_are_those_of_their_makers(monkeypatch):
    from tiktoken_ext import openai_public
    from transformers.convert_slow_tokenizer import TikTokenConverter

    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *args, **kwargs: {})
    assert openai_public.o200k_base()["pat_str"] == GPT4O
    assert TikTokenConverter().pattern == LLAMA3


def test_every_split_rule_that_llama_cpp_knows_cuts_where_it_does():
    golden = json.loads((Path(__file__).with_name("golden") / "split-rules.json").read_text())
    expected = {name: lengths for names, lengths in golden["lengths"].items() for name in names.split()}

    def lengths(rule):
        stages = [tokenizers.pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated") for pattern in rule.patterns]
        words = tokenizers.pre_tokenizers.Sequence(stages).pre_tokenize_str(golden["text"])
        return " ".join(str(len(word.encode())) for word, _ in words)

    assert {name: lengths(rule) for name, rule in GGUF_RULES.items()} == expected


@pytest.mark.parametrize(
    ("pieces", "stops"),
    [
        ("<|eot|> <|flush|> _<EOT>", "<|flush|> _<EOT>"),
        ("<|end|> <|calls|> <|flush|>", "<|calls|> <|flush|>"),
        ("<|end|> <|return|> <|call|>", "<|return|> <|call|>"),
        ("<|end|> <|call|>", "<|end|> <|call|>"),
        ("<|fim_pad|> <|repo_name|> <|file_sep|> <|fim_prefix|>", "<|fim_pad|> <|repo_name|> <|file_sep|>"),
        ("</s> <|tool_response>", "<|tool_response>"),
        ("</s>", "</s>"),
    ],
)
def test_the_stops_are_those_that_llama_tokenize_lists(tmp_path, pieces, stops):
    backend = tokenizers.Tokenizer.from_str(tiny_json())
    backend.add_tokens(pieces.split())
    engine = engine_of(write_gguf(tmp_path / "m.gguf", backend.to_str(), add=lambda writer: writer.add_eos_token_id(0)))
    assert [*map(engine.piece, engine.stop_ids)] == ["<|endoftext|>", *stops.split()]


@pytest.mark.parametrize("pre", [name for name, rule in GGUF_RULES.items() if rule.spelling == "bytes"])
def test_every_split_rule_keeps_the_whole_text(tmp_path, pre):
    codec = engine_of(write_gguf(tmp_path / "model.gguf", pre=pre)).codec
    assert [codec.decode(codec.encode(text).ids) for text in AWKWARD_TEXTS] == AWKWARD_TEXTS


def test_a_unigram_vocabulary_gives_the_ids_of_its_sentencepiece_model(hub, tmp_path):
    model = (resolve("google-t5/t5-small", LOCAL).path / "spiece.model").read_bytes()
    proto = sentencepiece_model_pb2.ModelProto.FromString(model)
    writer = gguf.GGUFWriter(tmp_path / "t5.gguf", "t5")
    writer.add_tokenizer_model("t5")
    writer.add_token_list([piece.piece for piece in proto.pieces])
    writer.add_token_scores([piece.score for piece in proto.pieces])
    writer.add_token_types([piece.type for piece in proto.pieces])
    writer.add_add_space_prefix(True)
    writer.add_remove_extra_whitespaces(True)
    writer.add_precompiled_charsmap(proto.normalizer_spec.precompiled_charsmap)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    real = SentencePieceProcessor(model_proto=model)
    for text in (text for text in AWKWARD_TEXTS if "</s>" not in text):
        assert ids_of(tmp_path / "t5.gguf", text) == real.encode(text)


@pytest.mark.parametrize("big_endian", [False, True])
def test_the_reader_agrees_with_the_gguf_package_on_every_value_type(tmp_path, big_endian):
    def add(writer):
        for kind in ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float32", "float64"):
            getattr(writer, f"add_{kind}")(f"test.{kind}", 7 if kind.startswith("u") else -7)
        writer.add_bool("test.bool", True)
        writer.add_array("test.floats", [0.5, -2.0])
        writer.add_string("test.text", "早 🦜")

    path = write_gguf(tmp_path / "model.gguf", big_endian=big_endian, add=add)
    fields = gguf.GGUFReader(path).fields
    assert read_metadata(path) == {key: field.contents() for key, field in fields.items() if "GGUF." not in key}


def test_the_template_and_special_ids_come_from_the_metadata(shared):
    engine = engine_of(f"{GGUFS}/ggml-vocab-phi-3.gguf")
    assert engine.templates["default"].startswith("{{ bos_token }}")
    assert (engine.wrapping.prefix, engine.eos_id, engine.pad_id, engine.embedding_rows) == ((1,), 32000, 32000, 32064)
    assert engine.token_id("<|end|>") in engine.stop_ids
    # From llama-tokenize, which strips the whitespace after Phi-3's markers.
    assert engine.codec.encode("<|user|>\nHi<|end|>").ids == [32010, 6324, 32007]


def test_a_40_gb_file_opens_from_its_metadata_alone(tmp_path):
    path = write_gguf(tmp_path / "huge.gguf")
    with path.open("r+b") as file:
        file.truncate(40 * 10**9)
    try:
        assert ids_of(path, "hello world") == tiny_ids("hello world")
    finally:
        path.unlink()


def test_a_gguf_ignores_the_configuration_beside_it(tmp_path):
    (tmp_path / "tokenizer_config.json").write_text('{"chat_template": "stale", "eos_token": "<other>"}')
    path = write_gguf(tmp_path / "model.gguf", add=lambda writer: writer.add_chat_template("own"))
    for source in (path, tmp_path):
        assert (engine_of(source).templates, engine_of(source).special) == ({"default": "own"}, {})


def test_an_exports_template_counts_as_a_copy_of_the_folders(tmp_path):
    (tmp_path / "tokenizer.json").write_text(tiny_json())
    (tmp_path / "chat_template.jinja").write_text("new")
    write_gguf(tmp_path / "q4.gguf", add=lambda writer: writer.add_chat_template("old"))
    assert engine_of({"tokenizer": tmp_path, "loader": "files"}).other_templates == {"q4.gguf": "old"}


@pytest.mark.parametrize(("pre", "is_approximate"), [("llama-bpe", False), ("next-year", True), ("default", True)])
def test_an_unknown_split_rule_is_called_approximate(tmp_path, pre, is_approximate):
    notes = engine_of(write_gguf(tmp_path / "model.gguf", pre=pre)).approximations
    assert any("approximate" in note for note in notes) == is_approximate


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (struct.pack("<IQQ", 9, 0, 0), "version 9"),
        (struct.pack("<IQQ", 3, 0, 0), "holds no vocabulary"),
        (struct.pack("<IQQ", 3, 0, 2**60), "damaged"),
        (struct.pack("<IQQQ", 3, 0, 1, 2**60), "more than 100 MB"),
        (struct.pack("<IQQQcIIQ", 3, 0, 1, 1, b"k", 9, 8, 2**40), "more entries"),
        (struct.pack("<IQQQcI", 3, 0, 1, 1, b"k", 9) + struct.pack("<IQ", 9, 1) * 5000, "more entries"),
        (struct.pack("<IQQQ", 3, 0, 1, 20), "cut off inside its metadata"),
    ],
    ids=range(7),
)
def test_a_bad_header_is_refused_with_its_cause(tmp_path, body, message):
    (tmp_path / "bad.gguf").write_bytes(b"GGUF" + body)
    with pytest.raises(LoadError, match=message):
        engine_of(tmp_path / "bad.gguf")


def test_a_file_with_random_damage_loads_or_is_refused(tmp_path):
    whole, chance, refused = write_gguf(tmp_path / "whole.gguf").read_bytes(), random.Random(3), 0
    for number in range(150):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.randrange(256)
        (path := tmp_path / f"{number}.gguf").write_bytes(damaged)
        try:
            ids_of(path, "hello 世界")
        except LoadError:
            refused += 1
    assert 0 < refused < 150
