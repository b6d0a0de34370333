"""Files as users hand them over: misnamed, damaged, zipped, uploaded or on the Hub."""

import json
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
import tokenizers

from inspector.core.access import LOCAL, PUBLIC, PUBLIC_LIMITS, Access
from inspector.core.errors import LoadError
from inspector.engines.sources import resolve
from tests.support import SMOL
from tests.tokenizer_files import MISTRAL_MODEL, engine_of, ids_of, rank_file, tiny_ids, tiny_json, write_gguf

HELLO = "hello world"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 499723\n"
WORDPIECE = "[PAD]\n[UNK]\n[CLS]\n[SEP]\nhello\nworld\n"
RWKV = "".join(f"{byte + 1} {bytes([byte])!r} 1\n" for byte in range(256)) + "257 'hello' 5\n258 ' world' 6\n"


def tiny_ranks():
    return rank_file(json.loads(tiny_json())["model"]["vocab"]).partition(b"\n")[2].decode()


def text_formats():
    """By standard name: the file's text, and its ids for HELLO."""
    return {
        "tokenizer.json": (tiny_json(), tiny_ids(HELLO)),
        "qwen.tiktoken": (tiny_ranks(), tiny_ids(HELLO)),
        "vocab.txt": (WORDPIECE, [4, 5]),
        "vocabs.txt": ('"<unk>"\n"hello"\n" world"\n', [1, 2]),
        "rwkv_vocab_v20230424.txt": (RWKV, [257, 258]),
    }


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def visitor(tmp_path):
    return Access(PUBLIC, uploads=write(tmp_path / "uploads", {}), limits=PUBLIC_LIMITS)


def upload(access, files):
    write(access.uploads / ("a" * 32), files)
    return f"upload:{'a' * 32}/my files"


@pytest.mark.parametrize("standard", text_formats())
@pytest.mark.parametrize("name", ["{}", "download (1)", "my-vocabulary.txt", "tokenizer.model"])
def test_a_file_is_known_by_its_content_whatever_its_name_and_line_ends(tmp_path, standard, name):
    text, ids = text_formats()[standard]
    name = name.format(standard)
    write(tmp_path, {name: "\ufeff" + text.replace("\n", " \r\n" if standard == "vocab.txt" else "\r\n") + "\r\n"})
    assert ids_of(tmp_path / name, HELLO) == ids


def test_binary_files_are_known_by_their_content(tmp_path):
    assert ids_of(write_gguf(tmp_path / "sha256-1f2e"), HELLO) == tiny_ids(HELLO)
    assert engine_of(shutil.copy(MISTRAL_MODEL, tmp_path / "pieces.bin")).library == "sentencepiece"


@pytest.mark.parametrize(("name", "templates"), [("tokenizer.json", {"default": "T"}), ("other.json", {})])
def test_only_a_file_of_a_standard_name_takes_the_configuration_beside_it(tmp_path, name, templates):
    write(tmp_path, {name: tiny_json(), "chat_template.jinja": "T"})
    assert engine_of(tmp_path / name).templates == templates


def test_a_changed_file_is_read_again(tmp_path):
    assert ids_of(write(tmp_path, {"qwen.tiktoken": tiny_ranks()}), HELLO) == tiny_ids(HELLO)
    write(tmp_path, {"qwen.tiktoken": "".join(tiny_ranks().splitlines(keepends=True)[:256])})
    assert len(ids_of(tmp_path, HELLO)) == len(HELLO)


