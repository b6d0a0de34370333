"""A whole audit beside a plain encoding loop, and at ten times the rows: python -m benchmarks.audit [ROWS]"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import cycle, islice
from operator import attrgetter
from pathlib import Path
from statistics import median_low
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import psutil

from benchmarks.timing import Line, data_folder, peak_bytes, with_bytecode

ROWS, ROUNDS = 20_000, 5
Chat = list[dict[str, str]]
_ROLES = {"human": "user", "gpt": "assistant", "function_call": "assistant", "observation": "user", "system": "system"}
# Each prints its seconds from the loaded tokenizer to the last row, and its tokens. Workers start within that time.
_AUDIT = """
import sys, time, inspector
data, tokenizer = sys.argv[1:]
inspector.inspect({"text": "a"}, tokenizer)
start = time.perf_counter()
tokens = inspector.audit(data, tokenizer, jobs=2).to_dict()["tokens"]["total"]
print(time.perf_counter() - start, tokens)
"""
_LOOP = """
import json, os, sys, time
os.environ["TOKENIZERS_PARALLELISM"] = "false"
from transformers import AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(sys.argv[2])
start, tokens = time.perf_counter(), 0
for line in open(sys.argv[1], encoding="utf-8"):
    tokens += len(tokenizer.apply_chat_template(json.loads(line)["messages"], tokenize=True)["input_ids"])
print(time.perf_counter() - start, tokens)
"""
_COMMAND = """
import json, sys
from contextlib import redirect_stdout
from io import StringIO
from inspector.cli import main
with redirect_stdout(output := StringIO()):
    main(["audit", sys.argv[1], "-t", sys.argv[2], "--jobs", "2", "--json", "--no-project"])
print(0, json.loads(output.getvalue())["tokens"]["total"])
"""
_SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Cost(NamedTuple):
    seconds: float
    tokens: int
    peak_bytes: int
    """Resident, of the process and its workers together."""
    processor_seconds: float


def measure(rows: int = ROWS) -> Iterator[Line]:
    data = data_folder()
    tokenizer, peer = data / "tokenizers" / "qwen2", "a one-core loop of `apply_chat_template(tokenize=True)`"
    with TemporaryDirectory() as folder:
        path = Path(folder, "rows.jsonl")
        _save(path, instructions(data), rows)
        yield _with_start_up(path, rows, peer)
        for kind, chats, most in (("short instructions", instructions(data), None), ("chats", _chats(data), 1)):
            _save(path, chats, rows)
            ours, theirs = _in_turns(_AUDIT, path, tokenizer)
            work = f"`audit` on two cores, {rows:,} {kind} of {ours.tokens / rows:.0f} tokens on average, all rules"
            yield Line(work, peer, ours.seconds, theirs.seconds, most)
        yield from _at_ten_times(path, chats, tokenizer)


def _at_ten_times(path: Path, chats: list[Chat], tokenizer: Path) -> Iterator[Line]:
    """In processor time, less that of a small audit: what starting takes would hide how the rest grows."""

    def cost(passes: int) -> Cost:
        _save(path, chats, passes * len(chats))
        return _cost(_AUDIT, path, tokenizer)

    # Other load only ever adds time, so each size counts with its best round.
    rounds = [[*map(cost, (4, 20, 164))] for _ in range(ROUNDS)]
    fixed, small, large = (min(costs, key=attrgetter("processor_seconds")) for costs in zip(*rounds, strict=True))
    further = (it.processor_seconds - fixed.processor_seconds for it in (large, small))
    yield Line(f"`audit` of {160 * len(chats):,} further chats, in processor time", "a tenth of them", *further, 11)
    yield Line(
        "Its peak memory, with its workers", "the same", large.peak_bytes / 1e6, small.peak_bytes / 1e6, 1.3, "MB"
    )


def _with_start_up(path: Path, rows: int, peer: str) -> Line:
    ours, theirs = _in_turns(_COMMAND, path, _SMOL, is_whole=True)
    work = f"`inspector audit` on two cores, {rows:,} one-turn Alpaca chats, SmolLM2, all rules, whole process"
    return Line(work, f"{peer}, whole process", ours.seconds, theirs.seconds, 1 / 1.25)


def _in_turns(script: str, path: Path, tokenizer: Path | str, *, is_whole: bool = False) -> tuple[Cost, Cost]:
    turns = [[_cost(side, path, tokenizer, is_whole=is_whole) for side in (script, _LOOP)] for _ in range(ROUNDS)]
    ours, theirs = map(median_low, zip(*turns, strict=True))
    if ours.tokens != theirs.tokens:
        sys.exit(f"The audit counts {ours.tokens:,} tokens and the loop {theirs.tokens:,}.")
    return ours, theirs


def _demo(data: Path, *names: str) -> list[dict[str, Any]]:
    folder = data / "datasets" / "llama-factory"
    return [row for name in names for row in json.loads((folder / f"{name}_demo.json").read_bytes())]


def _chats(data: Path) -> list[Chat]:
    """Every conversation of LLaMA-Factory's demo data. A preference row ends with its chosen reply."""
    rows = _demo(data, "dpo_en", "dpo_zh", "glaive_toolcall_en", "glaive_toolcall_zh")
    turns = [[*row["conversations"], *filter(None, [row.get("chosen")])] for row in rows]
    renamed = [[{"role": _ROLES[turn["from"]], "content": turn["value"]} for turn in chat] for chat in turns]
    return [*renamed, *(row["messages"] for row in _demo(data, "kto_en"))]


def instructions(data: Path) -> list[Chat]:
    return [
        [
            {"role": "user", "content": "\n".join(filter(None, [row["instruction"], row["input"]]))},
            {"role": "assistant", "content": row["output"]},
        ]
        for row in _demo(data, "alpaca_en", "alpaca_zh")
    ]


def _save(path: Path, chats: list[Chat], rows: int) -> None:
    """The chats repeat. Neither side remembers a row, but both remember words, which this flatters."""
    lines = [json.dumps({"messages": chat}, ensure_ascii=False) + "\n" for chat in chats]
    with path.open("w", encoding="utf-8") as file:
        file.writelines(islice(cycle(lines), rows))


def _cost(script: str, data: Path, tokenizer: Path | str, *, is_whole: bool = False) -> Cost:
    quiet = {**with_bytecode(), "TRANSFORMERS_VERBOSITY": "error"}
    started, used = time.perf_counter(), sum(os.times()[2:4])
    with psutil.Popen([sys.executable, "-c", script, data, tokenizer], stdout=subprocess.PIPE, env=quiet) as process:
        peak = peak_bytes(process)
        seconds, tokens = process.stdout.read().split()
    return Cost(
        time.perf_counter() - started if is_whole else float(seconds), int(tokens), peak, sum(os.times()[2:4]) - used
    )


if __name__ == "__main__":
    for line in measure(*map(int, sys.argv[1:])):
        print(line.row, flush=True)
