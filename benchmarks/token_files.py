"""An audit of 100 million ids beside counting them: python -m benchmarks.token_files"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

import inspector
from benchmarks.audit import instructions
from benchmarks.timing import Line, data_folder, peak_bytes, side_by_side
from inspector.core.access import LOCAL
from inspector.core.case import Lane
from inspector.engines import load

TOKENS, SOURCE = 100_000_000, "openai-community/gpt2"


def measure() -> Iterator[Line]:
    engine = load(Lane(tokenizer=SOURCE), LOCAL)[0]
    texts = (reply["content"] for _, reply in instructions(data_folder()))
    ids = [token for text in texts for token in (*engine.codec.encode(text).ids, engine.eos_id)]
    with TemporaryDirectory() as folder:
        np.resize(np.array(ids, np.uint16), TOKENS).tofile(path := Path(folder, "train.bin"))
        times = side_by_side(
            lambda: inspector.audit(path, SOURCE), lambda: np.bincount(np.fromfile(path, np.uint16)), 3
        )
        yield Line("`audit` of a file of 100 million ids", "`numpy.bincount`", *times, 10)
        command = [sys.executable, "-m", "inspector", "audit", path, "-t", SOURCE, "--json", "--no-project"]
        with Path(folder, "audit.json").open("w+") as output, psutil.Popen(command, stdout=output) as process:
            peak = peak_bytes(process)
            output.seek(0)
            assert json.load(output)["tokens"]["total"] == TOKENS
    yield Line("Its peak memory, as a command", "the bound", peak / 1e6, 500, 1, "MB")


if __name__ == "__main__":
    for line in measure():
        print(line.row, flush=True)
