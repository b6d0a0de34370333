"""The engine, `inspect` and the command, each beside its peer: python -m benchmarks.core"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import tiktoken.load
from transformers import AutoTokenizer

import inspector
from benchmarks.timing import Line, data_folder, side_by_side, with_bytecode
from inspector.engines.split_rules import QWEN2
from inspector.rules.samples import SMOL

DOCUMENT_BYTES = 3000
CALL_CHARACTERS = 2000


def measure() -> Iterator[Line]:
    data = data_folder()
    yield _encoding(data)
    yield _encoding_prose(data)
    yield _loading(data)
    yield from _inspecting(data)
    yield _starting("`inspector show --text hi`, whole process", "builtin", 0.3)
    yield _starting("The same with SmolLM2 from the Hub, the second time", SMOL, 0.5)
    yield _starting("The same with a folder of Qwen2, the second time", str(data / "tokenizers" / "qwen2"), 0.5)


def _texts(data: Path) -> list[str]:
    """English, Chinese and code."""
    sets = [data / "datasets" / "llama-factory" / f"alpaca_{language}_demo.json" for language in ("en", "zh")]
    prose = ["\n".join(row["output"] for row in json.loads(path.read_bytes())) for path in sets]
    return [*prose, Path(argparse.__file__).read_text(encoding="utf-8")]


def _encoding(data: Path) -> Line:
    ranks = tiktoken.load.load_tiktoken_bpe(str(data / "tokenizers" / "qwen1-tiktoken" / "qwen.tiktoken"))
    bpe = tiktoken.Encoding("qwen", pat_str=QWEN2, mergeable_ranks=ranks, special_tokens={})
    lpe = inspector.Lpe([*sorted(ranks, key=ranks.__getitem__), b""], unk=len(ranks))
    documents = [
        text.encode()[start : start + DOCUMENT_BYTES].decode(errors="ignore")
        for text in _texts(data)
        for start in range(0, 20 * DOCUMENT_BYTES, DOCUMENT_BYTES)
    ]
    times = side_by_side(lambda: [*map(lpe.encode, documents)], lambda: [*map(bpe.encode_ordinary, documents)], 30)
    work = "`Lpe.encode`, 60 documents of 3 KB: English, Chinese and code"
    return Line(work, "tiktoken on the same vocabulary", *times, 1 / 1.5)


def _encoding_prose(data: Path) -> Line:
    lpe = inspector.Lpe.from_vocabs_txt((data / "lpe" / "fm9g-8b" / "vocabs.txt").read_bytes(), unescape=True)
    ranks = {lpe.decode(token): token for token in range(lpe.vocab_size)}
    bpe = tiktoken.Encoding("fm9g", pat_str=QWEN2, mergeable_ranks=ranks, special_tokens={})
    calls = [
        text[at : at + CALL_CHARACTERS] for text in _texts(data)[:2] for at in range(0, len(text), CALL_CHARACTERS)
    ]
    times = side_by_side(lambda: [*map(lpe.encode, calls)], lambda: [*map(bpe.encode_ordinary, calls)], 30)
    work = "`Lpe.encode`, `fm9g-8b`, Alpaca answers in English and Chinese, 2,000 characters a call"
    return Line(work, "tiktoken on the same vocabulary", *times, 1 / 1.5)


def _loading(data: Path) -> Line:
    path = data / "lpe" / "fm9g-8b" / "vocabs.txt"
    times = side_by_side(
        # Its automaton is built for the first long text.
        lambda: inspector.Lpe.from_vocabs_txt(path.read_bytes(), unescape=True).encode("a" * 1000),
        lambda: AutoTokenizer.from_pretrained(data / "tokenizers" / "qwen2"),
        5,
    )
    return Line("Loading a `vocabs.txt` of 119,696 pieces", "`AutoTokenizer` loading Qwen2", *times, 1)


def chat_of(text: str, messages: int) -> dict[str, Any]:
    size = len(text) // messages
    parts = [text[at * size : (at + 1) * size].strip() for at in range(messages)]
    return {"messages": [{"role": ("user", "assistant")[at % 2], "content": part} for at, part in enumerate(parts)]}


def _inspecting(data: Path) -> Iterator[Line]:
    folder = data / "tokenizers" / "qwen2"
    tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(_texts(data)[0]).input_ids
    short, long = (str(tokenizer.decode(ids[:tokens])) for tokens in (1930, 19_300))
    chat = chat_of(short, 10)

    def inspecting(example: dict[str, Any]) -> partial[inspector.Report]:
        return partial(inspector.inspect, example, str(folder))

    plain = partial(tokenizer.apply_chat_template, chat["messages"], tokenize=True)
    work, peer = "`inspect`, one lane, a chat of 2,000 tokens in 10 messages", "`apply_chat_template(tokenize=True)`"
    yield Line(f"{work}, all rules", peer, *side_by_side(inspecting(chat), plain, 60), 6)
    yield Line("The same, then `to_dict()`", peer, *side_by_side(lambda: inspecting(chat)().to_dict(), plain, 60), None)
    times = side_by_side(inspecting(chat_of(long, 10)), inspecting(chat), 20)
    yield Line("`inspect` with 10× the text", "itself", *times, 15)
    times = side_by_side(inspecting(chat_of(short, 200)), inspecting(chat_of(short, 20)), 20)
    yield Line("`inspect`, the same text in 200 messages", "in 20 messages", *times, 10)


def _starting(work: str, source: str, most: float) -> Line:
    def python(*arguments: str) -> None:
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=with_bytecode())

    times = side_by_side(
        partial(python, "-m", "inspector", "show", "--text", "hi", "-t", source),
        partial(python, "-c", "from transformers import AutoTokenizer"),
        7,
    )
    return Line(work, "importing `AutoTokenizer`", *times, most)


if __name__ == "__main__":
    for line in measure():
        print(line.row, flush=True)
