"""Each format against its own library, and what every engine promises."""

import ast
import json
import shutil
from base64 import b64decode
from pathlib import Path

import pytest
import tiktoken
import tokenizers
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor

from inspector.core.access import LOCAL, Access
from inspector.core.case import parse_lane
from inspector.core.errors import LoadError
from inspector.engines import other_reading
from inspector.engines.sources import resolve
from inspector.engines.spelling import spans_by_alignment
from tests.support import AWKWARD_TEXTS, GPT2, SMOL
from tests.tokenizer_files import (
    GGUFS,
    MISTRAL_MODEL,
    TEKKEN,
    engine_of,
    ids_of,
    published_cases,
    rank_file,
    tiny_ids,
    tiny_json,
)

FOLDERS = "data/tokenizers"
RWKV = "data/lpe/rwkv/rwkv_vocab_v20230424.txt"
PLAIN_TEXTS = [text for text in AWKWARD_TEXTS if "<" not in text]
OWN_CODE = """
from transformers import PreTrainedTokenizer

class Shouting(PreTrainedTokenizer):
    pieces = ["<unk>", "<s>", "▁", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
    vocab_size = len(pieces)

    def get_vocab(self):
        return {piece: i for i, piece in enumerate(self.pieces)} | self.added_tokens_encoder

    def _tokenize(self, text):
        return list("▁" + text.upper().replace(" ", "▁"))

    def _convert_token_to_id(self, piece):
        return self.pieces.index(piece) if piece in self.pieces else 0

    def _convert_id_to_token(self, token):
        return self.pieces[token]

    def build_inputs_with_special_tokens(self, first, second=None):
        return [1, *first, *(second or [])]
"""


def longest_prefix_ids(ids, data):
    """The slow and obvious way."""
    found = []
    while data:
        piece = next(data[:end] for end in range(len(data), 0, -1) if data[:end] in ids)
        found.append(ids[piece])
        data = data[len(piece) :]
    return found


def texts_of(engine, text):
    encoded = engine.codec.encode(text)
    return [text[start:end] for start, end in zip(encoded.starts, encoded.ends, strict=True)]


@pytest.mark.parametrize("folder", ["llama2", "mistral", "internlm2", "chatglm3/before", "chatglm3/after"])
def test_each_sentencepiece_folder_matches_sentencepiece(shared, folder):
    real = SentencePieceProcessor(model_file=f"{FOLDERS}/{folder}/tokenizer.model")
    for text in [*PLAIN_TEXTS, *(text for text, _ in published_cases(shared, "llama-spm"))]:
        assert ids_of({"tokenizer": f"{FOLDERS}/{folder}", "loader": "files"}, text) == real.encode(text)


@pytest.mark.parametrize("folder", ["llama2", "mistral", "mistral-json", "qwen2", "ernie-zh"])
def test_auto_gives_the_ids_of_auto_tokenizer_for_each_folder_that_it_loads(shared, folder):
    from transformers import AutoTokenizer

    real, engine = AutoTokenizer.from_pretrained(f"{FOLDERS}/{folder}"), engine_of(f"{FOLDERS}/{folder}")
    for text in [*AWKWARD_TEXTS, *(text for text, _ in published_cases(shared, "llama-spm"))]:
        assert [*engine.wrapping.prefix, *engine.codec.encode(text).ids, *engine.wrapping.suffix] == real.encode(text)


@pytest.mark.parametrize("source", ["qwen1-tiktoken/qwen.tiktoken", "qwen1-tiktoken", "qwen2", "qwen2/merges.txt"])
def test_qwens_files_give_the_ids_that_llama_cpp_publishes(shared, source):
    lane = {"tokenizer": f"{FOLDERS}/{source}", "loader": "files"}
    for text, ids in published_cases(shared, "qwen2"):
        assert ids_of(lane, text) == ids, text
    assert ids_of(lane, "<|im_start|>e\u0301<|im_end|>") == [151644, 963, 151645]


