"""What an engine knows of its model. The lengths are the longest rows that transformers' own models run on."""

import json

import pytest
import tokenizers

from tests.support import GPT2, SMOL, real
from tests.tokenizer_files import GGUFS, engine_of, tiny_ids, tiny_json, write_gguf

T5, BERT = "google-t5/t5-small", "google-bert/bert-base-uncased"


def facts(engine):
    kind = "encoder" if engine.is_encoder else "both" if engine.is_encoder_decoder else "decoder"
    return engine.max_positions, engine.has_absolute_positions, kind


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (GPT2, (1024, True, "decoder")),
        (SMOL, (8192, False, "decoder")),
        (T5, (None, False, "both")),
        (BERT, (512, True, "encoder")),
        ("FacebookAI/roberta-base", (512, True, "encoder")),
    ],
)
def test_a_real_models_kind_and_length_are_known(hub, source, expected, is_live):
    assert facts(engine_of(real(source) if is_live else source)) == expected


def test_a_t5_tokenizer_saved_without_its_model_is_an_encoder_decoders(hub, tmp_path):
    real(T5).save_pretrained(tmp_path)
    assert facts(engine_of(tmp_path)) == facts(engine_of(real(str(tmp_path)))) == (None, False, "both")


YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
LLAMA3 = {"rope_type": "llama3", "factor": 32.0, "original_max_position_embeddings": 8192}


@pytest.mark.parametrize(
    ("model", "limit", "expected"),
    [
        ({}, 1e30, None),
        ({}, 4096, 4096),
        ({"model_type": "llama", "max_position_embeddings": 4096}, 512, 4096),
        ({"text_config": {"model_type": "llama", "max_position_embeddings": 4096}}, None, 4096),
        ({"model_type": "qwen2", "max_position_embeddings": 32768, "rope_scaling": YARN}, 32768, None),
        ({"model_type": "qwen2", "max_position_embeddings": 131072, "rope_parameters": YARN}, None, 131072),
        ({"model_type": "llama", "max_position_embeddings": 131072, "rope_scaling": LLAMA3}, None, 131072),
        ({"max_position_embeddings": 4096, "rope_parameters": {"full_attention": {"factor": 8}}}, None, None),
        ({"model_type": "deberta-v2", "max_position_embeddings": 512, "position_biased_input": False}, 512, None),
        ({"model_type": "bloom", "seq_length": 2048}, 2048, None),
        ({"max_position_embeddings": "long", "rope_scaling": [2]}, "short", None),
    ],
)
def test_a_length_counts_only_where_the_positions_end_there(tmp_path, model, limit, expected):
    (tmp_path / "tokenizer.json").write_text(tiny_json())
    (tmp_path / "config.json").write_text(json.dumps(model))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"model_max_length": limit}))
    assert facts(engine_of({"tokenizer": tmp_path, "loader": "files"}))[:2] == (expected, False)


def test_a_gguf_declares_its_kind_and_length(shared, tmp_path):
    assert facts(engine_of(f"{GGUFS}/ggml-vocab-bert-bge.gguf")) == (512, True, "encoder")
    assert facts(engine_of(f"{GGUFS}/ggml-vocab-llama-spm.gguf")) == (4096, False, "decoder")

    def scaled(writer):
        writer.add_context_length(4096)
        writer.add_rope_scaling_factor(4)

    assert engine_of(write_gguf(tmp_path / "m.gguf", add=scaled)).max_positions is None


@pytest.mark.parametrize("loader", ["auto", "files"])
@pytest.mark.parametrize(("length", "padding"), [(8, 8), (None, "longest")])
def test_saved_truncation_and_padding_are_known_and_never_applied(tmp_path, loader, length, padding):
    backend = tokenizers.Tokenizer.from_str(tiny_json())
    backend.enable_truncation(1)
    backend.enable_padding(length=length, pad_token="<|endoftext|>")
    backend.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')
    engine = engine_of({"tokenizer": tmp_path, "loader": loader})
    assert (engine.loader, engine.saved_truncation, engine.saved_padding) == (loader, 1, padding)
    assert engine.codec.encode("hello world").ids == tiny_ids("hello world")


def test_a_call_that_truncated_is_no_saved_truncation(hub):
    tokenizer = real(GPT2, padding_side="left")
    tokenizer("hello world", truncation=True, max_length=1)
    assert engine_of(tokenizer).saved_truncation is None
