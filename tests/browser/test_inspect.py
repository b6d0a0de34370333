import json

from playwright.sync_api import expect

from inspector.sharing.link import fragment
from tests.browser.harness import (
    box,
    chips,
    choose,
    edit_lane,
    enter,
    finding,
    open_sample,
    opened,
    paste_example,
    press,
    served,
    setup,
    show_tab,
    toast,
    unfolded,
    verdict,
)
from tests.support import GPT2, SMOL, chat

SHAPE = "Shape of the example"


def as_json(page):
    choose(page, SHAPE, "Paste or JSON")
    return page.locator("#ti-example textarea").input_value()


def test_offline_it_opens_on_a_labelled_sample_with_a_real_finding_and_says_why_a_lane_is_missing(page):
    expect(verdict(page)).to_contain_text("In lane A the start of the answer is never trained")
    expect(page.locator(".ti-visit")).to_contain_text("Sample")
    expect(page.locator("#ti-lanes")).to_contain_text("The Hub cannot be reached")
    expect(page.locator(".ti-lane")).to_have_count(2)
    expect(page.locator("[data-at].ti-crosses")).to_have_text("·negative")
    expect(verdict(page)).to_be_in_viewport()


def test_online_it_adds_the_hub_lane_and_fetches_its_weights_on_request(hub, context):
    with served() as url, opened(context, url) as page:
        expect(page.locator(".ti-lane").nth(2)).to_contain_text(SMOL)
        expect(chips(page, 2).last).to_have_text("<|im_end|>")
        press(page, "Use lane C as my set-up")
        press(show_tab(page, "Tokenizer"), "Check the weights too")
        expect(page.locator("#ti-tokenizer-check").get_by_role("img")).to_be_visible()


def test_deleting_typing_and_pasting_each_update_the_finding(page):
    press(page, "Edit these lanes")
    prompt = box(page, "Prompt")
    prompt.press("End")
    prompt.press("Backspace")
    expect(finding(page, "boundary-merge")).to_have_count(0)
    prompt.press_sequentially(" very, very ")
    expect(finding(page, "boundary-merge")).to_have_count(1)
    expect(chips(page, 0).filter(has_text="very")).to_have_count(2)
    page.evaluate("navigator.clipboard.writeText('positive')")
    box(page, "Answer").press("Control+a")
    box(page, "Answer").press("Control+v")
    expect(finding(page, "boundary-merge")).to_contain_text("·positive")


def test_applying_the_fix_clears_the_finding_and_undo_brings_it_back(page):
    press(finding(page, "boundary-merge"), "Apply")
    expect(verdict(page)).to_contain_text("No fault found")
    expect(box(page, "Answer")).to_have_value(" negative.")
    press(toast(page), "Undo")
    expect(finding(page, "boundary-merge")).to_have_count(1)
    expect(box(page, "Answer")).to_have_value("negative.")


def test_internlm2_shows_262_vanish_into_8357_beside_the_other_lanes(shared, page):
    press(page, "Edit these lanes")
    for lane in "AB":
        enter(edit_lane(page, lane), "Tokenizer", shared / "data/tokenizers/internlm2")
    press(page, "+ LPE lane")
    column = page.locator(".ti-col", has=page.locator('[data-id="8357"]'))
    expect(column.locator("[data-id]")).to_have_text(["·negative", "·", "negative", "·negative"])
    expect(column.locator('[data-id="262"]')).to_have_count(1)
    expect(setup(page).get_by_role("combobox", name="Tokenizer")).to_have_value("")


def test_choosing_a_shape_keeps_my_text_and_going_back_restores_it(page):
    turns = [("human", "Hi"), ("gpt", "Yo"), ("human", "More?"), ("gpt", "No.")]
    row = {"id": 7, "conversations": [{"from": who, "value": text} for who, text in turns], "weight": 1.0}
    paste_example(page, str(row))
    choose(page, SHAPE, "Chat")
    expect(box(page, "Message 3")).to_have_value("More?")
    box(page, "Message 4").fill("Never.")
    choose(page, SHAPE, "Prompt and answer")
    expect(box(page, "Prompt")).to_have_value("More?")
    choose(page, SHAPE, "Preference pair")
    expect(box(page, "Chosen")).to_have_value("Never.")
    choose(page, SHAPE, "Chat")
    expect(box(page, "Message 1")).to_have_value("Hi")
    row["conversations"][3]["value"] = "Never."
    assert repr(json.loads(as_json(page))) == repr(row)


def test_the_paste_box_works_out_what_it_was_given(page):
    for pasted, reading, rule in [
        ("{'input_ids': tensor([[1, 1, 304]]), 'labels': tensor([[-100, -100, 304]])}", "token ids", "double-bos"),
        ('{"prompt": "Go", "chosen": " on", "rejected": " on"}', "a preference pair", "pair-identical"),
        ('{"conversations": [{"from": "human", "value": "Hi"}]}', "a chat", "row-dropped"),
    ]:
        paste_example(page, pasted)
        expect(page.locator("#ti-example")).to_contain_text(f"Read as {reading}.")
        expect(finding(page, rule).first).to_be_visible()


def test_a_bad_paste_is_explained_and_kept_and_no_other_examples_result_stands_under_it(page):
    paste_example(page, "[1, 2, ..., 9]")
    expect(page.get_by_role("alert")).to_contain_text("Print them in full")
    expect(page.locator("#ti-report")).to_have_count(0)
    choose(page, SHAPE, "Text")
    expect(box(page, "Text")).to_have_value("")
    assert as_json(page) == "[1, 2, ..., 9]"


