"""Engines that are stored on disk, and those that stay in memory."""

import gc
import json
import pickle
import random
import subprocess
import sys
import weakref
from dataclasses import fields, replace

import huggingface_hub
import pytest

import inspector
from inspector.core.access import LOCAL, MB, PUBLIC, PUBLIC_LIMITS, Access, Limits
from inspector.core.case import Lane
from inspector.engines import load, stored
from inspector.engines.memory import ENGINES
from inspector.tokenizer.vocabulary import search
from tests.support import AWKWARD_TEXTS, GPT2, SMOL, chat, real
from tests.tokenizer_files import engine_of, ids_of, tiny_ids, tiny_json

T5 = "google-t5/t5-small"
_chance = random.Random(0)
# Unigram can cut a run of one character in several ways that score the same.
TEXTS = [*AWKWARD_TEXTS, *("hello" + _chance.choice("0.-!a*") * _chance.randint(2, 15) for _ in range(200))]


@pytest.fixture(autouse=True)
def empty_caches(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    ENGINES.clear()
    yield
    ENGINES.clear()


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "model").mkdir()
    (path / "tokenizer.json").write_text(tiny_json())
    (path / "tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer", "chat_template": "old"}')
    return path


def all_of(engine):
    codec = engine.codec
    encoded = [*map(codec.encode, [*TEXTS, *engine.added_ids])]
    facts = {field.name: getattr(engine, field.name) for field in fields(engine) if field.name != "codec"}
    return facts, encoded, [codec.decode(found.ids) for found in encoded], [*map(codec.piece, range(codec.size + 1))]


@pytest.mark.parametrize(
    "lane",
    [
        SMOL,
        {"tokenizer": SMOL, "loader": "files"},
        T5,
        "data/tokenizers/llama2",
        {"tokenizer": "data/tokenizers/llama2", "overrides": {"legacy": True, "add_bos_token": False}},
        {"tokenizer": "data/tokenizers/ernie-zh", "loader": "files"},
        {"tokenizer": "sample:gaps", "loader": "files"},
    ],
    ids=str,
)
def test_a_stored_engine_equals_a_fresh_one(shared, hub, monkeypatch, lane):
    fresh = engine_of(lane)
    ENGINES.clear()
    for loader in ("inspector.engines.auto.load_auto", "inspector.engines.load_files"):
        monkeypatch.setattr(loader, lambda *arguments: pytest.fail("it was not stored"))
    assert all_of(engine_of(lane)) == all_of(fresh)


def test_a_copy_of_a_unigram_tokenizer_breaks_ties_as_the_original_does(hub):
    expected = real(T5)(TEXTS, add_special_tokens=False).input_ids
    extended = engine_of({"tokenizer": T5, "overrides": {"added_tokens": ["<new>"]}})
    for engine in (engine_of(real(T5)), extended, pickle.loads(pickle.dumps(extended))):
        assert [engine.codec.encode(text).ids for text in TEXTS] == expected


@pytest.mark.parametrize("needs_code", [False, True])
def test_the_second_process_does_not_import_transformers(folder, monkeypatch, needs_code):
    if needs_code:
        (folder / "tokenizer_config.json").write_text('{"auto_map": {"AutoTokenizer": ["own.Own", null]}}')
    monkeypatch.setenv("HF_ASSETS_CACHE", huggingface_hub.constants.HF_ASSETS_CACHE)
    program = (
        "import inspector, json, sys; print(json.dumps(inspector.inspect('hello', sys.argv[1]).to_dict()['lanes']));"
        "sys.exit('transformers' in sys.modules)"
    )
    first = inspector.inspect("hello", str(folder)).to_dict()["lanes"]
    assert json.loads(subprocess.check_output([sys.executable, "-c", program, folder])) == first


def test_a_changed_file_or_library_is_not_answered_from_disk(folder, monkeypatch):
    engine_of(folder)
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer", "chat_template": "new"}')
    assert engine_of(folder).templates == {"default": "new"}
    ENGINES.clear()
    monkeypatch.setattr(stored, "_releases", lambda: ("next",))
    engine_of(folder)
    assert len([*stored.folder().iterdir()]) == 3


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-50], lambda data: b"[]\n", pickle.dumps])
def test_a_damaged_entry_is_built_again(folder, damage):
    engine_of(folder)
    (entry,) = stored.folder().iterdir()
    entry.write_bytes(damage(whole := entry.read_bytes()))
    ENGINES.clear()
    assert ids_of(folder, "hello world") == tiny_ids("hello world")
    assert entry.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_no_error(folder, tmp_path):
    (tmp_path / "assets").write_text("a file")
    assert engine_of(folder).loader == "auto"


def test_nothing_is_stored_for_a_visitor_or_with_repo_code(folder, tmp_path):
    engine_of(folder, Access(trust_remote_code=True))
    folder.rename(tmp_path / ("a" * 32))
    assert engine_of(f"upload:{'a' * 32}/model", Access(PUBLIC, uploads=tmp_path, limits=PUBLIC_LIMITS))
    assert not stored.folder().exists()


def test_engines_stay_in_memory_by_their_size_and_not_by_their_number(tmp_path):
    access = replace(LOCAL, limits=Limits(engine_bytes=50 * MB))

    def loaded(count, piece):
        for number in range(count):
            (path := tmp_path / f"{len(piece)}-{number}.txt").write_text(f'"<unk>"\n"b"\n"{piece}"\n')
            yield weakref.ref(engine_of(path, access))

    small = [*loaded(60, "a")]
    assert all(engine() for engine in small)
    large = [*loaded(8, "abc" * 80_000)]
    gc.collect()
    assert [bool(engine()) for engine in large] == [False] * 4 + [True] * 4
    assert not any(engine() for engine in small)


def test_an_engine_that_others_are_derived_from_counts_once():
    engine_of("builtin")
    alone = ENGINES.held_bytes()
    engine_of({"overrides": {"split_special_tokens": False}})
    assert (len(ENGINES), ENGINES.held_bytes()) == (2, alone)


def test_no_other_cache_keeps_an_engine_alive():
    for recipe in ("unsloth", "llama-factory"):
        inspector.inspect(chat("Hi", "Hello"), {"recipe": recipe})
    engine = weakref.ref(engine_of("builtin"))
    search(engine(), "a", "text", 0)
    ENGINES.clear()
    gc.collect()
    assert engine() is None


def test_added_tokens_take_no_second_copy_of_the_vocabulary(hub):
    plain = load(Lane(tokenizer=GPT2), LOCAL)[0]
    added = load(Lane(tokenizer=GPT2).edited({"overrides": {"added_tokens": [{"content": "<x>"}]}}), LOCAL)[0]
    assert (plain.codec.encode("<x>").ids, added.codec.encode("<x>").ids) == ([27, 87, 29], [50257])
    assert ENGINES.bytes_of({plain, added}) < 1.2 * ENGINES.bytes_of({plain})


def test_an_engine_that_is_still_in_use_is_not_read_again(folder):
    held = engine_of(folder)
    for key in [*ENGINES]:
        del ENGINES[key]
    assert engine_of(folder) is held