@pytest.mark.parametrize("loader", ["auto", "files"])
@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.txt": "Buy milk.\n"}, "holds no vocabulary"),
        ({}, "holds no vocabulary"),
        ({"tokenizer_config.json": '{"tokenizer_class": "T5Tokenizer"}'}, "holds no vocabulary"),
        ({"tokenizer_config.json": '{"tokenizer_class": "Qwen2Tokenizer"}'}, "holds no vocabulary"),
        ({"tokenizer.model": POINTER}, "Git LFS pointer"),
        ({"model.gguf": POINTER}, "Git LFS pointer"),
        ({"vocab.txt": POINTER, "tokenizer_config.json": '{"tokenizer_class": "BertTokenizer"}'}, "Git LFS pointer"),
        ({"vocab.json": '{"a": 0}', "merges.txt": POINTER}, "merges.txt is a Git LFS pointer"),
        ({"vocab.json": '{"a": 0}'}, "needs its merges.txt"),
        ({"vocab.json": "{}", "merges.txt": "a b"}, "is empty"),
        ({"tokenizer.json": "<!DOCTYPE html><html>"}, "web page"),
        ({"tokenizer.json": ""}, "is empty"),
        ({"tokenizer.json": tokenizers.Tokenizer(tokenizers.models.BPE()).to_str()}, "is empty"),
        ({"tokenizer.json": tiny_json()[:2000]}, "cut off"),
        ({"tokenizer.model": Path(MISTRAL_MODEL).read_bytes()[:200_000]}, "cut off"),
        ({"tokenizer.model": Path(MISTRAL_MODEL).read_bytes()[:45]}, "cut off"),
        ({"qwen.tiktoken": tiny_ranks()[:-7]}, "cut off"),
        ({"rwkv_vocab_v20230424.txt": RWKV[:-5]}, "cut off"),
        ({"tekken.json": '{"config": {}}'}, "not a tekken.json"),
        ({"tokenizer.json": tiny_json(), "tokenizer_config.json": "{"}, "tokenizer_config.json is not valid JSON"),
        ({"tokenizer.json": tiny_json(), "tokenizer_config.json": '{"chat_template": 7}'}, "wrong type"),
        ({"tokenizer.json": tiny_json(), "added_tokens.json": '{"x": 4000000000}'}, "an id outside"),
    ],
    ids=lambda value: value if isinstance(value, str) else "+".join(value),
)
def test_a_bad_folder_gets_a_message_that_names_the_cause(tmp_path, loader, files, message):
    with pytest.raises(LoadError, match=message):
        engine_of({"tokenizer": write(tmp_path, files), "loader": loader})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("photo.png", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "is not a tokenizer file"),
        ("notes.txt", "Buy milk.\n", "is not a tokenizer file"),
        ("train.json", '[{"text": "a"}]', "is not a tokenizer file"),
        ("tokenizer_config.json", "{}", "Give its folder"),
        ("vocabs.txt", '"<unk>"\r"a"\r', "lone carriage return"),
        ("merges.txt", "a b\n", "needs its vocab.json"),
        ("files.zip", b"PK\x03\x04cut", "not a complete zip"),
    ],
)
def test_a_file_that_is_no_tokenizer_says_so(tmp_path, name, content, message):
    with pytest.raises(LoadError, match=message):
        engine_of(write(tmp_path, {name: content}) / name)


def test_a_zip_is_read_like_the_folder_in_it(tmp_path):
    files = {
        "run/tokenizer.json": tiny_json(),
        "run/chat_template.jinja": "T",
        "run/additional_chat_templates/tool_use.jinja": "U",
        "run/model.safetensors": "weights",
        "run/checkpoint-5/tokenizer.json": "older",
        "__MACOSX/._tokenizer.json": "junk",
    }
    path = zipped(tmp_path / "run.zip", files)
    assert ids_of(path, HELLO) == tiny_ids(HELLO)
    assert engine_of(path).templates == {"default": "T", "tool_use": "U"}
    assert not list(resolve(str(path), LOCAL).path.glob("*.safetensors"))


def test_a_zip_of_two_tokenizers_is_refused(tmp_path):
    with pytest.raises(LoadError, match="several tokenizers: a and b"):
        engine_of(zipped(tmp_path / "both.zip", {"a/tokenizer.json": tiny_json(), "b/tokenizer.json": tiny_json()}))


@pytest.mark.parametrize("folder", ["../..", "{}", "..\\.."])
def test_no_name_in_a_zip_leads_out_of_the_uploads(tmp_path, visitor, folder):
    archive = zipped(tmp_path / "t.zip", {f"{folder.format(tmp_path)}/tokenizer.json": tiny_json()})
    assert ids_of(upload(visitor, {"t.zip": archive.read_bytes()}), HELLO, visitor) == tiny_ids(HELLO)
    assert [path.is_relative_to(visitor.uploads) for path in tmp_path.rglob("tokenizer.json")] == [True]


