"""Names and small builders that several test files use."""

import json
import os
from functools import cache
from pathlib import Path

import pytest

from inspector.rules.samples import SMOL as SMOL
from inspector.rules.samples import chat as chat

SHARED = Path(folder).resolve() if (folder := os.environ.get("INSPECTOR_TEST_DATA")) else None
GPT2 = "openai-community/gpt2"
AWKWARD_TEXTS = [
    "",
    " ",
    "  two  spaces  ",
    "line\r\nbreaks\n\n1. and\ttabs",
    "早上好, 世界 🦜 𰻞",
    "👩‍👩‍👧 e\u0301 ﬁ",
    "مرحبا שלום",
    "def f(x):\n    return {'a': x ** 2}\n",
    "<s>marked</s> <|im_end|>",
    "nul\x00 and \x1d",
]


@cache
def real(source, **settings):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(source, **settings)


def named(lane):
    """Ids are judged only by a tokenizer that is named."""
    return {"tokenizer": "builtin", **lane} if isinstance(lane, dict) else lane


def saved_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def shared_cases(name, kinds=""):
    """Each line of a shared case file as a parameter; one stand-in, which skips, when the folder is absent."""
    if SHARED is None:
        return [pytest.param(None, id="no-data")]
    cases = map(json.loads, (SHARED / "cases" / name).read_text(encoding="utf-8").rstrip("\n").split("\n"))
    return [pytest.param(case, id=case["id"]) for case in cases if case["id"].startswith(kinds)]
