"""What `inspector run` adds to the time that a command needs for its first step: python -m benchmarks.run"""

import json
import shlex
import sys
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory

import psutil

from benchmarks.audit import ROWS, instructions
from benchmarks.timing import Line, data_folder, peak_bytes, side_by_side, with_bytecode
from inspector.rules.samples import SMOL, chat
from scripts.trainer_environments import built

# The bare command leaves at the moment when the optimizer would change a weight, and skips all clean-up.
_SCRIPT = f"""
import os, sys
from datasets import load_dataset
from transformers import TrainerCallback
from trl import SFTConfig, SFTTrainer

class Leave(TrainerCallback):
    def on_pre_optimizer_step(self, *args, **kwargs):
        os._exit(0)

settings = {{name: int(number) for name, number in (word.split("=") for word in sys.argv[1:])}}
config = SFTConfig("out", use_cpu=True, bf16=False, report_to="none", **settings)
data = load_dataset("json", data_files="chats.jsonl", split="train")
SFTTrainer({SMOL!r}, args=config, train_dataset=data, callbacks=[Leave()]).train()
"""
_OURS = [sys.executable, "-m", "inspector", "run", "--fail-on", "never"]
_FEW_ROWS = 8


def measure() -> Iterator[Line]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "train.py").write_text(_SCRIPT)
        _save_chats(folder, _FEW_ROWS)
        yield _line(f"`run` on TRL's SFT of SmolLM2-135M, {_FEW_ROWS} short chats", folder, [], [], 1.2)
        yield _line("The same, packed", folder, [], ["packing=1", "max_length=256"], 1.2)
        yield _line("The same, unpacked, with `--no-weights`", folder, ["--no-weights"], [], 1.2)
        _save_chats(folder, ROWS)
        yield _line(f"`run` on {ROWS:,} one-turn Alpaca chats, all judged", folder, [], [], 1.5, rounds=1)
        yield _line("The same in batches of 2, not 8", folder, [], ["per_device_train_batch_size=2"], 1.5, rounds=1)
        small = _peak_megabytes(folder, ROWS)
        _save_chats(folder, 10 * ROWS)
        yield Line("Its peak memory with 10× the chats", "itself", _peak_megabytes(folder, 10 * ROWS), small, 1.3, "MB")


def _save_chats(folder: Path, rows: int) -> None:
    """Each has its number, since a text that repeats is stored only once."""
    chats = instructions(data_folder()) if rows > _FEW_ROWS else [chat("Name a knot.", "Bowline.")["messages"]]
    with (folder / "chats.jsonl").open("w", encoding="utf-8") as file:
        for number, (asked, reply) in zip(range(rows), cycle(chats)):
            print(json.dumps(chat(f"{number}. {asked['content']}", reply["content"])), file=file)


def _line(work: str, folder: Path, flags: list[str], arguments: list[str], most: float, rounds: int = 3) -> Line:
    bare = _bare(*arguments)
    times = side_by_side(lambda: _run(folder, [*_OURS, *flags, "--", *bare]), lambda: _run(folder, bare), rounds)
    return Line(work, "The bare command, to its first step", *times, most)


def _bare(*arguments: str) -> list[str]:
    return [str(built("new") / "python"), "train.py", *arguments]


def _peak_megabytes(folder: Path, rows: int) -> float:
    """The stand-in keeps a model's memory from hiding ours."""
    return _run(folder, [*_OURS, "--no-weights", "--rows", str(rows), "--", *_bare("max_length=256")]) / 1e6


def _run(folder: Path, command: list[str]) -> int:
    """Its peak memory. No dataset is cached yet."""
    with TemporaryDirectory() as cache:
        variables = {**with_bytecode(), "HF_HUB_DISABLE_TELEMETRY": "1", "HF_DATASETS_CACHE": cache}
        process = psutil.Popen(command, cwd=folder, env=variables, stdout=DEVNULL, stderr=DEVNULL)
        peak = peak_bytes(process)
    if process.returncode:
        sys.exit(f"{shlex.join(command)} ended with status {process.returncode}.")
    return peak


if __name__ == "__main__":
    for line in measure():
        print(line.row, flush=True)
