"""Writes small models with the safetensors library, and adapters under the names that PEFT 0.22 gives their tensors."""

import json

import numpy as np
import tokenizers
from safetensors.numpy import save_file

from tests.tokenizer_files import tiny_json

INPUT, OUTPUT = "model.embed_tokens.weight", "lm_head.weight"
MARKERS = ["<|go|>", "<|halt|>", "<|spare|>"]
PLAIN_SIZE = tokenizers.Tokenizer.from_str(tiny_json()).get_vocab_size()
GO, HALT, SPARE = range(PLAIN_SIZE, SIZE := PLAIN_SIZE + len(MARKERS))
TEMPLATE = (
    "{% for m in messages %}<|go|>{{ m.role }}\n{{ m.content }}<|halt|>{% endfor %}"
    "{% if add_generation_prompt %}<|go|>assistant\n{% endif %}"
)


def trained(rows=SIZE, width=64, seed=0):
    return np.random.default_rng(seed).normal(0.01, 0.05, (rows, width)).astype("float32")


def with_rows(value, *tokens, table=None):
    table = trained() if table is None else table
    table[list(tokens)] = value
    return table


def write_tokenizer(folder, markers=MARKERS):
    folder.mkdir(parents=True, exist_ok=True)
    backend = tokenizers.Tokenizer.from_str(tiny_json())
    backend.add_special_tokens(markers)
    backend.save(str(folder / "tokenizer.json"))
    config = {"eos_token": "<|halt|>", "chat_template": TEMPLATE} if markers else {}
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"} | config))
    return folder


def write_model(folder, tensors, markers=MARKERS, **config):
    write_tokenizer(folder, markers)
    (folder / "config.json").write_text(json.dumps({"vocab_size": len(next(iter(tensors.values())))} | config))
    save_file(tensors | {"model.layers.0.mlp.output.weight": trained(8)}, folder / "model.safetensors")
    return folder


def write_adapter(folder, base, tensors, **config):
    write_tokenizer(folder)
    (folder / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": str(base)} | config))
    tensors = tensors | {"model.layers.0.self_attn.q_proj.lora_A.weight": trained(8)}
    save_file(
        {f"base_model.model.{name}": rows for name, rows in tensors.items()}, folder / "adapter_model.safetensors"
    )
    return folder


def as_bfloat16(path):
    """numpy has no such type, so the file was written with the upper halves as 16-bit integers."""
    path.write_bytes(path.read_bytes().replace(b'"dtype":"U16","shape"', b'"dtype":"BF16","shape"', 1))
    data = path.read_bytes()
    path.write_bytes((int.from_bytes(data[:8], "little") + 1).to_bytes(8, "little") + data[8:])
