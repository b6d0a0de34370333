"""Measures every line in one run, and writes the table into docs/performance.md: python -m benchmarks"""

import platform
import re
from importlib.metadata import version
from itertools import chain
from pathlib import Path

from benchmarks import audit, core, memory, paint, run, token_files, weights
from inspector.dataset.processes import usable_cores

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_TABLE = re.compile(r"(?<=<!-- measured -->\n).*(?=<!-- end -->)", re.DOTALL)
_PEERS = ("transformers", "tokenizers", "tiktoken", "gradio")


def _processor() -> str:
    about = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", about.read_text()) if about.exists() else None
    return named[1] if named else platform.machine()


def main() -> None:
    rows = ["| Work | Beside | Ours | Theirs | Ratio | Target |", "|---|---|---|---|---|---|"]
    for line in chain.from_iterable(it.measure() for it in (core, paint, audit, token_files, memory, weights, run)):
        rows.append(line.row)
        print(line.row, flush=True)
    libraries = ", ".join(f"{name} {version(name)}" for name in _PEERS)
    system = f"{usable_cores()} cores ({_processor()}), {platform.system()}, Python {platform.python_version()}"
    table = "\n".join(rows) + f"\n\nOne run on {system}; {libraries}.\n"
    PAGE.write_text(_TABLE.sub(lambda _: table, PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
