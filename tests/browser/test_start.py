"""The start asks what the user has, and one drop zone takes any of it to its place."""

import json

from playwright.sync_api import expect

from inspector.sharing.link import fragment
from tests.browser.harness import (
    as_file,
    chips,
    drop,
    finding,
    paste_example,
    press,
    settle,
    setup,
    toast,
    upload,
    verdict,
)
from tests.support import chat
from tests.tokenizer_files import tiny_json

CONFIG = as_file("train.yaml", "stage: sft\ntemplate: chatml\ncutoff_len: 48\n")


def is_on(page, tab):
    expect(page.get_by_role("tab", selected=True)).to_have_text(tab)


def paste(page, text):
    page.evaluate("(text) => navigator.clipboard.writeText(text)", text)
    page.get_by_role("heading", level=1).click()
    page.keyboard.press("ControlOrMeta+v")


def test_each_answer_to_the_start_puts_the_focus_where_that_thing_goes(page):
    places = {
        "A row": "#ti-example textarea",
        "A dataset": "#ti-data .ti-drop button",
        "Printed ids": "#ti-example textarea",
        "A tokenizer": "#ti-setup .ti-source input",
        "A config or command": "#ti-setup textarea",
    }
    for answer, control in places.items():
        press(page, answer)
        expect(page.locator(control)).to_be_focused()
        expect(page.locator(".ti-visit")).to_have_count(0)


def test_each_kind_of_file_goes_to_its_place_from_whichever_tab_is_open(page):
    upload(page, "Choose files…", as_file("rows.json", json.dumps([chat("Why?", "Because.")] * 3)))
    is_on(page, "Dataset")
    expect(verdict(page)).to_contain_text("3 rows")
    drop(page, CONFIG)
    expect(page.locator(".ti-funnels")).to_contain_text("llama-factory@")
    drop(page, as_file("row.json", json.dumps(chat("Hi", "Yo"), indent=2).encode("utf-16")))
    is_on(page, "Inspect")
    expect(page.locator(".ti-sources")).to_contain_text("max_length=48")
    drop(page, as_file("tokenizer.json", tiny_json()), as_file("model.safetensors", b"weights"))
    expect(page.locator(".ti-sources")).to_contain_text("tokenizer.json")
    page.get_by_role("tab", name="Tokenizer").click()
    expect(page.locator("#ti-tokenizer-summary")).to_contain_text("tokenizer.json")
    drop(page, as_file("train.log", "[rank0]: {'input_ids': tensor([[1, 2]]), 'labels': tensor([[-100, 2]])}"))
    is_on(page, "Inspect")
    expect(chips(page, 0)).to_have_count(2)
    drop(page, as_file("notes.docx", b"\x00\xff\xfe"))
    expect(toast(page)).to_contain_text("cannot tell what to do with notes.docx")
    expect(chips(page, 0)).to_have_count(2)


def test_files_of_several_kinds_are_taken_together_and_undone_together(page):
    rows = as_file("rows.jsonl", [chat("hello", "world")] * 2)
    drop(page, CONFIG, rows, as_file("tokenizer.json", tiny_json()), as_file("README.md", "trl sft --max_length 1"))
    expect(toast(page)).to_contain_text("Left out: README.md")
    expect(page.locator(".ti-funnels")).to_contain_text("tokenizer.json llama-factory@")
    press(toast(page), "Undo")
    is_on(page, "Inspect")
    expect(setup(page).get_by_label("Length limit")).to_have_value("")


def test_a_dropped_folder_is_a_tokenizer_of_that_name(page, tmp_path):
    (folder := tmp_path / "checkpoint-9").mkdir()
    files = {"tokenizer.json": tiny_json(), "config.json": "{}", "trainer_state.json": "{}", "optimizer.pt": "x"}
    for name, content in files.items():
        (folder / name).write_text(content)
    browser = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        data = {"items": [], "files": [str(folder)], "dragOperationsMask": 1}
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 600, "y": 400, "data": data})
    expect(page.get_by_label("Name of the uploaded tokenizer")).to_have_value("checkpoint-9")
    expect(setup(page).locator(".ti-tags span")).to_have_text(["config.json", "tokenizer.json"])


def test_what_is_pasted_anywhere_or_into_the_wrong_box_goes_to_its_place_too(page):
    paste(page, "trl sft --max_length 33")
    expect(page.get_by_label("Length limit")).to_have_value("33")
    case = {"example": {"input_ids": [1, 1, 78]}, "lanes": [{}]}
    paste(page, f"https://example.test/{fragment(json.dumps(case))}")
    expect(finding(page, "double-bos")).to_be_visible()
    paste(page, "{'text': 'mine'}")
    expect(page.locator(".ti-tokens")).to_contain_text("mine")
    paste_example(page, '{"text": "one"}\n{"text": "two"}')
    press(page, "Audit it as a dataset")
    expect(verdict(page)).to_contain_text("2 rows")
    page.get_by_role("tab", name="Inspect").click()
    settle(page)
    expect(page.locator("#ti-example textarea")).to_have_value("{'text': 'mine'}")
