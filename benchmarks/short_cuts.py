"""What an audit would cost without each short cut, in instructions: python -m benchmarks.short_cuts

Most of them save less than a shared machine's times vary, so Valgrind counts instead. It needs Linux.
"""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from unittest.mock import patch

from jinja2.sandbox import ImmutableSandboxedEnvironment

import inspector
from benchmarks.audit import _SMOL, _chats, _save, instructions
from benchmarks.timing import data_folder
from inspector.core.case import Lane
from inspector.dataset.judging import chunks, judge_chunk
from inspector.dataset.request import Request
from inspector.dataset.run import DataAudit
from inspector.dataset.transfer import done_alone, packed, unpacked
from inspector.engines.known_words import KnownWords, library_ids
from inspector.engines.spelling import SpanTable, spans_from_lengths
from inspector.engines.tokenizers_backend import TokenizersCodec
from inspector.templates import lane_tokenizer, sandbox, skeleton

ROWS = 128


@cache
def _remembered_bytes(table):
    return cache(table._token_bytes)


def _spans_by_bytes(table, text, ids):
    pieces = [*map(_remembered_bytes(table), ids)]
    return spans_from_lengths(text, ids, map(len, pieces)) if b"".join(pieces) == text.encode() else None


PLAIN_WAYS = {
    "`agreement`": (lane_tokenizer, "ids_under", lambda other, known, text, own: other.codec.encode(text).ids),
    "`_spelt_out`": (TokenizersCodec, "_spelt_out", lambda codec, texts: [None] * len(texts)),
    "`SpanTable`": (SpanTable, "spans", _spans_by_bytes),
    "`KnownWords`": (KnownWords, "ids", lambda words, texts: library_ids(words._backend, texts)),
    "`skeleton`": (skeleton, "_gaps", lambda renderer, roles: ()),
    "`_Sandbox.getattr`": (sandbox._Sandbox, "getattr", ImmutableSandboxedEnvironment.getattr),
}


def _instructions_of(work: Callable[[], object], folder: Path) -> int:
    """A child starts with its parent's count, so one that does nothing is taken off."""

    def total(task: Callable[[], object]) -> int:
        if not (child := os.fork()):
            task()
            os._exit(0)
        os.waitpid(child, 0)
        return int(re.search(r"summary: (\d+)", (folder / str(child)).read_text())[1])

    return total(work) - total(lambda: None)


def _surcharges(data: Path, tokenizer: str) -> list[str]:
    audit = DataAudit(str(data), Request([Lane(tokenizer=tokenizer)]))
    plan, chunk = unpacked(packed(audit.plan)), next(chunks(audit.records()))
    work, counts = partial(done_alone, plan, judge_chunk, chunk, is_careful=False), []
    for way in (None, *PLAIN_WAYS.values()):
        with patch.object(*way) if way else nullcontext():
            work()
            counts.append(_instructions_of(work, data.parent))
    return [f"+{count / counts[0] - 1:.0%}" for count in counts[1:]]


def main() -> None:
    data = data_folder()
    workloads = {_SMOL: instructions, str(data / "tokenizers" / "qwen2"): _chats}
    if sys.argv[1:]:
        columns = [_surcharges(Path(sys.argv[1], f"{at}.jsonl"), tokenizer) for at, tokenizer in enumerate(workloads)]
        for row in zip(PLAIN_WAYS, *columns, strict=True):
            print(f"| {' | '.join(row)} |")
        return
    with TemporaryDirectory() as folder:
        for at, (tokenizer, chats) in enumerate(workloads.items()):
            _save(Path(folder, f"{at}.jsonl"), Random(0).sample(chats(data), ROWS), ROWS)
            inspector.inspect("a", tokenizer)  # It is then stored, and Valgrind need not import transformers.
        valgrind = ["valgrind", "-q", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={folder}/%p"]
        command = [*valgrind, sys.executable, "-m", "benchmarks.short_cuts", folder]
        subprocess.run(command, check=True, env={**os.environ, "TOKENIZERS_PARALLELISM": "false"})


if __name__ == "__main__":
    main()
