"""Visitors who all type at once on a public server: python -m benchmarks.visitors [VISITORS] [SECONDS]"""

import json
import re
import secrets
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from inspector.web import gallery
from tests.visitors import Server, Visitor, public_server

_KEY_SECONDS = 0.2
_LANES = gallery.OPENING.case["lanes"]


def type_for(server: Server, seconds: float, is_chat: bool) -> list[float]:
    """As the page does: one request in flight, and fixes checked in a pause. Returns each answer's delay."""
    visitor, name, text = Visitor(server), f"visitor-{secrets.token_hex(4)}", ""
    lanes = [{**lane, "recipe": "offsets"} if is_chat else lane for lane in _LANES]
    lanes = [{**lane, "name": name} for lane in lanes]
    delays, end = [], time.monotonic() + seconds
    for key in cycle("The pier is past the old market. "):
        text += key
        turns = [{"role": "user", "content": text}, {"role": "assistant", "content": "Thanks."}]
        example = {"messages": turns} if is_chat else {"prompt": text, "completion": "negative."}
        if (start := time.monotonic()) > end:
            break
        answer = visitor.show(example, *lanes)
        delays.append(time.monotonic() - start)
        if "error" in answer or any(lane["error"] for lane in answer["lanes"]):
            raise SystemExit(f"A visitor got an error: {answer.get('error') or answer['lanes']}")
        if set(re.findall(r"visitor-\w{8}", answer["html"])) != {name}:
            raise SystemExit("A visitor got another's result.")
        if key == " " and "fixes" not in visitor.call("check_fixes", example=json.dumps(example), lanes=lanes):
            raise SystemExit("A visitor's fixes were not checked.")
        time.sleep(max(start + _KEY_SECONDS - time.monotonic(), 0))
    return delays


def megabytes(server: Server) -> int:
    total = 0
    for process in (server.process, *server.process.children()):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total // 1_000_000


def main(visitors: int = 20, seconds: int = 60) -> None:
    with TemporaryDirectory() as home, public_server(Path(home)) as server, ThreadPoolExecutor(visitors) as pool:
        Visitor(server).call("load_lane", lane=_LANES[-1])
        type_for(server, 2, is_chat=True)
        memory = [megabytes(server)]
        typing = [pool.submit(type_for, server, seconds, number % 2 == 1) for number in range(visitors)]
        while not all(visitor.done() for visitor in typing):
            time.sleep(1)
            memory.append(megabytes(server))
        delays = [delay * 1000 for visitor in typing for delay in visitor.result()]
    print(f"{visitors} visitors, {seconds} s: {len(delays):,} answers, no error, none of another visitor")
    slow = statistics.quantiles(delays, n=20)[-1]
    print(f"ms: median {statistics.median(delays):.0f}, 95% {slow:.0f}, most {max(delays):.0f}")
    print(f"MB, with the template workers: {memory[0]} before, {max(memory)} at most, {memory[-1]} after")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
