"""What one visitor can cost a public server: python -m benchmarks.public_costs [TOKENIZER]

The server is killed if it passes the cap. The run fails if a request past the limit is not refused, or if one that is
allowed, alone or twice at once, takes the server past 600 MB or 5 s of processor time. What another tokenizer than
`builtin` needs itself is allowed for.
"""

import json
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from gradio_client import Client
from gradio_client.exceptions import AppError

from inspector.core.access import LOCAL, MB, PUBLIC_LIMITS
from inspector.core.budget import weight
from inspector.core.case import Lane
from inspector.engines import load
from inspector.rules.samples import CHAT, chat
from tests.browser.harness import ROOT
from tests.visitors import Server, Visitor, public_server

CAP, MOST, MOST_SECONDS = 1500 * MB, 600 * MB, 5
TOKENS = PUBLIC_LIMITS.tokens or 0
LOOP = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
Case = tuple[dict[str, Any], list[dict[str, Any]]]


def cases(tokens: int, lanes: int, source: str) -> dict[str, Case]:
    """Each has about so many tokens over all its lanes, as the server counts them under this tokenizer."""
    each, plain = tokens // lanes, [{"tokenizer": source}] * lanes

    def ones(share: float) -> str:
        return "1 " * min(int(each * share / tokens_in("1 ", source)), 490_000)

    dashes = "-" * min(int((each - 100) / tokens_in("-", source)), 950_000)
    faulty = {"prompt": f"{ones(0.5)}</s> is: ", "completion": f"negative.{ones(0.5)}</s>"}
    repeating = f"{{{{ '1 ' * {len(ones(1)) // 2} }}}}{{{{ messages[1].content }}}}"
    return {
        "text": ({"text": ones(1)}, plain),
        "given ids": ({"input_ids": ids_of("1", source)[-1:] * min(each, 2 * TOKENS)}, plain),
        "choices": ({"input": ones(1 / 105)[:9800], "output": [f" {n}" for n in range(100)]}, plain),
        "pair": ({"prompt": ones(0.5), "chosen": " Yes", "rejected": " No"}, plain),
        "chat": (chat(*[ones(1 / 210)[:4800]] * 200), plain),
        "faults to fix": (faulty, [{**lane, "recipe": "joint"} for lane in plain]),
        "long tokens": (chat("Draw a line.", dashes), plain),
        "long tokens to fix": (
            {"prompt": "</s> is: ", "completion": f"negative {dashes}</s>"},
            [{**lane, "recipe": "joint", "max_length": 64} for lane in plain],
        ),
        "padding": (
            {"text": "a"},
            [{**lane, "options": {"pad_to_length": min(each, PUBLIC_LIMITS.padded_tokens)}} for lane in plain],
        ),
        "template": (CHAT, [{**lane, "template": repeating} for lane in plain]),
    }


def ids_of(text: str, source: str) -> list[int]:
    return load(Lane(tokenizer=source), LOCAL)[0].codec.encode(text).ids


@cache
def tokens_in(unit: str, source: str) -> float:
    text = unit * 4000
    return weight(text, len(ids_of(text, source))) / 4000


def ways(server: Server) -> dict[str, Callable[[Case], str]]:
    """Each returns the error, if there is one."""

    def endpoint(case: Case) -> str:
        try:
            client.predict({"example": case[0], "lanes": case[1]}, api_name="/inspect")
        except AppError as error:
            return str(error)
        return ""

    def page(function: str, case: Case) -> str:
        return visitor.call(function, example=json.dumps(case[0]), lanes=case[1]).get("error", "")

    visitor = Visitor(server)
    client = Client(server.url, verbose=False, analytics_enabled=False, token=False, headers=Visitor(server).headers)
    functions = ("show", "check_fixes", "as_picture", "as_markdown")
    return {"/inspect": endpoint, **{function: partial(page, function) for function in functions}}


@contextmanager
def watched(server: Server) -> Iterator[list[int]]:
    """The list ends with the peak of the largest of the server's processes."""
    peak, has_ended = [0], threading.Event()

    def watch() -> None:
        while not has_ended.wait(0.01):
            with suppress(psutil.NoSuchProcess):
                peak[0] = max(peak[0], *(one.memory_info().rss for one in (server.process, *server.process.children())))
            if peak[0] > CAP:
                server.process.kill()

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peak
    finally:
        has_ended.set()
        watcher.join()


def measured(server: Server, ask: Callable[[], str]) -> tuple[str, float, float, int]:
    """The error, the seconds by the clock and of the server's processor time, and the peak of memory."""
    with watched(server) as peak:
        start, used = time.monotonic(), sum(server.process.cpu_times()[:2])
        error = ask()
        return error, time.monotonic() - start, sum(server.process.cpu_times()[:2]) - used, peak[0]


