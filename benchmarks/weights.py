"""The memory of `inspector check` on a model of Qwen2-72B's size: python -m benchmarks.weights"""

import json
import os
import shutil
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import Line, data_folder

ROWS, WIDTH, ROWS_AT_ONCE, MOST_MB = 152_064, 8192, 1024, 500
TABLES = ("model.embed_tokens.weight", "lm_head.weight")


def measure() -> Iterator[Line]:
    with TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(data_folder() / "tokenizers" / "qwen2", Path(scratch, "model")))
        _write_tables(folder / "model.safetensors")
        command = [sys.executable, "-m", "inspector", "check", str(folder), "--weights", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"HF_ASSETS_CACHE": scratch}) as check:
            assert check.stdout is not None
            tables = json.load(check.stdout)["weights"]["tables"]
            peak = os.wait4(check.pid, 0)[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    assert [table["rows"] for table in tables] == [ROWS] * len(TABLES)
    work = "Peak memory of a first `check`, with 5 GB of embeddings in two tables"
    yield Line(work, "the bound", peak / 1e6, MOST_MB, 1, "MB")


def _write_tables(path: Path) -> None:
    size, chance = 2 * ROWS * WIDTH, np.random.default_rng(0)
    header = {
        name: {"dtype": "BF16", "shape": [ROWS, WIDTH], "data_offsets": [at * size, (at + 1) * size]}
        for at, name in enumerate(TABLES)
    }
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text := json.dumps(header).encode())) + text)
        for _ in range(len(TABLES) * ROWS // ROWS_AT_ONCE):
            # Any sign and digits, with one exponent.
            file.write((chance.integers(0, 2**16, ROWS_AT_ONCE * WIDTH, np.uint16) & 0x807F | 0x3C00).tobytes())


if __name__ == "__main__":
    for line in measure():
        print(line.row, flush=True)