def test_a_rank_file_says_what_was_assumed(shared, tmp_path):
    (note,) = engine_of(f"{FOLDERS}/qwen1-tiktoken/qwen.tiktoken").approximations[:1]
    assert "Qwen's pattern" in note and "<|im_start|>" in note
    (tmp_path / "tokenizer.model").write_bytes(rank_file(json.loads(tiny_json())["model"]["vocab"]).partition(b"\n")[2])
    engine = engine_of(tmp_path / "tokenizer.model")
    assert (engine.library, engine.codec.encode("hello world").ids) == ("tiktoken", tiny_ids("hello world"))
    assert "approximate" in engine.approximations[0]


def test_a_named_encoding_gives_tiktokens_ids(hub, tmp_path, monkeypatch):
    # GPT-2's vocabulary is r50k_base, byte for byte: the library checks its hash.
    vocabulary = json.loads((resolve(GPT2, LOCAL).path / "vocab.json").read_bytes())
    del vocabulary["<|endoftext|>"]
    ranks = rank_file(dict(sorted(vocabulary.items(), key=lambda entry: entry[1])))
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("tiktoken.load.read_file", lambda address: ranks)
    real = tiktoken.get_encoding("r50k_base")
    for name in ("tiktoken:r50k_base", "TikToken: davinci"):
        for text in [*AWKWARD_TEXTS, "a<|endoftext|>"]:
            assert ids_of(name, text) == real.encode(text, allowed_special="all")
    assert engine_of("tiktoken:r50k_base").eos_id == 50256


def test_a_named_encoding_that_is_unknown_or_out_of_reach_says_so(tmp_path, monkeypatch):
    def offline(address):
        raise ConnectionError

    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("tiktoken.load.read_file", offline)
    with pytest.raises(LoadError, match="Did you mean cl100k_base"):
        engine_of("tiktoken:cl100k")
    with pytest.raises(LoadError, match="could not download p50k_edit"):
        engine_of("tiktoken:p50k_edit")


def test_tekken_gives_the_ids_of_mistral_common():
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    real, engine = Tekkenizer.from_file(TEKKEN), engine_of(TEKKEN)
    for text in PLAIN_TEXTS:
        assert [*engine.wrapping.prefix, *engine.codec.encode(text).ids] == real.encode(text, bos=True, eos=False)
    assert engine.codec.encode("[INST]").ids == [real.get_special_token("[INST]")]


def test_rwkv_matches_the_longest_prefix(shared):
    lines = Path(RWKV).read_text(encoding="utf-8").rstrip("\n").split("\n")
    pieces = {int(line.split(" ")[0]): ast.literal_eval(line[line.index(" ") + 1 : line.rindex(" ")]) for line in lines}
    ids = {piece.encode() if isinstance(piece, str) else piece: token for token, piece in pieces.items()}
    for text in AWKWARD_TEXTS:
        assert ids_of(RWKV, text) == longest_prefix_ids(ids, text.encode())
    assert engine_of("data/lpe/rwkv").eos_id == 0


def test_lpe_over_a_byte_level_vocabulary_matches_the_longest_prefix(hub):
    ranks = rank_file(json.loads((resolve(GPT2, LOCAL).path / "vocab.json").read_bytes()))
    ids = {b64decode(piece): int(rank) for piece, rank in map(bytes.split, ranks.splitlines())}
    for text in [*AWKWARD_TEXTS, "unbelievably tokenizers"]:
        assert ids_of(f"lpe:{GPT2}", text) == longest_prefix_ids(ids, text.encode())
    assert ids_of(f"lpe:{GPT2}", "a\n\nb") != ids_of(GPT2, "a\n\nb")


