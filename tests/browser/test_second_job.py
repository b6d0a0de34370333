"""A second job gives the verdict that it gives on a fresh page, and each verdict is about what the user brought."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from inspector.rules.samples import CLEAN_SEAM
from tests.browser.harness import (
    as_file,
    box,
    chips,
    choose,
    downloaded,
    drop,
    edit_lane,
    enter,
    finding,
    open_panel,
    open_sample,
    opened,
    paste_example,
    press,
    set_trainer,
    settle,
    setup,
    show_tab,
    toast,
    use_config,
    verdict,
)
from tests.browser.test_runs import FILE as RUN
from tests.browser.test_sharing import copied
from tests.support import chat, real
from tests.tokenizer_files import tiny_json

AXOLOTL = 'sequence_len: 512\nspecial_tokens: {eos_token: "<|im_end|>"}\ndatasets: [{path: a.jsonl, type: alpaca}]\n'
TEMPLATE = "{% for m in messages %}<|turn|>{{ m.content }}<|stop|>{% endfor %}"


@pytest.fixture
def models(shared, hub, tmp_path):
    real("openai-community/gpt2").save_pretrained(gpt2 := tmp_path / "gpt2")
    return {"gpt2": gpt2, **{name: shared / "data/tokenizers" / name for name in ("qwen2", "llama2")}}


def masked_end(models):
    ids = real(str(models["gpt2"])).encode(
        "Question: name a knot that will not slip.\nAnswer: The bowline.<|endoftext|>"
    )
    return {"input_ids": ids, "labels": [-100] * 12 + ids[12:-1] + [-100]}


def judgement(page):
    settle(page)
    found = page.locator(".ti-result .ti-finding").evaluate_all("(all) => all.map((one) => one.dataset.rule)")
    ids = page.locator("[data-id]").evaluate_all("(all) => all.map((chip) => chip.dataset.id)")
    return verdict(page).inner_text(), found, ids


def configured(page, models):
    use_config(setup(page), AXOLOTL)


def configured_for_a_model(page, models):
    use_config(setup(page), f"base_model: {models['qwen2']}\n{AXOLOTL}")


def with_templates(page, models):
    enter(setup(page), "Tokenizer", models["llama2"])
    open_panel(setup(page), "Chat template").get_by_label("Jinja template").fill(TEMPLATE)
    open_panel(setup(page), "Serving").get_by_label("Modelfile or Jinja template").fill(TEMPLATE)


def with_two_lanes(page, models):
    enter(setup(page), "Tokenizer", models["llama2"])
    press(page, "+ Add lane")
    enter(edit_lane(page, "B"), "Tokenizer", models["qwen2"])


def with_a_carriage_return(page, models):
    drop(page, as_file("row.json", json.dumps({"prompt": "a\r\nb", "completion": "c"})))
    expect(page.get_by_label("Escapes")).to_be_checked()


def with_an_upload(page, models):
    drop(page, as_file("tokenizer.json", tiny_json()), as_file("tokenizer_config.json", '{"eos_token": "world"}'))


def gpt2_ids(page, models):
    paste_example(page, masked_end(models))
    enter(setup(page), "Tokenizer", models["gpt2"])
    expect(finding(page, "eos-masked")).to_be_visible()


def qwen_chat(page, models):
    paste_example(page, chat("Name a knot.", "Bowline."))
    enter(setup(page), "Tokenizer", models["qwen2"])


def windows_path(page, models):
    choose(page, "Shape of the example", "Prompt and answer")
    box(page, "Prompt").fill("")
    box(page, "Prompt").press_sequentially("C:\\temp")
    box(page, "Answer").fill(" ok")


def sentencepiece_model(page, models):
    drop(page, as_file("row.json", json.dumps(CLEAN_SEAM)))
    drop(page, as_file("tokenizer.model", (models["llama2"] / "tokenizer.model").read_bytes()))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (configured, gpt2_ids),
        (configured_for_a_model, gpt2_ids),
        (with_templates, qwen_chat),
        (with_two_lanes, gpt2_ids),
        (with_a_carriage_return, windows_path),
        (with_an_upload, sentencepiece_model),
    ],
)
def test_a_second_job_is_judged_as_on_a_fresh_page(own, context, app_url, models, first, second):
    first(own, models)
    second(own, models)
    with opened(context, app_url) as fresh:
        press(fresh, "Leave the sample")
        second(fresh, models)
        assert judgement(own) == judgement(fresh)


def test_what_was_put_aside_returns_with_its_tokenizer_and_can_be_taken_along(own, models):
    paste_example(own, chat("Name a knot.", "Bowline."))
    with_templates(own, models)
    before = judgement(own)
    enter(setup(own), "Tokenizer", models["qwen2"])
    expect(toast(own)).to_contain_text("Put aside with")
    press(toast(own), "Use it here too")
    expect(finding(own, "marker-split")).to_contain_text("<|stop|>")
    enter(setup(own), "Tokenizer", models["llama2"])
    assert judgement(own) == before


def test_a_config_keeps_an_edited_template_or_says_that_it_has_its_own(own):
    paste_example(own, chat("Hi", "Yo"))
    open_panel(setup(own), "Chat template").get_by_label("Jinja template").fill(TEMPLATE)
    use_config(setup(own), "trl sft --max_length 256")
    expect(finding(own, "marker-split")).to_contain_text("<|stop|>")
    use_config(setup(own), 'sequence_len: 9\nchat_template: jinja\nchat_template_jinja: "{{ messages[0].content }}"')
    expect(toast(own)).to_contain_text("took the place of the one that you edited")


@pytest.mark.parametrize("together", [False, True])
def test_the_tokenizer_that_ids_ask_for_leads_back_to_their_verdict(page, models, together):
    ids = as_file("printed.txt", str(masked_end(models)))
    files = [as_file(path.name, path.read_bytes()) for path in models["gpt2"].iterdir()]
    if not together:
        drop(page, ids)
        expect(verdict(page)).to_contain_text("not judged")
    drop(page, *files, *[ids] * together)
    expect(page.locator('#ti-inspect [data-rule="eos-masked"]')).to_be_visible()


@pytest.mark.parametrize(
    "config",
    [
        "trl sft --max_length 256",
        "stage: dpo\ntemplate: qwen\ndefault_system: You are a helpful assistant.",
        "trl dpo --max_length 256",
    ],
)
def test_a_healthy_config_is_judged_on_a_row_that_fits_it(page, models, config):
    enter(setup(page), "Tokenizer", models["qwen2"])
    drop(page, as_file("train.yaml", config))
    expect(page.locator(".ti-result")).to_contain_text("about a made-up row that fits your config")
    expect(verdict(page)).to_contain_text("No fault found")


@pytest.mark.parametrize(("held", "name"), [(chat("Hi", ""), "a whole row"), ([1, 1, 4365, 6312], "token ids")])
def test_a_row_or_ids_in_the_prompt_box_are_offered_as_what_they_are(page, held, name):
    box(page, "Prompt").fill(json.dumps(held))
    press(page, f"Open it as {name}")
    expect(page.locator(".ti-finding")).to_have_count(1)
    expect(page.get_by_role("button", name="Open it as")).to_have_count(0)


def test_a_row_that_the_loader_misreads_opens_with_that_fault_until_it_is_edited(context, page):
    open_sample(page, "loader-misreads")
    expect(finding(page, "loader-misreads")).not_to_contain_text("--repair")
    finding(page, "loader-misreads").locator("[data-row]").first.click()
    expect(page.locator('#ti-report [data-rule="loader-misreads"]')).to_be_visible()
    with opened(context, copied(page, "Copy link")) as other:
        expect(finding(other, "loader-misreads")).to_be_visible()
    box(page, "Answer").press("x")
    expect(finding(page, "loader-misreads")).to_have_count(0)


def test_the_tokenizer_tab_checks_that_of_the_open_run_until_the_user_brings_one(page):
    drop(page, RUN)
    expect(show_tab(page, "Tokenizer").locator("#ti-tokenizer-summary")).to_contain_text("354 ids")
    drop(page, as_file("tokenizer.json", tiny_json()))
    expect(page.locator("#ti-tokenizer-summary .ti-named strong")).to_have_text("tokenizer.json")


def test_the_repaired_copy_is_audited_under_the_same_entry_of_dataset_info(page):
    entry = {"file_name": "mine.jsonl", "columns": {"prompt": "q", "response": "a"}}
    info = as_file("dataset_info.json", json.dumps({"other": {"file_name": "other.json"}, "mine": entry}))
    drop(page, info, as_file("mine.jsonl", [{"q": "Name a knot.", "a": "Bowline."}, {"q": "Why?", "a": ""}]))
    page.get_by_label("Leave out rows that cannot be repaired").check()
    press(page, "Repair")
    press(page, "Audit the copy")
    expect(verdict(page)).to_contain_text("No fault found in 1 row")


def test_a_picture_takes_no_other_version_of_its_tokenizer(own, context, app_url):
    paste_example(own, {"text": "hello world"})
    drop(own, as_file("tokenizer.json", tiny_json()))
    picture = as_file("report.png", downloaded(own, "Save PNG"))
    with opened(context, app_url) as other:
        drop(other, picture)
        drop(other, as_file("tokenizer.json", tiny_json()), as_file("tokenizer_config.json", '{"eos_token": "world"}'))
        expect(other.locator(".ti-sources")).to_contain_text("not the tokenizer that the case was made with")
        press(other.locator(".ti-toolbar"), "Undo")
        drop(other, as_file("tokenizer.json", tiny_json()))
        assert judgement(other) == judgement(own)


def test_an_audit_and_a_check_give_a_picture_and_markdown(page):
    drop(page, as_file("rows.jsonl", [{**chat("Why?", ""), "api_key": "sk-hunter2"}] * 2))
    for tab, said in (("Dataset", "empty"), ("Tokenizer", "builtin")):
        show_tab(page, tab)
        settle(page)
        markdown = copied(page, "Copy as Markdown")
        assert (said in markdown, "hunter2" in markdown) == (True, False)
        assert downloaded(page, "Save PNG").startswith(b"\x89PNG")


def test_a_fix_that_is_code_or_a_template_can_be_copied_and_downloaded(own):
    paste_example(own, chat("Hi", "Yo"))
    drop(own, as_file("tokenizer.json", tiny_json()), as_file("tokenizer_config.json", '{"eos_token": "world"}'))
    fix = finding(own, "template-error")
    template = downloaded(fix, "Download chat_template.jinja").decode()
    press(fix, "Copy")
    expect(toast(own)).to_contain_text("Copied")
    assert own.evaluate("navigator.clipboard.readText()") == f"tokenizer.chat_template = {template!r}"


def test_a_click_on_the_lengths_chart_picks_a_limit_and_its_label_is_whole(page):
    press(show_tab(page, "Dataset"), "Chats with a few bad rows")
    chart, slider = page.locator(".ti-lengths .ti-chart").first, page.locator("[data-stops]")
    label, frame = chart.locator(".shape-label-text").bounding_box(), chart.bounding_box()
    assert frame["x"] <= label["x"] <= label["x"] + label["width"] <= frame["x"] + frame["width"]
    bar = chart.locator(".point").filter(visible=True).first
    bar.scroll_into_view_if_needed()
    bar.click(force=True)
    expect(slider).not_to_have_attribute("data-limit", "96")
    assert int(slider.get_attribute("data-limit")) < 96


def test_a_token_file_is_audited_on_the_page_with_the_type_that_is_chosen(own, models):
    text = "The bowline makes a loop that will not slip, and it is easy to untie.<|endoftext|>"
    ids = np.array(real(str(models["gpt2"])).encode(text) * 50, np.uint16)
    enter(setup(own), "Tokenizer", models["gpt2"])
    drop(own, as_file("train.bin", ids.tobytes()))
    own.get_by_text("Encoding, stage and sampling").evaluate("(title) => (title.parentNode.open = true)")
    choose(own, "Type of the ids", "uint16")
    expect(own.locator("#ti-audit")).to_contain_text("The·bowline·makes")


def test_the_first_screen_has_one_bar_and_few_controls(page):
    controls = page.locator("#ti-page :is(button, summary, select, input, textarea)").filter(visible=True)
    assert controls.count() <= 20
    expect(page.locator("#ti-setup")).to_have_count(0)
    expect(verdict(page)).to_be_in_viewport()
    set_trainer(setup(page), "trl")
    expect(chips(page, 0).first).to_be_visible()
