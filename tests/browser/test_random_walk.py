"""Whatever the user has done, the result depends only on the inputs that the page shows.

After each step it equals what the Python API makes of those inputs. At the end, it equals that of a fresh page into
which they are entered. INSPECTOR_WALKS=50 takes more walks.
"""

import json
import os
import random
import re

import pytest

import inspector
from inspector.core.case import Overrides, parse_lane
from inspector.core.controls import on_page
from inspector.core.errors import InspectorError
from inspector.dataset.sources import SAMPLES
from inspector.inputs.pasted import read_pasted
from inspector.views.audit_html import audit_html
from inspector.views.report_html import View, report_html
from tests.browser.harness import (
    as_file,
    choose,
    drop,
    edit_lane,
    enter,
    open_panel,
    open_sample,
    opened,
    paste_example,
    press,
    reload,
    set_trainer,
    settle,
    setup,
    show_tab,
)
from tests.support import chat

STEPS = 30
ROWS = [
    chat("Which way?", "Left. "),
    {"prompt": "The pier is: ", "completion": "north of the old market."},
    {"instruction": "Greet.", "chosen": "Hello there.", "rejected": "No."},
    {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yo"}]},
]
DATASETS = {
    **{f"rows-{number}.jsonl": [row] * 3 for number, row in enumerate(ROWS)},
    "own-names.jsonl": [{"Dialog": [{"role": "me", "content": "Hi"}, {"role": "bot", "content": "Yo"}]}] * 2,
}
CONFIGS = [
    "stage: sft\ntemplate: chatml\ncutoff_len: 12",
    "model_name_or_path: builtin\nmax_length: 64\nassistant_only_loss: true",
    "sequence_len: 99\nspecial_tokens: {eos_token: <pad>}\nchat_template: jinja\n"
    "chat_template_jinja: '{% for m in messages %}{{ m.content }}<pad>{% endfor %}'",
]
STORIES = ["The dataset that empties", "A fine-tune that never stops", "A healthy chat", "eos-masked"]
MAPPINGS = {"Column Dialog": "messages", "Role bot": "assistant", "Role me": "user"}
# Fixes and charts arrive later, and are the same function of the same inputs.
RESULT = """(html) => {
  const shown = html === null ? document.querySelector("#ti-report, #ti-audit") : document.createElement("div");
  if (!shown || shown.matches(".ti-stale")) return null;
  const copy = shown.cloneNode(true);
  if (html !== null) copy.innerHTML = html;
  copy.querySelectorAll(".ti-para:empty").forEach((later) => (later.innerHTML = later.firstChild.data));
  const later = ".ti-remedy, .ti-code button, .ti-lengths, .ti-chart, #ti-repair";
  copy.querySelectorAll(later).forEach((part) => part.remove());
  copy.querySelectorAll("[data-at]").forEach((chip) => chip.append(` ${chip.title}, `));
  return copy.textContent;
}"""
LANE = """(form) => {
  const labels = [...form.querySelectorAll(".ti-lane-fields label")];
  const field = (name) => labels.find((label) => label.textContent.startsWith(name)).control.value;
  const tags = [...form.querySelectorAll(".ti-tags li")].map((tag) => [tag.textContent.split(" = ")[0], tag.title]);
  return [field("Tokenizer"), field("Trainer"), field("Length limit"), tags, form.textContent.includes("Your own")];
}"""


def actions(page, chance):
    """Each is a locator for what must be there to do it, and the doing."""

    def click(name, within=page):
        found = within.get_by_role("button", name=name, disabled=False).locator("visible=true")
        return found, lambda: found.nth(chance.randrange(found.count())).click()

    def map_a_name():
        for name, usual in MAPPINGS.items():
            if page.get_by_role("combobox", name=name, exact=True).count() and chance.random() < 0.8:
                choose(page, name, f"read as {usual}")
                settle(page)

    def drop_a_dataset():
        name = chance.choice([*DATASETS])
        drop(page, as_file(name, DATASETS[name]))

    def change_shape():
        """Until a key is pressed, the JSON would show the example as it was before."""
        choose(page, "Shape of the example", chance.choice(shapes))
        settle(page)
        texts.last.press(" ")

    def lane():
        others = page.get_by_role("button", name="Edit lane").all()
        return edit_lane(page, chance.choice(others).get_attribute("aria-label")[-1]) if others else setup(page)

    always, example, texts = page.locator(".ti-top"), page.locator("#ti-example"), page.locator("#ti-example textarea")
    trainers = [None, "trl", "llama-factory", "llama-factory@0.7.1", "axolotl", "joint"]
    shapes = ["Chat", "Prompt and answer", "Text", "Paste or JSON"]
    return {
        "tab": (always, lambda: show_tab(page, chance.choice(["Inspect", "Dataset"]))),
        "sample": (always, lambda: open_sample(page, chance.choice(STORIES))),
        "trainer": (always, lambda: set_trainer(setup(page), chance.choice(trainers))),
        "other trainer": (always, lambda: set_trainer(lane(), chance.choice(trainers))),
        "limit": (always, lambda: enter(lane(), "Length limit", chance.choice(["", 9, 40]))),
        "config": (always, lambda: drop(page, as_file("train.yaml", chance.choice(CONFIGS)))),
        "dataset": (always, drop_a_dataset),
        "reload": (always, lambda: reload(page)),
        "paste": (example, lambda: paste_example(page, chance.choice(ROWS))),
        "shape": (example, change_shape),
        "type": (texts, lambda: texts.last.press_sequentially(chance.choice([" ", "so"]))),
        "map": (page.get_by_role("combobox", name="Column Dialog"), map_a_name),
        "row": click(re.compile(r"^\d$"), page.locator("#ti-audit-rows")),
        "apply": click("Apply"),
        "audit": click(re.compile("^Audit")),
        "visit": click(re.compile("^Leave|my set-up$|own lanes$")),
        "add": click("+ Add lane"),
        "remove": click(re.compile("^Remove (?!Message)")),
        "undo": click("Undo"),
        "redo": click("Redo"),
    }


def settled(page):
    settle(page)
    if page.locator("#ti-report .ti-finding").count():
        page.wait_for_function("() => !document.querySelector('[data-checking=true]')")


def lane_in(form, decided):
    tokenizer, trainer, limit, tags, has_template = form.evaluate(LANE)
    lane = {"tokenizer": tokenizer or "builtin", "recipe": None if trainer == "None chosen" else trainer}
    lane |= {"max_length": int(limit) if limit else None, "options": {}, "overrides": {}, "model": {}}
    if has_template:
        lane["template"] = open_panel(form, "Chat template").get_by_label("Jinja template").input_value()
    for name, value in [*tags, *decided]:
        group = "overrides" if name in Overrides.model_fields else "model" if "embedding" in name else "options"
        (lane if name == "recipe" else lane[group])[name] = json.loads(value)
    return parse_lane(lane).to_dict()


def visible_inputs(page):
    """None where the lanes are a sample's, whose settings the page shows only in the result."""
    if page.get_by_text("Edit these lanes").count():
        return None
    tags = page.locator(":is(#ti-example, #ti-data) .ti-tags li").evaluate_all(
        "(tags) => tags.map((tag) => [tag.textContent.split(' = ')[0], tag.title])"
    )
    lanes = []
    for letter in page.locator("#ti-lanes .ti-letter").all_inner_texts():
        has_form = page.get_by_role("button", name=f"Edit lane {letter}").count()
        decided = [(name.rpartition(" ")[2], value) for name, value in tags if name[1] != ":" or name[0] == letter]
        lanes.append(lane_in(edit_lane(page, letter) if has_form else setup(page).locator(".ti-lane-form"), decided))
    if page.locator("#ti-example").count():
        return {"lanes": lanes, "example": visible_example(page)}
    chosen = page.locator(".ti-mapping select").evaluate_all("(all) => all.map((one) => [one.ariaLabel, one.value])")
    mappings = {name: value for name, value in chosen if value != "as it is"}
    return {"lanes": lanes, "data": "".join(page.locator(".ti-chosen strong").all_inner_texts()), "mappings": mappings}


def visible_example(page):
    """Through the JSON, and back by Undo, which must change nothing."""
    is_json = page.get_by_label("Shape of the example").input_value() == "json"
    if not is_json:
        choose(page, "Shape of the example", "Paste or JSON")
    text = page.locator("#ti-example textarea").input_value()
    if not is_json:
        press(page.locator(".ti-toolbar"), "Undo")
    return text


@on_page()
def expected_html(inputs, folder):
    try:
        if "example" in inputs:
            report = inspector.inspect(read_pasted(inputs["example"]), *inputs["lanes"])
            return report_html(report.lanes, View(is_live=True))
        if not inputs["data"]:
            return None
        named = {noun: {} for noun in ("Column", "Role")}
        for name, usual in inputs["mappings"].items():
            named[name.split()[0]][usual] = name.split()[1]
        path = (folder if inputs["data"] in DATASETS else SAMPLES) / inputs["data"]
        audit = inspector.audit(path, *inputs["lanes"], columns=named["Column"], roles=named["Role"], jobs=1)
        return audit_html(audit.outcome, "page")
    except InspectorError:
        return None


def enter_lane(form, lane):
    set_trainer(form, lane.get("recipe"))
    enter(form, "Tokenizer", lane["tokenizer"])
    enter(form, "Length limit", lane.get("max_length", ""))
    if "template" in lane:
        open_panel(form, "Chat template").get_by_label("Jinja template").fill(lane["template"])
    for name, value in {**lane.get("options", {}), **lane.get("overrides", {}), **lane.get("model", {})}.items():
        control = open_panel(form, "Settings").get_by_label(name, exact=True)
        match control.evaluate("(control) => control.localName"):
            case "select":
                control.select_option(value if isinstance(value, str) else json.dumps(value))
            case kind:
                control.fill(value if kind == "textarea" else json.dumps(value))


def on_a_fresh_page(page, inputs):
    press(page, "Leave the sample")
    for _ in inputs["lanes"][1:]:
        press(page, "+ Add lane")
    for letter, lane in zip("ABCDEFGH", inputs["lanes"], strict=False):
        enter_lane(setup(page) if letter == "A" else edit_lane(page, letter), lane)
    if "example" in inputs:
        paste_example(page, inputs["example"])
    elif name := inputs["data"]:
        drop(page, as_file(name, DATASETS.get(name) or (SAMPLES / name).read_bytes()))
        page.locator(".ti-mapping").first.evaluate("(part) => (part.closest('details').open = true)")
        for own, usual in inputs["mappings"].items():
            choose(page, own, f"read as {usual}")
    settle(page)
    return page.evaluate(RESULT, None)


@pytest.mark.parametrize("seed", range(int(os.environ.get("INSPECTOR_WALKS", 2))))
def test_after_any_steps_the_result_is_that_of_the_visible_inputs(page, context, app_url, tmp_path, seed):
    for name, rows in DATASETS.items():
        (tmp_path / name).write_bytes(as_file(name, rows)["buffer"])
    chance, taken, compared = random.Random(seed), [], 0
    settled(page)
    for _ in range(STEPS):
        possible = {name: act for name, (needed, act) in actions(page, chance).items() if needed.count()}
        # Those that are seldom possible would otherwise hardly be taken.
        weights = [4 if name in ("row", "apply", "map", "redo") else 1 for name in possible]
        taken += chance.choices([*possible], weights)
        possible[taken[-1]]()
        settled(page)
        shown = page.evaluate(RESULT, None)
        if taken[-1] != "undo" and (inputs := visible_inputs(page)):
            html = expected_html(inputs, tmp_path)
            assert shown == (html and page.evaluate(RESULT, html)), f"{taken} {inputs}"
            compared += shown is not None
            settled(page)
    assert compared

    for tab in ("Inspect", "Dataset"):
        show_tab(page, tab)
        if page.get_by_text("Edit these lanes").count():
            press(page, "Edit these lanes")
        settle(page)
        inputs = visible_inputs(page)
        settle(page)
        with opened(context, app_url) as fresh:
            assert on_a_fresh_page(fresh, inputs) == page.evaluate(RESULT, None), f"{taken} {inputs}"