def test_the_upload_limit_holds_before_and_after_unpacking_but_not_for_a_ggufs_weights(tmp_path, visitor):
    visitor = replace(visitor, limits=replace(PUBLIC_LIMITS, upload_bytes=100_000))
    big = tiny_json() + " " * 200_000
    model = write_gguf(tmp_path / "m.gguf").read_bytes() + bytes(200_000)
    for name, content, fits in [("tokenizer.json", big, False), ("m.gguf", model, True)]:
        for files in ({name: content}, {"t.zip": zipped(tmp_path / "t.zip", {name: content}).read_bytes()}):
            shutil.rmtree(visitor.uploads)
            if fits:
                assert ids_of(upload(visitor, files), HELLO, visitor) == tiny_ids(HELLO)
            else:
                with pytest.raises(LoadError, match=r"limit of 0\.1 MB"):
                    engine_of(upload(visitor, files), visitor)


def test_several_uploaded_files_are_one_tokenizer(visitor):
    config = (
        '{"tokenizer_class": "BertTokenizer", "name_or_path": "/home/me/bert", "tokenizer_file": "/home/me/t.json"}'
    )
    engine = engine_of(upload(visitor, {"vocab.txt": WORDPIECE, "tokenizer_config.json": config}), visitor)
    assert (engine.library, engine.codec.encode(HELLO).ids) == ("transformers", [4, 5])


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("tokenizer_config.json", '{"tokenizer_class": "BertTokenizer", "vocab": "PATH"}'),
        ("tokenizer_config.json", '{"tokenizer_class": "BertTokenizer", "init_inputs": ["PATH"]}'),
        ("special_tokens_map.json", '{"vocab": "PATH"}'),
        ("tokenizer.json", '{"model": {"type": "WordPiece", "vocab": "PATH"}}'),
    ],
)
def test_an_uploaded_configuration_cannot_name_a_file_on_a_public_server(tmp_path, visitor, name, setting):
    private = write(tmp_path, {"private.txt": WORDPIECE + "secret\n"}) / "private.txt"
    files = {"vocab.txt": WORDPIECE, "tokenizer_config.json": '{"tokenizer_class": "BertTokenizer"}'}
    source = upload(visitor, files | {name: setting.replace("PATH", str(private))})
    if name == "tokenizer.json":
        with pytest.raises(LoadError, match=r"not a complete tokenizer\.json"):
            engine_of(source, visitor)
    else:
        engine = engine_of(source, visitor)
        assert engine.token_id("secret") is None
        assert "could name a path" in engine.approximations[0]


@pytest.mark.parametrize("prefix", ["", "lpe:", "lpe: LPE:", "tiktoken:", "upload:"])
def test_no_prefix_opens_a_path_on_a_public_server(tmp_path, visitor, prefix):
    path = write(tmp_path, {"qwen.tiktoken": tiny_ranks()}) / "qwen.tiktoken"
    with pytest.raises(LoadError, match=r"reads no paths|Unknown tiktoken encoding|Upload it again"):
        engine_of(f"{prefix}{path}", visitor)


def test_a_public_server_loads_a_public_repo(hub, visitor):
    assert engine_of(SMOL, visitor).library == "transformers"


@pytest.mark.parametrize("typed", [f"{SMOL}/tokenizer.json", f"https://huggingface.co/{SMOL}/blob/main/tokenizer.json"])
def test_one_file_of_a_repo_can_be_named(hub, typed):
    source = resolve(typed, LOCAL)
    assert (engine_of(typed).library, engine_of(typed).eos_id) == ("tokenizers", 2)
    assert resolve(source.pinned, LOCAL) == source


def test_an_adapter_without_a_tokenizer_points_to_its_base_model(tmp_path):
    (tmp_path / "adapter_config.json").write_text('{"base_model_name_or_path": "acme/model"}')
    with pytest.raises(LoadError, match="It is an adapter"):
        engine_of(tmp_path)


def test_lanes_that_load_at_once_in_a_new_process_each_get_autotokenizer(tmp_path):
    """As when a link with several lanes is the first thing that a server opens."""
    for name in "abc":
        (tmp_path / name).mkdir()
        (tmp_path / name / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nhello\n")
        (tmp_path / name / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
    program = (
        "import sys, inspector; from concurrent.futures import ThreadPoolExecutor\n"
        "for report in ThreadPoolExecutor(3).map(inspector.inspect, ['hello'] * 3, sys.argv[1:]):\n"
        "    print(report.to_dict()['lanes'][0]['engine'])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, *tmp_path.iterdir()], text=True)
    assert printed.splitlines() == ["transformers (BertTokenizer, WordPiece)"] * 3