def test_lpe_over_sentencepiece_keeps_the_dummy_prefix_and_the_byte_tokens():
    real = SentencePieceProcessor(model_file=MISTRAL_MODEL)
    ids = {bytes([byte]): real.piece_to_id(f"<0x{byte:02X}>") for byte in range(256)}
    ids |= {real.id_to_piece(token).replace("▁", " ").encode(): token for token in range(259, real.vocab_size())}
    for text in filter(None, AWKWARD_TEXTS):
        assert ids_of(f"lpe:{MISTRAL_MODEL}", text) == longest_prefix_ids(ids, f" {text}".encode())


def test_lpe_keeps_the_special_tokens_the_template_and_overrides(hub):
    real, greedy = engine_of(SMOL), engine_of({"tokenizer": f"lpe:{SMOL}", "overrides": {"added_tokens": ["<new>"]}})
    assert (greedy.special, greedy.templates, greedy.stop_ids) == (real.special, real.templates, real.stop_ids)
    assert greedy.codec.encode("<|im_end|><new>").ids == [2, 49152]
    assert resolve(f"lpe:{SMOL}", LOCAL).pinned == f"lpe:{resolve(SMOL, LOCAL).pinned}"
    assert other_reading(parse_lane(f"lpe:{SMOL}"), LOCAL) is None


def test_lpe_refuses_wordpiece(shared):
    with pytest.raises(LoadError, match="byte-level or SentencePiece"):
        engine_of(f"lpe:{FOLDERS}/ernie-zh")


@pytest.mark.parametrize("loader", ["auto", "files"])
def test_unigram_knows_its_unknown_token(hub, loader):
    engine = engine_of({"tokenizer": "google-t5/t5-small", "loader": loader})
    assert [engine.kind(token) for token in engine.codec.encode("a 早").ids][-1] == "unknown"


@pytest.mark.parametrize("loader", ["auto", "files"])
def test_the_unk_token_of_a_byte_level_vocabulary_is_a_control_token(hub, loader):
    engine = engine_of({"tokenizer": SMOL, "loader": loader})
    assert engine.special["unk_token"] == "<|endoftext|>"
    assert engine.kind(engine.unk_id) == "special" and engine.unk_id in engine.marker_ids


def test_a_repos_own_slow_class_runs_only_when_trusted(tmp_path):
    (tmp_path / "tokenization_shouting.py").write_text(OWN_CODE, encoding="utf-8")
    auto_map = {"AutoTokenizer": ["tokenization_shouting.Shouting", None]}
    config = {"auto_map": auto_map, "tokenizer_class": "Shouting", "bos_token": "<s>", "unk_token": "<unk>"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    shutil.copy(MISTRAL_MODEL, tmp_path / "tokenizer.model")
    assert "--trust-remote-code" in engine_of(tmp_path).approximations[0]

    trusting = Access(trust_remote_code=True)
    engine = engine_of(tmp_path, trusting)
    assert (engine.wrapping.prefix, engine.codec.encode("ab c<s>").ids) == ((1,), [2, 3, 4, 2, 5, 1])
    assert texts_of(engine, "ab c<s>") == ["", "a", "b", " ", "c", "<s>"]
    assert "no character offsets" in engine.approximations[0]
    assert ids_of({"tokenizer": tmp_path, "overrides": {"pad_token": "<pad>"}}, "<pad>", trusting) == [29]
    assert other_reading(parse_lane(tmp_path), trusting) is None


def test_a_live_slow_tokenizer_gives_its_ids_and_is_never_changed():
    from transformers import ByT5Tokenizer

    live = ByT5Tokenizer()
    engine = engine_of({"tokenizer": live, "overrides": {"added_tokens": ["<new>"]}})
    for text in PLAIN_TEXTS:
        assert [*engine.codec.encode(text).ids, *engine.wrapping.suffix] == live.encode(text)
    assert texts_of(engine, "aé<new>") == ["a", "é", "é", "<new>"]
    assert "<new>" not in live.get_vocab()


def test_a_class_without_a_vocabulary_file_loads(tmp_path):
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "ByT5Tokenizer"}')
    assert ids_of(tmp_path, "a") == [ord("a") + 3]


