"""Whatever is pasted, typed or saved gives a result or an `InspectorError`."""

import json
import struct
from contextlib import suppress
from io import StringIO

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rich.console import Console

import inspector
from inspector import InspectorError, Lpe
from inspector.api.report import run
from inspector.cli import main
from inspector.core.case import parse_case
from inspector.inputs.pasted import read_pasted
from inspector.recipes import every
from inspector.rules.samples import CHAT
from inspector.views.terminal import print_report
from tests.support import AWKWARD_TEXTS
from tests.tokenizer_files import rank_file, tiny_json, write_gguf

fuzzed = settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))

TEXTS = st.sampled_from(AWKWARD_TEXTS) | st.text(max_size=6)
KEYS = st.sampled_from(
    [
        "text",
        "text_pair",
        "prompt",
        "completion",
        "input",
        "output",
        "instruction",
        "history",
        "system",
        "messages",
        "conversations",
        "tools",
        "chosen",
        "rejected",
        "tokens",
        "pair",
        "input_ids",
        "labels",
        "attention_mask",
        "target",
        "role",
        "content",
        "from",
        "value",
        "tool_calls",
        "function",
        "name",
        "arguments",
        "type",
        "reasoning_content",
        "segments",
        "label",
    ]
)
ROLES = st.sampled_from(["system", "user", "assistant", "assistant", "tool", "human", "gpt", "function_call", ""])
SCALARS = st.none() | st.booleans() | st.integers(-200, 30_000) | st.sampled_from([-100, 1, 2, 2**70, 0.5]) | TEXTS
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=8
)
MESSAGES = st.fixed_dictionaries(
    {"role": ROLES, "content": TEXTS | VALUES}, optional={"tool_calls": VALUES, "reasoning_content": SCALARS}
) | st.fixed_dictionaries({"from": ROLES, "value": TEXTS})
IDS = st.lists(st.sampled_from([-100, 0, 1, 2, 3, 5, 264, 4365]), max_size=6)
ROWS = st.one_of(
    st.dictionaries(KEYS, TEXTS | VALUES | st.lists(MESSAGES, max_size=3), min_size=1, max_size=4),
    st.fixed_dictionaries({"messages": st.lists(MESSAGES, max_size=4)}, optional={"tools": VALUES}),
    st.fixed_dictionaries({"prompt": TEXTS, "completion": TEXTS}),
    st.fixed_dictionaries({"prompt": TEXTS, "chosen": TEXTS, "rejected": TEXTS}),
    st.fixed_dictionaries({"input_ids": IDS}, optional={"labels": IDS, "attention_mask": IDS}),
)
FRAGMENTS = st.sampled_from(
    [*"[]{}()'\",:-.019#\n\\ \x00\ud800é", "'input_ids'", "tensor", "...", "1e999", "None", "**", "```"]
)
PRINTED = st.sampled_from(
    [
        "# {'input_ids': tensor([[1, 4365, 2]], device='cuda:0'), 'labels': (-100, 4365, 2)}",
        "input_ids:\n[1, 4365, 2]\ninputs:\nThe\nlabel_ids:\n[-100, 4365, 2]\n",
        "[1, 4365, ..., 2]",
        json.dumps({"schema": 1, "example": CHAT, "lanes": [{"tokenizer": "builtin", "max_length": 9, "options": {}}]}),
    ]
)


@st.composite
def damaged(draw, originals, pieces):
    """One of `originals`, with a few stretches replaced."""
    data = draw(originals)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data = data[:start] + draw(pieces) + data[start + draw(st.sampled_from([0, 1, 1, 4, 1000])) :]
    return data


def show(case):
    with suppress(InspectorError):
        report = run(parse_case(case))
        json.dumps(report.to_dict())
        assert report._repr_html_()
        print_report(report.lanes, Console(file=StringIO()))


@fuzzed
@given(damaged(PRINTED, FRAGMENTS) | st.lists(FRAGMENTS).map("".join) | st.text())
def test_any_paste(text):
    with suppress(InspectorError):
        show(read_pasted(text))


@pytest.mark.parametrize("recipe", [recipe.pinned for recipe in every()])
@settings(fuzzed, max_examples=40)
@given(ROWS, st.none() | st.integers(1, 12))
def test_any_row_under_any_recipe(recipe, row, limit):
    options = {"response_marker": "assistant\n"} if recipe == "marker" else {}
    show({"example": row, "lanes": [{"recipe": recipe, "max_length": limit, "options": options}]})


@fuzzed
@given(damaged(st.just(b'"<unk>"\n"a"\r\n"\\u00e9\\n"\n"<0x0A>"\n'), st.binary(max_size=3)), st.booleans())
def test_any_vocabs_txt(data, unescape):
    with suppress(InspectorError):
        lpe = Lpe.from_vocabs_txt(data, unescape=unescape)
        assert all(token < lpe.vocab_size for token in lpe.encode("aé\n"))


@pytest.fixture(scope="module")
def vocabularies(tmp_path_factory):
    model = json.loads(tiny_json())["model"]
    return {
        "model.gguf": write_gguf(tmp_path_factory.mktemp("gguf") / "model.gguf").read_bytes(),
        "ranks.tiktoken": rank_file({piece: rank for piece, rank in model["vocab"].items() if "<|" not in piece}),
        "rwkv_vocab.txt": b"1 'h' 1\n2 b'\\xe4' 1\n3 'hello' 5\n4 ' ' 1\n",
        "vocab.txt": b"[PAD]\t0\n[UNK]\t1\n[CLS]\t2\n[SEP]\t3\nhello\t4\n##s\t5\n",
        "vocabs.txt": b'"<unk>"\n"<s>"\n"</s>"\n"hello"\n"\\n"\n',
        "tokenizer.json": tiny_json().encode(),
    }


@pytest.mark.parametrize(
    "name", ["model.gguf", "ranks.tiktoken", "rwkv_vocab.txt", "vocab.txt", "vocabs.txt", "tokenizer.json"]
)
@settings(fuzzed, max_examples=40)
@given(data=st.data())
def test_any_vocabulary_file(name, data, vocabularies, tmp_path_factory):
    noise = st.binary(max_size=2) | st.sampled_from([b"\n", b"9", b"-", b'"', struct.pack("<Q", 2**40), b"\xff" * 4])
    path = tmp_path_factory.mktemp("damaged") / name
    path.write_bytes(data.draw(damaged(st.just(vocabularies[name]), noise)))
    (lane,) = inspector.inspect({"prompt": "hello ", "completion": "world é"}, path).to_dict()["lanes"]
    assert lane["error"] or lane["sequences"]


FLAGS = st.tuples(
    st.sampled_from(["--option", "--recipe", "--lane", "--max-length", "--ignore", "--template", "--config", "-t"]),
    st.sampled_from(
        ["trl", "trl@", "@", "-1", "0", "=", "stage=rm", "append_eos=", "{}", "[]", "lpe:", "/", "./absent"]
    )
    | st.dictionaries(st.sampled_from(["options", "overrides", "model", "template", "recipe"]), VALUES).map(json.dumps),
)


@fuzzed
@given(st.lists(FLAGS, min_size=1, max_size=3), TEXTS)
def test_any_command_line(monkeypatch, flags, text):
    monkeypatch.setattr("inspector.engines.hub.download", _no_such_repo)
    try:
        status = main(["show", f"--text={text}", *(f"{flag}={value}" for flag, value in flags)])
    except SystemExit as usage:
        status = usage.code
    assert status in (0, 1, 2)


def _no_such_repo(repo, *_):
    raise InspectorError(f"The Hub has no {repo}.")
