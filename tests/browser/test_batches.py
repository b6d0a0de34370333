"""What trainers build and print, pasted as it is."""

import json

from playwright.sync_api import expect

from tests.browser.harness import (
    as_file,
    chips,
    drop,
    enter,
    finding,
    paste_example,
    press,
    setup,
    verdict,
)
from tests.support import chat

START, END, PAD = 1, 2, 3
PROMPT, ANSWER = [START, 4365, 6312], [8467, 278, END]


def test_a_printout_is_read_with_its_log_prefixes_and_its_fix_applies(own, shared):
    cases = map(json.loads, (shared / "cases/batches.jsonl").read_text().splitlines())
    (printout,) = next(case for case in cases if case["id"] == "swift-log-closer-masked")["files"].values()
    enter(setup(own), "Tokenizer", shared / "data/tokenizers/qwen2")
    paste_example(own, printout)
    press(finding(own, "eos-masked"), "Apply")
    expect(verdict(own)).to_contain_text("No fault found")
    expect(chips(own, 0).last).to_contain_class("ti-trained")


def test_each_packed_document_begins_a_line_and_the_padding_is_one_chip(own):
    first, second = [*PROMPT, *ANSWER[:-1]], [*PROMPT, *ANSWER]
    paste_example(
        own,
        {
            "input_ids": [*first, *second, *[PAD] * 20],
            "labels": [*[-100] * 3, *ANSWER[:-1], *[-100] * 3, *ANSWER, *[-100] * 20],
            "position_ids": [*range(5), *range(6), *[0] * 20],
            "attention_mask": [1] * 11 + [0] * 20,
        },
    )
    starts = own.locator(".ti-tokens .ti-document-start")
    expect(starts).to_have_text(["1", "2"])
    upper, lower = (start.bounding_box() for start in starts.all())
    assert upper["x"] == lower["x"]
    assert upper["y"] < lower["y"]
    expect(chips(own, 0).last).to_have_text("<pad> ×20 padding")
    expect(finding(own, "missing-eos")).to_be_visible()


def test_an_images_placeholders_are_one_chip_and_no_sign_of_another_tokenizer(own):
    ids = [*PROMPT, *[-200] * 576, *ANSWER]
    paste_example(own, {"input_ids": ids, "labels": [-100] * 579 + ANSWER, "pixel_values": [[0.5]]})
    expect(chips(own, 0).nth(3)).to_have_text("‹image› ×576")
    expect(verdict(own)).to_contain_text("No fault found")


def test_a_finding_with_no_checked_fix_has_advice_that_goes_with_it(own):
    paste_example(own, json.dumps({"example": {"input_ids": [*PROMPT, 99_999, END]}, "lanes": [{}]}))
    expect(finding(own, "id-out-of-range")).to_contain_text("Advice (not checked)")
    press(own, "Leave the case")
    paste_example(own, chat("Why?", "Because."))
    expect(own.locator(".ti-advice")).to_have_count(0)


def test_a_row_with_a_column_named_example_is_a_row(own):
    rows = [{"example": value, **chat("Why?", "Because.")} for value in ("one", {"text": "other"})]
    for row in rows:
        paste_example(own, row)
        expect(own.locator(".ti-tokens")).to_contain_text("Because")
        expect(own.locator(".ti-visit")).to_have_count(0)
    drop(own, as_file("rows.jsonl", rows[:1] * 2))
    expect(verdict(own)).to_contain_text("No fault found in 2 rows")