@pytest.mark.parametrize("name", ["tokenizer.json", "vocab.json"])
def test_a_bare_bpe_vocabulary_decodes(tmp_path, name):
    tokenizers.Tokenizer.from_str(tiny_json()).model.save(str(tmp_path))
    (tmp_path / "tokenizer.json").write_text(tiny_json())
    codec = engine_of(tmp_path / name).codec
    assert codec.encode("hello wörld").ids == tiny_ids("hello wörld")
    assert codec.decode(tiny_ids("hello wörld")) == "hello wörld"


@pytest.mark.parametrize(("last", "ids"), [("help", [3, 4]), ("Help", [0])])
def test_a_bare_vocab_txt_is_lower_cased_only_if_no_piece_has_a_capital(tmp_path, last, ids):
    (tmp_path / "vocab.txt").write_text(f"[UNK]\n[CLS]\n[SEP]\nhello\n##s\n{last}\n")
    assert ids_of(tmp_path, "Hellos") == ids
    assert engine_of(tmp_path).codec.decode([3, 4]) == "hellos"


def test_a_processors_template_is_found_under_both_loaders(tmp_path):
    (tmp_path / "tokenizer.json").write_text(tiny_json())
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    (tmp_path / "chat_template.json").write_text('{"chat_template": "seen"}')
    for loader in ("auto", "files"):
        assert engine_of({"tokenizer": tmp_path, "loader": loader}).templates == {"default": "seen"}


def test_spans_of_changed_text_fall_on_the_closest_characters():
    found = spans_by_alignment("Héllo  there", [1, 2, 3], [b" hel", b"lo", b" there"])
    assert ["Héllo  there"[start:end].strip() for start, end in zip(*found[1:], strict=True)] == ["Hél", "lo", "there"]


def test_spans_of_changed_text_do_not_drift_in_a_long_text():
    words = [f" cafe\u0301{number}" if number % 3 == 0 and number < 2000 else f" w{number}" for number in range(5000)]
    text = "".join(words)
    found = spans_by_alignment(text, [0] * len(words), [word.replace("e\u0301", "é").encode() for word in words])
    assert [text[start:end] for start, end in zip(*found[1:], strict=True)] == words


FRAGMENTS = [*AWKWARD_TEXTS, "<s>", "</s>", "<|im_end|>", "[SEP]", "<|user|>", "sop", "▁", "\n", " ", "İ", "\u0301"]
ANY_TEXT = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=8), max_size=6).map("".join)
SOURCES = [
    *("builtin", SMOL, "google-t5/t5-small", "FacebookAI/roberta-base", TEKKEN, RWKV, "slow"),
    *(
        f"{FOLDERS}/{name}"
        for name in ("llama2", "mistral-json", "qwen2", "ernie-zh", "chatglm3/after", "qwen1-tiktoken")
    ),
    *(f"{GGUFS}/ggml-vocab-{name}.gguf" for name in ("bert-bge", "deepseek-coder", "phi-3")),
    *(f"lpe:{source}" for source in (SMOL, f"{FOLDERS}/llama2", "google-t5/t5-small")),
]


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source[-30:])
def test_spans_are_ordered_and_in_range_on_any_text(shared, hub, source):
    from transformers import ByT5Tokenizer

    lane = parse_lane(ByT5Tokenizer() if source == "slow" else source)
    engines = [engine_of(lane), *filter(None, [other_reading(lane, LOCAL)])]

    @settings(max_examples=100, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(ANY_TEXT)
    def holds(text):
        for engine in engines:
            ids, starts, ends = engine.codec.encode(text)
            assert len(ids) == len(starts) == len(ends)
            assert starts == sorted(starts) and ends == sorted(ends)
            assert all(0 <= start <= end <= len(text) for start, end in zip(starts, ends, strict=True))
            assert all(engine.piece(token) is not None for token in ids)

    holds()
