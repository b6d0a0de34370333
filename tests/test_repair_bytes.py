"""However a file spells its rows, a repair changes the fields that it names and nothing else."""

import gzip
import io
import json
import random
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import inspector
from inspector.dataset.repair.json_text import respelt

REPLIES = [("Yo.<|im_end|>", "Yo."), ("At the cafÃ©.", "At the café."), ("Fine.", "Fine."), ("<|im_end|>?",) * 2]
SPELLINGS = ["1.10", "1E5", "-0.0", "1700000000.123456789", "NaN", "true", "null", "1" * 30, "[ ]", '{"k" :[1.0 ,2]}']
SPELLINGS += ['"a\\/b"', '"早, \\"ü\\"; \\u00FC"', '"x\\r\\n"', '" 3.10 "']
CELLS = ["007", "", '""', '"1.10"', " NA ", '"a;b,\t""c""\r\nd"', 'in"ch', "早"]


def as_object(chance, pairs, breaks):
    def gap():
        return chance.choice(["", " ", "  ", "\t", *breaks])

    return "{" + ",".join(f'{gap()}"{key}"{gap()}:{gap()}{text}{gap()}' for key, text in pairs) + "}"


def as_messages(chance, reply, breaks=()):
    turns = [[("role", '"user"'), ("content", '"Hi \\u00E0 早"')], [("role", '"assistant"'), ("content", f'"{reply}"')]]
    turns = [chance.sample([*turn, ("weight", chance.choice(SPELLINGS))], 3) for turn in turns]
    return "[" + chance.choice([",", " , "]).join(as_object(chance, turn, breaks) for turn in turns) + "]"


def as_row(chance, reply, breaks=()):
    pairs = [(key, chance.choice(SPELLINGS)) for key in ("id", "x", "x", "\\u00e9")]
    return as_object(chance, chance.sample([*pairs, ("messages", as_messages(chance, reply, breaks))], 5), breaks)


def lines(chance, replies):
    return "".join(as_row(chance, reply) + chance.choice(["\n", "\r\n", " \n\n"]) for reply in replies)


def array(chance, replies):
    return " [\r\n " + chance.choice([",", " ,\n\t"]).join(as_row(chance, r, ["\n  "]) for r in replies) + "\n]"


def objects(chance, replies):
    return "\n".join('{\n "n": 1.0,' + as_row(chance, reply, ["\n  "])[1:] for reply in replies)


def table(separator):
    def written(chance, replies):
        rows = [["", '"Messages"', "x", " x "]]
        for reply in replies:
            messages = as_messages(chance, reply).replace('"', '""')
            rows.append([chance.choice(CELLS), f'"{messages}"', *chance.choices(CELLS, k=chance.randint(0, 2))])
        return "".join(separator.join(row) + chance.choice(["\n", "\r\n", "\n\n"]) for row in rows)

    return written


TEXT_FORMATS = {
    "a.jsonl": lines,
    "a.jsonl.gz": lines,
    "array.json": array,
    "objects.json": objects,
    "commas.csv": table(","),
    "semicolons.csv": table(";"),
    "a.tsv": table("\t"),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_a_text_file_keeps_every_other_byte(tmp_path, name, seed):
    encoding, pairs = ["utf-8", "utf-8-sig", "utf-16"][seed], random.Random(seed).choices(REPLIES, k=20)
    source, meant = (
        TEXT_FORMATS[name](random.Random(seed), side).encode(encoding) for side in zip(*pairs, strict=True)
    )
    pack, unpack = (gzip.compress, gzip.decompress) if name.endswith(".gz") else (bytes, bytes)
    (tmp_path / name).write_bytes(pack(source))
    inspector.audit(tmp_path / name, repair=tmp_path / f"fixed {name}")
    assert unpack((tmp_path / f"fixed {name}").read_bytes()) == meant != source


def columns(chance, replies):
    def message(role, content):
        return {"role": role, "content": content, "weight": chance.choice([float("nan"), None, -0.0]), "raw": b"\xff"}

    others = {
        "score": pa.array(chance.choices([0.1, float("nan"), None], k=len(replies)), pa.float32()),
        "price": pa.array([Decimal("1.10")] * len(replies)),
        "at": pa.array([datetime(2021, 3, 5, 1, 2, 3, 4)] * len(replies)),
        "kind": pa.array(chance.choices("ab", k=len(replies))).dictionary_encode(),
    }
    messages = [[message("user", "Hi"), message("assistant", reply)] for reply in replies]
    return pa.table({"messages": messages, **others}, metadata={"origin": "the harbour"})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "write", "read"),
    [("a.parquet", pq.write_table, pq.read_table), ("a.arrow", pa.feather.write_feather, pyarrow.feather.read_table)],
)
def test_a_columnar_file_keeps_its_schema_and_every_other_value(tmp_path, name, write, read, seed):
    pairs = random.Random(seed).choices(REPLIES, k=20)
    source, meant = (columns(random.Random(seed), side) for side in zip(*pairs, strict=True))
    write(source, tmp_path / name)
    write(meant, expected := io.BytesIO())
    inspector.audit(tmp_path / name, repair=tmp_path / f"fixed {name}")
    fixed, meant = read(tmp_path / f"fixed {name}"), read(expected)
    assert fixed.schema.equals(meant.schema, check_metadata=True)
    assert repr(fixed.to_pylist()) == repr(meant.to_pylist()) != repr(source.to_pylist())


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.floats(allow_nan=False) | st.text('a"\\é[]{},: \n', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab,}"), inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(VALUES, VALUES, st.sampled_from([None, 0, 2]))
def test_respelt_text_holds_the_new_value(old, new, indent):
    text = json.dumps(old, indent=indent)
    assert json.dumps(json.loads(respelt(text, new)), sort_keys=True) == json.dumps(new, sort_keys=True)
    assert respelt(text, old) == text