def test_a_number_in_a_tool_call_reaches_the_tokenizer_as_written_also_after_an_edit(page):
    reply = '{"role": "assistant", "content": "", "tool_calls": [{"name": "f", "arguments": {"x": 1.0}}]}'
    paste_example(page, f'{{"example": {{"messages": [{reply}]}}, "lanes": [{{"tokenizer": "builtin"}}]}}')
    box(page, "Message 1").fill("zebra")
    expect(page.locator(".ti-tokens")).to_contain_text("bra")
    assert "1.0" in "".join(chips(page, 0).all_text_contents())


def test_long_input_is_windowed_and_opens_at_its_finding(page):
    press(page, "Edit these lanes")
    box(page, "Prompt").fill("word " * 5000)
    expect(page.locator(".ti-pager")).to_contain_text("of 5,004")
    page.locator(".ti-tokens").scroll_into_view_if_needed()
    expect(page.locator("[data-at].ti-crosses")).to_be_in_viewport()
    page.get_by_role("button", name="Earlier").click()
    expect(page.locator(".ti-pager")).to_contain_text("Tokens 2,000–4,000")
    expect(chips(page, 0)).to_have_count(2000)
    finding(page, "boundary-merge").get_by_role("button", name="token").click()
    expect(page.locator("[data-at].ti-crosses")).to_be_in_viewport()


def test_a_far_finding_is_in_sight_once_all_lanes_load_and_typing_does_not_go_back_to_it(context, hub):
    text = "A line of the text, with more words than fit.\n" * 120
    case = {"example": {"text": text}, "lanes": [{"tokenizer": source} for source in ("builtin", SMOL, GPT2)]}
    with served() as url, opened(context, url + fragment(json.dumps(case))) as page:
        expect(page.locator('.ti-aligned[style="--lanes:3"]')).to_be_visible()
        expect(page.locator(".ti-para:empty")).to_have_count(0)
        expect(page.locator('[data-at^="2 1024 "]')).to_be_in_viewport()
        page.locator(".ti-tokens").evaluate("(box) => (box.scrollTop = 0)")
        box(page, "Text").evaluate("(box) => { box.focus(); box.setSelectionRange(0, 0); }")
        page.keyboard.press("~")
        expect(chips(page, 2).first).to_have_text("~")
        expect(chips(page, 2).first).to_be_in_viewport()


def test_typing_leaves_a_scrolled_example_at_the_same_tokens(own):
    # Paragraphs near the view take their real height over a few frames.
    top_chip = """async (box) => {
      for (let frame = 0; frame < 10; frame++) await new Promise(requestAnimationFrame);
      const depth = (chip) => chip.getBoundingClientRect().top - box.getBoundingClientRect().top;
      const first = [...box.querySelectorAll("[data-at]")].find((chip) => depth(chip) >= 0);
      return [first.title, Math.round(depth(first))];
    }"""
    choose(own, SHAPE, "Text")
    box(own, "Text").fill("a line --> <!-- of the text, with more words than fit\n" * 60)
    expect(own.locator(".ti-para")).to_have_count(60)
    own.locator(".ti-tokens").evaluate("(box) => (box.scrollTop = 2000)")
    expect(own.locator(".ti-para:empty")).to_have_count(0)
    before = own.locator(".ti-tokens").evaluate(top_chip)
    box(own, "Text").press("x")
    expect(chips(own, 0).last).to_have_text("x")
    assert own.locator(".ti-tokens").evaluate(top_chip) == before
    assert "".join(chips(own, 0).all_text_contents()).count("-->·<!--") == 60


def test_hover_links_the_same_characters_in_both_layouts(page):
    for layout in ("Aligned", "Side by side"):
        unfolded(page.get_by_label("Lanes side by side")).set_checked(layout != "Aligned")
        page.keyboard.press("Escape")
        expect(page.locator(".ti-apart")).to_have_count(int(layout != "Aligned"))
        page.locator("[data-at].ti-seam").hover()
        expect(page.locator(".ti-lit")).to_have_text(["·negative", "negative"])


def test_a_rules_example_opens_from_the_samples_with_its_explanation(page):
    open_sample(page, "eos-masked")
    finding(page, "eos-masked").get_by_text("About this rule").click()
    expect(finding(page, "eos-masked").locator("dl")).to_be_visible()


def test_markup_in_the_text_stays_text(page):
    text = "<img src=x onerror=alert(1)> ${1+1} {{7*7}}"
    paste_example(page, chat(text, "ok"))
    expect(chips(page, 0).last).to_have_text("↵")
    assert text.replace(" ", "·") in "".join(chips(page, 0).all_text_contents())
    assert page.locator("#ti-report img").count() == 0


def test_invisible_characters_are_typed_as_escapes_or_pasted(own):
    choose(own, SHAPE, "Text")
    text = box(own, "Text")
    own.evaluate("navigator.clipboard.writeText('a\\r\\nb')")
    text.press("ControlOrMeta+v")
    expect(own.locator("#ti-example")).to_contain_text("pasted without its carriage returns")
    own.get_by_label("Escapes").check()
    text.press("ControlOrMeta+a")
    text.press("ControlOrMeta+v")
    text.press_sequentially(r"\x00\u0001\t\\r")
    expect(chips(own, 0)).to_have_text(["<s>", "a", "‹CR›", "↵", "b", "‹NUL›", "‹U+0001›", "⇥", "\\", "r"])
