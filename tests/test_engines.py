import random

import pytest
from sentencepiece import SentencePieceProcessor

import inspector
from inspector.core.access import LOCAL
from inspector.core.case import parse_lane
from inspector.engines import load, other_reading
from tests.support import AWKWARD_TEXTS, GPT2, SMOL
from tests.tokenizer_files import engine_of


def test_builtin_covers_every_byte_and_gives_any_text_back():
    engine = engine_of("builtin")
    assert engine.codec.size >= 8000
    assert all(engine.token_id(f"<0x{byte:02X}>") for byte in range(256))
    for text in AWKWARD_TEXTS:
        assert engine.codec.decode(engine.codec.encode(text).ids) == text


def test_a_greedy_match_cannot_eat_the_start_of_a_special_token():
    engine = engine_of("builtin")
    assert engine.token_id(" <") is not None
    assert engine.codec.encode(" </s>").ids == [engine.token_id(" "), engine.eos_id]


def test_each_byte_of_a_character_spans_that_character():
    encoded = engine_of("builtin").codec.encode("a🦜b")
    assert list(zip(encoded.starts, encoded.ends, strict=True)) == [(0, 1), *[(1, 2)] * 4, (2, 3)]


@pytest.mark.parametrize("source", [SMOL, GPT2, "FacebookAI/roberta-base", "google-t5/t5-small"])
def test_auto_gives_the_ids_of_auto_tokenizer(hub, source):
    from transformers import AutoTokenizer

    real, engine = AutoTokenizer.from_pretrained(source), engine_of(source)
    for text in AWKWARD_TEXTS:
        assert [*engine.wrapping.prefix, *engine.codec.encode(text).ids, *engine.wrapping.suffix] == real.encode(text)


@pytest.mark.parametrize("adds_space", [False, True])
@pytest.mark.parametrize("strips", [False, True])
def test_byte_level_spans_are_the_library_s_offsets(hub, tmp_path, adds_space, strips):
    from tokenizers import AddedToken, Tokenizer, normalizers, pre_tokenizers

    real = Tokenizer.from_pretrained(GPT2)
    real.normalizer, real.post_processor = normalizers.NFC(), None
    real.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=adds_space)
    real.add_tokens([AddedToken(text, rstrip=strips, normalized=False) for text in ("<m>", "<é>", "<好>")])
    real.save(str(tmp_path / "tokenizer.json"))
    codec = engine_of({"tokenizer": str(tmp_path / "tokenizer.json"), "loader": "files"}).codec
    chance, parts = random.Random(0), [*AWKWARD_TEXTS, "<m>", "<é>", "<好>", " a", "é"]
    for text in [" <m> a", *("".join(chance.choices(parts, k=4)) for _ in range(500))]:
        ours, theirs = codec.encode(text), real.encode(text)
        assert (ours.ids, [*zip(ours.starts, ours.ends, strict=True)]) == (theirs.ids, theirs.offsets), text


@pytest.mark.parametrize("folder", ["internlm2", "chatglm3/before"])
def test_folders_that_need_repo_code_load_through_sentencepiece(shared, folder):
    engine = engine_of(f"data/tokenizers/{folder}")
    real = SentencePieceProcessor(model_file=f"data/tokenizers/{folder}/tokenizer.model")
    assert engine.library == "sentencepiece"
    assert engine.codec.encode("The  sentiment: 你好 🦜").ids == real.encode("The  sentiment: 你好 🦜")


def test_a_live_tokenizer_is_never_changed(hub):
    from transformers import AutoTokenizer

    live = AutoTokenizer.from_pretrained(GPT2)
    before = live.backend_tokenizer.to_str()
    engine = engine_of({"tokenizer": live, "overrides": {"added_tokens": ["<|new|>"]}})
    assert engine.codec.encode("<|new|>").ids == [50257]
    assert live.backend_tokenizer.to_str() == before


def test_the_other_reading_of_smollm2_keeps_the_digit_rule(hub):
    from tokenizers import Tokenizer

    lane, text = parse_lane({"tokenizer": SMOL, "overrides": {"added_tokens": ["<new>"]}}), "steps.\n\n1. Rinse"
    engine, source = load(lane, LOCAL)
    other = other_reading(lane, LOCAL)
    assert other.codec.encode(text).ids == Tokenizer.from_file(str(source.path / "tokenizer.json")).encode(text).ids
    assert other.codec.encode(text).ids != engine.codec.encode(text).ids
    assert other.token_id("<new>") == engine.token_id("<new>") == 49152
    assert other_reading(lane.edited({"loader": "files"}), LOCAL) is engine