def limits(server: Server, source: str) -> Iterator[bool]:
    asks = ways(server)
    for ask in asks.values():
        ask((CHAT, [{}]))
    before = server.process.memory_info().rss
    asks["show"](({"text": "a"}, [{"tokenizer": source}]))
    most = MOST + max(server.process.memory_info().rss - before, 0)
    print(f"{source}: {server.process.memory_info().rss // MB} MB at rest. The worst of {', '.join(asks)}:")
    for tokens, lanes in ((4 * 980_000, 4), (TOKENS * 99 // 100, 4), (TOKENS * 99 // 100, 1)):
        for name, case in cases(tokens, lanes, source).items():
            errors, *figures = zip(*(measured(server, partial(ask, case)) for ask in asks.values()), strict=True)
            seconds, busy, peak = map(max, figures)
            outcome = "refused" if all("limit of" in error for error in errors) else max(errors) or "answered"
            print(f"  {name} × {lanes}: {outcome} in {seconds:.2f} s ({busy:.2f} s of processor), {peak // MB} MB")
            yield outcome == ("refused" if tokens > TOKENS else "answered") and peak < most and busy < MOST_SECONDS
            if outcome == "answered":
                dearest = partial([*asks.values()][figures[1].index(busy)], case)
                error, _, busy, peak = measured(server, partial(two_at_once, dearest))
                print(f"    twice: {error or 'answered'} in {busy:.2f} s of processor, {peak // MB} MB")
                yield not error and peak < most and busy < MOST_SECONDS


def two_at_once(ask: Callable[[], str]) -> str:
    """All that one visitor may have under way."""
    with ThreadPoolExecutor(2) as pool:
        return max(done.result() for done in [pool.submit(ask), pool.submit(ask)])


def pastes(server: Server) -> Iterator[bool]:
    """As long as a request may be, and dear to parse."""
    visitor, count = Visitor(server), 1_700_000
    texts = {
        "printed as Python": f"{{'input_ids': [{'7,' * count}]}}",
        "bare ids": "7 " * count,
        "a log": f"input_ids:\n[{'7, ' * count}7]",
        "empty lists": f'{{"text": "a", "x": [{"[]," * count}[]]}}',
        "just too many printed ids": f"input_ids:\n[{'7, ' * (TOKENS // 2)}7]",
    }
    for name, text in texts.items():
        ask = partial(visitor.call, "show", example=text, lanes=[{}])
        error, seconds, busy, peak = measured(server, lambda: ask().get("error", ""))  # noqa: B023
        outcome = "refused" if "limit of" in error else error
        print(f"  {name}: {outcome} in {seconds:.2f} s ({busy:.2f} s of processor), {peak // MB} MB")
        yield "limit of" in error and peak < MOST


def audits(server: Server) -> Iterator[bool]:
    padded = {"options": {"pad_to_length": TOKENS // 4}}
    for name, row, lane in (
        ("long rows", "1 " * 490_000, {}),
        ("rows at the limit", "1 " * (TOKENS // 9), {}),
        ("padded rows", "a", padded),
    ):
        visitor = Visitor(server)
        visitor.upload_dataset({"rows.jsonl": (json.dumps({"text": row}) + "\n") * 24})
        error, seconds, _, peak = measured(server, lambda: visitor.audit(lanes=[lane] * 4).get("error", ""))  # noqa: B023
        print(f"  an audit of {name} × 4: {error or 'answered'} in {seconds:.1f} s, {peak // MB} MB")
        yield not error and peak < MOST


def saved_runs(server: Server) -> Iterator[bool]:
    run = json.loads((ROOT / "tests/golden/run-1.json").read_bytes())

    def opened(text: str) -> str:
        visitor = Visitor(server)
        if error := (answer := visitor.drop({"run.json": text})).get("error"):
            return error
        return visitor.call("show", example=answer["run"]["example"], lanes=answer["run"]["lanes"]).get("error", "")

    for tokens, is_allowed in ((TOKENS // 2, True), (8_000_000, False)):
        times, seen = tokens // 100, run["passes"][0]
        longer = {name: [row * times for row in seen[name]] for name in ("input_ids", "targets")}
        text = json.dumps({**run, "passes": [{**seen, **longer, "attention_mask": None, "masks": {}}]})
        error, _, busy, peak = measured(server, partial(opened, text))
        outcome = "refused" if "limit of" in error else error or "answered"
        print(f"  a saved run of {tokens:,} tokens: {outcome} in {busy:.1f} s of processor, {peak // MB} MB")
        yield outcome == ("answered" if is_allowed else "refused") and peak < MOST


def fairness(server: Server) -> Iterator[bool]:
    """The first visitor opens a new visit for each template, and claims another address each time."""

    def delay() -> float:
        start = time.monotonic()
        other.show(CHAT)
        return time.monotonic() - start

    other, address = Visitor(server), Visitor(server).address
    idle = statistics.median(delay() for _ in range(5))
    visits = [Visitor(server, address=f"198.51.100.{number}, {address}") for number in range(24)]
    with watched(server) as peak, ThreadPoolExecutor(len(visits)) as pool:
        slow = [pool.submit(visit.show, CHAT, {"template": f"{LOOP}{at}"}) for at, visit in enumerate(visits)]
        delays = []
        while not all(each.done() for each in slow):
            time.sleep(0.5)
            delays.append(delay())
    print(f"  Beside 24 slow templates, another visitor waits {max(delays):.2f} s, not {idle:.2f}, {peak[0] // MB} MB")
    yield max(delays) <= 3 * idle + PUBLIC_LIMITS.render_seconds and peak[0] < MOST


def main(source: str = "builtin") -> None:
    # The rate limit would end the measuring.
    with TemporaryDirectory() as home, public_server(Path(home), INSPECTOR_MAX_VISITOR_REQUESTS="100000") as server:
        others = () if source != "builtin" else (pastes, audits, saved_runs, fairness)
        if not all(
            [
                *limits(server, source),
                *(met for measure in others for met in measure(server)),
            ]
        ):
            sys.exit("A line above misses its target.")


if __name__ == "__main__":
    main(*sys.argv[1:])
