"""What a long chat takes, and what a local server keeps: python -m benchmarks.memory"""

import json
import sys
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import inspector
from benchmarks.timing import Line, data_folder
from inspector.core.access import MB
from inspector.rules.samples import CHAT, chat
from tests.visitors import Visitor, public_server

_SENTENCE = "A bowline makes a loop that will not slip, and it is easy to untie after a load. "


def measure() -> Iterator[Line]:
    peaks = [_peak_of_chat(messages) / MB for messages in (800, 80)]
    yield Line(
        "Python's peak memory for a chat of 800 messages under `joint`", "one of 80", peaks[0], peaks[1], 11, "MB"
    )
    work = "A local server after 30 jobs, each with a tokenizer of its own and an audit in a new tab"
    yield Line(work, "the bound", _server_after(30) / MB, 1000, 1, "MB")


def _peak_of_chat(messages: int) -> int:
    inspector.inspect(CHAT, {"recipe": "joint"})
    tracemalloc.start()
    inspector.inspect(chat(*[_SENTENCE * 2 + "Yes."] * messages), {"recipe": "joint"})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _server_after(jobs: int) -> int:
    folders = [data_folder() / "tokenizers" / name for name in ("qwen2", "llama2", "mistral-json")]
    command = (sys.executable, "-m", "inspector", "--no-browser")
    with TemporaryDirectory() as home, public_server(Path(home), command) as server:
        for job in range(jobs):
            visitor, folder = Visitor(server, is_local=True), folders[job % len(folders)]
            lane = {"tokenizer": visitor.upload({path.name: path.read_bytes() for path in folder.iterdir()})}
            visitor.upload_dataset({"rows.jsonl": (json.dumps(CHAT) + "\n") * 50})
            answers = (
                visitor.show(CHAT, lane),
                visitor.audit(lanes=[lane]),
                visitor.call("search_vocabulary", lane=lane),
            )
            if errors := [answer["error"] for answer in answers if "error" in answer]:
                sys.exit(errors[0])
        return server.process.memory_info().rss


if __name__ == "__main__":
    for line in measure():
        print(line.row, flush=True)
