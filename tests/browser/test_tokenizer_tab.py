import json

import pytest
from playwright.sync_api import expect
from safetensors.numpy import save_file

from tests.browser.harness import chips, choose, edit_lane, enter, paste_example, press, setup, show_tab
from tests.tokenizer_files import tiny_json
from tests.weight_files import INPUT, MARKERS, SIZE, trained, with_rows, write_model

MARKUP = "<img src=x onerror=alert(1)>"
OPEN_ENDED = "{% for m in messages %}{{ m.content }}\n{% endfor %}"


@pytest.fixture
def tab(page):
    show_tab(page, "Tokenizer")
    expect(part(page, "summary")).to_contain_text("builtin")
    return page


def part(page, name):
    return page.locator(f"#ti-tokenizer-{name}")


def saved_tokenizer(folder, **config):
    (folder / "tokenizer.json").write_text(tiny_json())
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def test_it_opens_on_the_set_up_with_its_summary_check_and_chart_and_compares_nothing_with_itself(tab):
    expect(part(tab, "summary")).to_contain_text("ChatML")
    expect(part(tab, "check")).to_contain_text("No fault found")
    expect(part(tab, "chart").locator(".point")).to_have_count(12)
    press(tab, "add a lane")
    expect(tab.locator(".ti-lane")).to_have_count(2)
    expect(part(tab, "diff")).to_have_count(0)


def test_the_vocabulary_is_paged_and_searched_by_text_id_and_pattern(tab):
    rows, search = part(tab, "vocabulary").locator("tbody tr"), tab.get_by_label("Search the vocabulary")
    part(tab, "vocabulary").get_by_role("button", name="Later").click()
    expect(rows.first.locator("td").first).to_have_text("50")
    search.fill("·world")
    expect(rows.first.locator("td").nth(1)).to_have_text("·world")
    for printed, ids in [("[995 13 -100]", ["995", "13"]), ("tensor([[7, 5]], device='cuda:0')", ["7", "5"])]:
        search.fill(printed)
        expect(rows.locator("td:first-child")).to_have_text(ids)
    search.fill("im_end")
    expect(rows).to_have_count(1)
    choose(tab, "Search by", "Ids")
    expect(part(tab, "vocabulary")).to_contain_text("Give ids or ranges")
    search.fill("2, 1")
    expect(rows.locator("td:nth-child(2)")).to_have_text(["</s>", "<s>"])
    choose(tab, "Search by", "Regex")
    search.fill("^<.?s>$")
    expect(rows.locator("td:nth-child(2)")).to_have_text(["<s>", "</s>"])


def test_an_added_lane_is_compared_charted_and_can_be_checked(tab, tmp_path):
    press(tab, "+ Add lane")
    enter(
        edit_lane(tab, "B"), "Tokenizer", saved_tokenizer(tmp_path, eos_token=MARKUP, chat_template=MARKUP + OPEN_ENDED)
    )
    expect(part(tab, "diff").locator("pre ins").first).to_contain_text("<img")
    expect(part(tab, "chart").locator(".point")).to_have_count(24)
    tab.get_by_label("Lane to show").select_option(index=1)
    expect(part(tab, "summary")).to_contain_text(MARKUP.replace(" ", "·"))
    expect(part(tab, "check")).to_contain_text("missing-eos")
    expect(tab.locator("#ti-tokenizer img")).to_have_count(0)


def test_a_models_weights_are_plotted_with_the_untrained_markers_until_they_are_trained(tab, tmp_path):
    first = SIZE - len(MARKERS)
    write_model(tmp_path, {INPUT: with_rows(0, first)})
    enter(setup(tab), "Tokenizer", tmp_path)
    expect(part(tab, "check")).to_contain_text("untrained-token")
    expect(part(tab, "check").get_by_role("img")).to_contain_text(MARKERS[0])
    save_file({INPUT: trained()}, tmp_path / "model.safetensors")
    tab.evaluate("dispatchEvent(new Event('focus'))")
    expect(part(tab, "check")).to_contain_text("No token looks untrained")


def test_a_tokenizer_that_is_mended_on_disk_gets_its_new_verdict_on_every_tab(tab, tmp_path):
    enter(setup(tab), "Tokenizer", tmp_path)
    expect(tab.get_by_role("alert")).to_contain_text("holds no vocabulary")
    expect(setup(tab).get_by_role("combobox", name="Tokenizer")).to_have_value(str(tmp_path))
    saved_tokenizer(tmp_path, eos_token="<end>", chat_template=OPEN_ENDED)
    tab.evaluate("dispatchEvent(new Event('focus'))")
    expect(part(tab, "check")).to_contain_text("missing-eos")
    show_tab(tab, "Inspect")
    paste_example(tab, {"prompt": "hello", "completion": " world"})
    expect(chips(tab, 0).last).to_have_text("<end>")
    saved_tokenizer(tmp_path, eos_token="<stop>", chat_template=OPEN_ENDED.replace("\n", "<stop>"))
    show_tab(tab, "Tokenizer")
    expect(part(tab, "summary")).to_contain_text("<stop>")
    expect(part(tab, "check")).not_to_contain_text("missing-eos")
    show_tab(tab, "Inspect")
    expect(chips(tab, 0).last).to_have_text("<stop>")
