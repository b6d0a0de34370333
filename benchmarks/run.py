"""What `inspector run` adds to the time that a command needs for its first step: python -m benchmarks.run"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Line, side_by_side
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

config = SFTConfig("out", use_cpu=True, bf16=False, report_to="none", max_length=256, packing="packed" in sys.argv)
data = load_dataset("json", data_files="chats.jsonl", split="train")
SFTTrainer({SMOL!r}, args=config, train_dataset=data, callbacks=[Leave()]).train()
"""
_CHATS = [chat(f"What is {number} squared?", f"{number} times {number} is {number**2}.") for number in range(8)]
_ROUNDS = 3


def measure() -> Iterator[Line]:
    with TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(_SCRIPT)
        Path(folder, "chats.jsonl").write_text("\n".join(map(json.dumps, _CHATS)))
        yield _line("`run` on TRL's SFT of SmolLM2-135M", folder, [], [])
        yield _line("The same, packed", folder, [], ["packed"])
        yield _line("The same, unpacked, with `--no-weights`", folder, ["--no-weights"], [])


def _line(work: str, folder: str, flags: list[str], arguments: list[str]) -> Line:
    bare = [str(built("new") / "python"), "train.py", *arguments]
    variables = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1"}

    def start(command: list[str]) -> None:
        subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=True)

    ours = [sys.executable, "-m", "inspector", "run", *flags, "--", *bare]
    times = side_by_side(lambda: start(ours), lambda: start(bare), _ROUNDS)
    return Line(work, "The bare command, to its first step", *times, 1.2)


if __name__ == "__main__":
    for line in measure():
        print(line.row, flush=True)
