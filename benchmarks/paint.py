"""Keystroke to paint, three lanes of 2,000 tokens, beside three `gr.HighlightedText`: python -m benchmarks.paint"""

import json
import statistics
import sys
from collections.abc import Iterator
from pydoc_data.topics import topics

from playwright.sync_api import Page, sync_playwright

import inspector
from benchmarks.timing import Line
from inspector.sharing.link import fragment
from tests.browser.harness import PATIENCE_SECONDS, chromium, served

SOURCES = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2", "google-bert/bert-base-uncased"]
TOKENS = 2000
_KEY = "~"
_WARM_UP = 2
# Resolves to the time from the next key press to the end of the frame in which every lane shows it.
_STOPWATCH = """([selector, key, wanted]) => {
  const lanes = () => [...document.querySelectorAll(selector)].map((part) => part.textContent).join("");
  window.painted = new Promise((resolve) => {
    let start;
    document.addEventListener("keydown", ({ timeStamp }) => (start = timeStamp), { once: true, capture: true });
    const observer = new MutationObserver(() => {
      if (lanes().split(key).length - 1 < wanted) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
    });
    observer.observe(document.body, { subtree: true, childList: true, characterData: true });
  });
}"""


def prose() -> str:
    """Paragraphs of Python's own manual, cut where the longest lane reaches `TOKENS`."""
    paragraphs = (" ".join(part.split()) for part in (topics["execmodel"] + topics["types"]).split("\n\n"))
    text = "\n".join(part for part in paragraphs if len(part) > 100 and _KEY not in part and part.isascii())
    lanes = inspector.inspect(text, *SOURCES).to_dict()["lanes"]
    return text[: min(lane["sequences"][0]["tokens"][TOKENS - 1]["end"] for lane in lanes)]


def press(page: Page, lanes: str, presses_so_far: int) -> float:
    """At the start of the text, which moves every token."""
    page.bring_to_front()
    page.get_by_label("Text", exact=True).evaluate("(box) => { box.focus(); box.setSelectionRange(0, 0); }")
    page.evaluate(_STOPWATCH, [lanes, _KEY, len(SOURCES) * (presses_so_far + 1)])
    page.keyboard.press(_KEY)
    seconds = page.evaluate("window.painted") / 1000
    page.wait_for_timeout(600)
    return seconds


def measure(presses: int = 15) -> Iterator[Line]:
    """The two pages take turns, so that a busy machine slows both alike."""
    text = prose()
    link = fragment(json.dumps({"example": {"text": text}, "lanes": [{"tokenizer": source} for source in SOURCES]}))
    baseline = (sys.executable, "-m", "benchmarks.highlighted_text", *SOURCES)
    with (
        served() as our_url,
        served(command=baseline) as their_url,
        sync_playwright() as playwright,
        chromium(playwright) as browser,
    ):
        ours, theirs = (browser.new_page(viewport={"width": 1280, "height": 800}) for _ in range(2))
        for page in (ours, theirs):
            page.set_default_timeout(PATIENCE_SECONDS * 1000)
        ours.goto(our_url + link)
        ours.wait_for_selector(f'.ti-aligned[style="--lanes:{len(SOURCES)}"]')
        theirs.goto(their_url)
        theirs.get_by_label("Text", exact=True).fill(text)
        theirs.wait_for_function(
            "(length) => document.querySelector('#lanes').textContent.length > length", arg=len(text)
        )
        ours.wait_for_selector(".ti-para:empty", state="detached")
        # The page opens at its first finding, and the key has to be in sight.
        ours.locator(".ti-tokens").evaluate("(box) => (box.scrollTop = 0)")
        rounds = [(press(ours, ".ti-tokens", n), press(theirs, "#lanes", n)) for n in range(_WARM_UP + presses)]
    seconds, their_seconds = map(statistics.median, zip(*rounds[_WARM_UP:], strict=True))
    work = f"Keystroke to paint, three lanes of {TOKENS:,} tokens"
    yield Line(work, "three `gr.HighlightedText`", seconds, their_seconds, 0.25)


if __name__ == "__main__":
    print(*(line.row for line in measure()))
