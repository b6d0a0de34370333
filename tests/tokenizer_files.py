"""Loads engines, and writes small tokenizer files with each format's own library."""

import json
from base64 import b64encode
from functools import cache
from importlib.resources import files

import gguf
import tokenizers

from inspector.core.access import LOCAL
from inspector.core.case import parse_lane
from inspector.engines import load
from inspector.engines.spelling import byte_level_bytes

TEKKEN = str(files("mistral_common") / "data" / "tekken_240718.json")
MISTRAL_MODEL = str(files("mistral_common") / "data" / "tokenizer.model.v1")
GGUFS = "data/tokenizers/gguf"


def engine_of(lane, access=LOCAL):
    return load(parse_lane(lane), access)[0]


def ids_of(lane, text, access=LOCAL):
    return engine_of(lane, access).codec.encode(text).ids


def published_cases(shared, name):
    """llama.cpp's own test strings, each with its ids."""
    stem = shared / GGUFS / f"ggml-vocab-{name}.gguf"
    texts = stem.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    lines = stem.with_suffix(".gguf.out").read_text().split("\n")[:-1]
    assert len(texts) == 46
    return [(text, [int(token) for token in line.split()]) for text, line in zip(texts, lines, strict=True)]


@cache
def tiny_json():
    """A byte-level BPE `tokenizer.json`, in which "hello world" is two tokens."""
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(["hello world"] * 3, special_tokens=["<|endoftext|>"], show_progress=False)
    return tokenizer.to_str()


def tiny_ids(text):
    return tokenizers.Tokenizer.from_str(tiny_json()).encode(text).ids


def write_gguf(path, tokenizer_json=None, *, pre="gpt-2", big_endian=False, add=lambda writer: None):
    document = json.loads(tokenizer_json or tiny_json())
    added = {token["content"]: token["id"] for token in document["added_tokens"]}
    ids = document["model"]["vocab"] | added
    pieces = sorted(ids, key=ids.get)
    writer = gguf.GGUFWriter(path, "llama", endianess=gguf.GGUFEndian.BIG if big_endian else gguf.GGUFEndian.LITTLE)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(pieces)
    writer.add_token_types([3 if piece in added else 1 for piece in pieces])
    writer.add_token_merges([" ".join(pair) for pair in document["model"]["merges"]])
    add(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def rank_file(vocabulary):
    return b"".join(b"%s %d\n" % (b64encode(byte_level_bytes(piece)), rank) for piece, rank in vocabulary.items())