@pytest.mark.parametrize("loader", ["auto", "files"])
@pytest.mark.parametrize("source", ["builtin", "data/tokenizers/llama2/tokenizer.model", "data/tokenizers/internlm2"])
def test_some_sources_have_no_other_reading(shared, source, loader):
    assert other_reading(parse_lane({"tokenizer": source, "loader": loader}), LOCAL) is None


def test_declared_ids_are_those_of_the_config(shared):
    declared = engine_of("data/tokenizers/chatglm3/after").declared_ids
    assert declared == {"[gMASK]": 64790, "sop": 64792, "<|user|>": 64795, "<|assistant|>": 64796}


def test_normalize_is_the_librarys_own(shared):
    assert engine_of("data/tokenizers/ernie-zh").codec.normalize("Café") == "cafe"
    assert engine_of("data/tokenizers/internlm2").codec.normalize("a b") == "a▁b"
    assert engine_of("builtin").codec.normalize("Café ") == "Café "


def test_copies_of_the_template_that_differ_are_kept(tmp_path):
    (tmp_path / "vocabs.txt").write_text('"<unk>"\n"a"\n')
    (tmp_path / "chat_template.jinja").write_text("new")
    (tmp_path / "chat_template.json").write_text('{"chat_template": "new"}')
    (tmp_path / "tokenizer_config.json").write_text('{"chat_template": [{"name": "default", "template": "old"}]}')
    engine = engine_of({"tokenizer": tmp_path, "loader": "files"})
    assert (engine.templates, engine.other_templates) == ({"default": "new"}, {"tokenizer_config.json": "old"})


@pytest.mark.parametrize("folder", ["qwen2", "ernie-zh"])
def test_bare_vocabularies_take_the_pipeline_of_their_class(shared, folder):
    from transformers import AutoTokenizer

    real = AutoTokenizer.from_pretrained(f"data/tokenizers/{folder}")
    engine = engine_of({"tokenizer": f"data/tokenizers/{folder}", "loader": "files"})
    assert engine.special == real.special_tokens_map
    for text in AWKWARD_TEXTS:
        ids = [*engine.wrapping.prefix, *engine.codec.encode(text).ids, *engine.wrapping.suffix]
        assert ids == real.encode(text)
        assert engine.codec.decode(ids) == real.backend_tokenizer.decode(ids, skip_special_tokens=False)


def test_a_vocab_txt_with_an_id_column_reads_as_the_plain_one(shared):
    assert engine_of("data/tokenizers/ernie-zh-tsv").codec.encode("2415人").ids == [5494, 9486, 8]


@pytest.mark.usefixtures("hub")
@pytest.mark.parametrize("source", ["openai-community/gpt2", "FacebookAI/roberta-base", "google-t5/t5-small"])
def test_files_knows_the_end_token_that_only_the_models_config_names(source):
    from transformers import AutoTokenizer

    lane = inspector.inspect({"prompt": "It is", "completion": " good"}, {"tokenizer": source, "loader": "files"})
    result = lane.to_dict()["lanes"][0]
    assert result["sequences"][-1]["labels"][-1] == AutoTokenizer.from_pretrained(source).eos_token_id
    assert [finding for finding in result["findings"] if finding["severity"] != "note"] == []


def test_files_says_that_legacy_cannot_change_a_tokenizer_json(shared):
    lane = {"tokenizer": "data/tokenizers/mistral-json", "loader": "files", "overrides": {"legacy": False}}
    assert "legacy has no effect" in inspector.inspect("a", lane).lanes[0].approximations[0]


def test_a_start_token_that_add_eos_token_takes_away_is_missed_and_restored(shared):
    from transformers import AutoTokenizer

    folder, row = "data/tokenizers/mistral-json", {"prompt": "It is", "completion": " good"}
    result = inspector.inspect(row, {"tokenizer": folder, "overrides": {"add_eos_token": True}}).to_dict()["lanes"][0]
    ids = AutoTokenizer.from_pretrained(folder, add_eos_token=True).encode("It is good")
    assert result["sequences"][0]["input_ids"] == ids
    (finding,) = [finding for finding in result["findings"] if finding["rule"] == "missing-bos"]
    assert finding["fix"]["case"]["lanes"][0]["overrides"] == {"add_bos_token": True, "add_eos_token": True}
