"""The set-up is the user's alone: it is in sight on every tab, and nothing else changes it or stands in for it."""

import json

from playwright.sync_api import expect

import inspector
from tests.browser.harness import (
    as_file,
    box,
    chips,
    choose,
    drop,
    edit_lane,
    enter,
    finding,
    open_panel,
    open_sample,
    paste_example,
    press,
    reload,
    set_trainer,
    settle,
    setup,
    show_tab,
    toast,
    upload,
    use_config,
    verdict,
)
from tests.support import chat, real
from tests.tokenizer_files import tiny_json

SOUND = as_file("sound.jsonl", [chat("Why?", "Because.")] * 2)
AXOLOTL = """\
sequence_len: 512
chat_template: jinja
chat_template_jinja: "{% for m in messages %}[{{ m.role }}] {{ m.content }}<pad>{% endfor %}"
special_tokens: {eos_token: "<pad>"}
datasets: [{path: a.jsonl, type: chat_template}]
"""
TRL = "trl sft --max_length 256"


def tags(within):
    return within.locator(".ti-tags li span")


def test_a_samples_lane_with_my_trainer_judges_my_data_and_the_other_demo_lanes_do_not(page):
    expect(page.get_by_role("button", name="Edit lane")).to_have_count(0)
    press(page, "Use lane B as my set-up")
    set_trainer(setup(page), "trl")
    expect(page.locator(".ti-visit")).to_contain_text("under your set-up")
    expect(page.locator(".ti-sources li")).to_contain_text(["trl@"])
    drop(page, SOUND)
    expect(verdict(page)).to_contain_text("No fault found in 2 rows")
    expect(page.locator(".ti-funnels > div")).to_contain_text(["trl@"])


def test_data_with_no_set_up_is_judged_by_no_demo_lane_and_the_result_says_for_what_it_holds(page):
    drop(page, SOUND)
    expect(verdict(page)).to_contain_text("No fault found in 2 rows")
    expect(page.locator(".ti-result")).to_contain_text("This result is for the built-in tokenizer and a generic recipe")


def test_ids_pasted_over_the_sample_are_judged_by_my_set_up_with_a_hint_if_they_are_anothers(page, shared):
    qwen, llama = (shared / "data/tokenizers" / name for name in ("qwen2", "llama2"))
    text = "Give three tips for staying healthy. Eat a balanced diet, sleep well and walk to work when you can."
    paste_example(page, str(real(str(llama)).encode(text)))
    result = page.locator(".ti-result")
    expect(result).to_contain_text("Ids mean something only to the tokenizer that made them")
    expect(page.locator(".ti-sources li")).to_have_count(1)
    expect(page.locator(".ti-visit")).to_have_count(0)
    paste_example(page, str(real(str(qwen)).apply_chat_template(chat("Hi", text)["messages"], return_dict=False)))
    expect(verdict(page)).to_contain_text("not judged")
    expect(page.locator(".ti-finding")).to_have_count(0)
    press(page, "Save PNG")
    expect(toast(page)).to_contain_text("Give the tokenizer that did")
    paste_example(page, str(real(str(llama)).encode(text)))
    enter(setup(page), "Tokenizer", qwen)
    expect(result).to_contain_text("These ids may come from another tokenizer")
    enter(setup(page), "Tokenizer", llama)
    expect(chips(page, 0).last).to_have_text(".")
    expect(result.locator(".ti-remark")).to_have_count(0)


def test_a_sample_can_be_tried_key_by_key_but_my_own_text_leaves_it(page):
    box(page, "Answer").press("End")
    box(page, "Answer").press("!")
    expect(chips(page, 1).filter(has_text="!")).to_have_count(1)
    box(page, "Answer").press("ControlOrMeta+a")
    box(page, "Answer").press_sequentially("mine")
    expect(page.locator(".ti-visit")).to_have_count(0)
    expect(page.locator(".ti-sources li")).to_contain_text(["offsets"])
    expect(box(page, "Answer")).to_be_focused()


def test_a_sample_is_a_visit_on_either_tab_and_my_set_up_and_example_come_back(own):
    paste_example(own, chat("Mine?", "Yes."))
    enter(setup(own), "Length limit", 77)
    open_sample(own, "The dataset that empties")
    expect(verdict(own)).to_contain_text("All 12 rows are dropped")
    expect(own.locator("#ti-setup")).to_have_count(0)
    upload(own, "Upload a dataset…", SOUND)
    expect(verdict(own)).to_contain_text("No fault found in 2 rows")
    expect(own.locator(".ti-funnels > div")).to_contain_text(["offsets · max_length=77"])
    open_sample(own, "eos-masked")
    expect(finding(own, "eos-masked")).to_be_visible()
    press(own, "Leave the sample")
    expect(own.locator(".ti-sources li")).to_contain_text(["max_length=77"])
    assert json.loads(own.locator("#ti-example textarea").input_value()) == chat("Mine?", "Yes.")


def test_the_set_up_shows_on_every_tab_and_a_reload_keeps_it_with_the_example_and_the_data(own):
    paste_example(own, {"text": "hello world"})
    upload(setup(own), "Upload…", as_file("tokenizer.json", tiny_json()))
    enter(setup(own), "Name of the uploaded tokenizer", "tiny")
    set_trainer(setup(own), "separate")
    drop(own, as_file("pairs.jsonl", [{"prompt": "hello", "completion": " world"}]))
    reload(own)
    expect(own.locator(".ti-funnels > div")).to_contain_text(["tiny separate"])
    for name in ("Tokenizer", "Dataset", "Inspect"):
        show_tab(own, name)
        expect(setup(own).get_by_label("Name of the uploaded tokenizer")).to_have_value("tiny")
        expect(setup(own).get_by_label("Trainer", exact=True)).to_have_value("separate")
    expect(chips(own, 0).first).to_have_text("hello")
    assert own.evaluate("localStorage.length") == 0


def test_undo_and_redo_go_one_step_at_a_time_through_all_my_work(own):
    press(own, "+ Add lane")
    press(own, "Remove lane B")
    expect(toast(own).get_by_role("button", name="Undo")).to_be_visible()
    choose(own, "Shape of the example", "Chat")
    box(own, "Message 1").press_sequentially("Hi")
    box(own, "Message 2").press_sequentially("Hello")
    expect(toast(own)).to_be_empty()
    press(own, "Undo")
    expect(box(own, "Message 2")).to_have_value("")
    expect(box(own, "Message 1")).to_have_value("Hi")
    expect(own.locator(".ti-lane")).to_have_count(1)
    for _ in range(3):
        own.keyboard.press("ControlOrMeta+z")
    expect(own.locator(".ti-lane")).to_have_count(2)
    for _ in range(4):
        press(own, "Redo")
    expect(box(own, "Message 2")).to_have_value("Hello")
    expect(own.get_by_role("button", name="Redo")).to_be_disabled()
    expect(own.locator(".ti-tokens")).to_contain_text("Hello")


def test_a_second_config_leaves_nothing_of_the_first(own):
    paste_example(own, chat("Hi", "Yo"))
    use_config(setup(own), AXOLOTL)
    expect(setup(own)).to_contain_text("Your own")
    expect(tags(setup(own)).filter(has_text="eos_token")).to_have_count(1)
    use_config(setup(own), TRL)
    expect(setup(own)).to_contain_text("The tokenizer's")
    expect(own.locator(".ti-sources")).to_contain_text("max_length=256")
    (alone,) = inspector.inspect(chat("Hi", "Yo"), {"recipe": "trl", "max_length": 256}).to_dict()["lanes"]
    ids = chips(own, 0).evaluate_all("(chips) => chips.map((chip) => Number(chip.dataset.id))")
    assert ids == alone["sequences"][0]["input_ids"]
    expect(own.locator(".ti-finding")).to_have_count(len(alone["findings"]))


def test_a_wrong_config_keeps_its_text_and_one_whose_model_is_elsewhere_asks_for_it(own):
    use_config(setup(own), "template: [chatml")
    expect(setup(own)).to_contain_text("not valid YAML")
    expect(setup(own).get_by_label("Config or command")).to_have_value("template: [chatml")
    use_config(setup(own), "llamafactory-cli train --model_name_or_path /no/model --template chatml --cutoff_len 64")
    expect(setup(own)).to_contain_text("The config's model /no/model is not here")
    expect(setup(own)).to_contain_text("Used model_name_or_path, template and cutoff_len.")
    expect(setup(own).get_by_label("Length limit")).to_have_value("64")
    set_trainer(setup(own), "trl")
    expect(toast(own)).to_contain_text("which does not take template")


def test_a_trainer_that_is_chosen_during_an_upload_and_the_upload_both_hold(own):
    paste_example(own, {"prompt": "hello", "completion": " world"})
    held = []
    own.route("**/gradio_api/upload*", lambda route: held.append(route))
    with own.expect_request("**/gradio_api/upload*"):
        upload(setup(own), "Upload…", as_file("tokenizer.json", tiny_json()))
    set_trainer(setup(own), "joint")
    expect(own.locator(".ti-sources")).to_contain_text("builtin joint")
    held.pop().continue_()
    expect(own.locator(".ti-sources")).to_contain_text("tokenizer.json joint")


def test_uploads_add_up_and_get_names_under_which_the_markdowns_code_runs(own, tmp_path, monkeypatch, capsys):
    files = {"tokenizer.json": tiny_json(), "tokenizer_config.json": '{"eos_token": "world"}'}
    paste_example(own, {"text": "hello world"})
    for name, content in files.items():
        upload(setup(own), "Upload…" if name == "tokenizer.json" else "Add files…", as_file(name, content))
        expect(tags(setup(own)).last).to_have_text(name)
    expect(tags(setup(own))).to_have_text([*files])
    press(own, "+ Add lane")
    upload(edit_lane(own, "B"), "Add files…", *(as_file(*file) for file in files.items()))
    expect(own.locator(".ti-sources strong")).to_have_text(["my-tokenizer", "my-tokenizer-2"])
    enter(edit_lane(own, "B"), "Name of the uploaded tokenizer", "run 7")
    expect(own.locator(".ti-sources strong")).to_have_text(["my-tokenizer", "run 7"])

    press(own, "Copy as Markdown")
    expect(toast(own)).to_contain_text("Markdown copied")
    code = own.evaluate("navigator.clipboard.readText()").partition("```python\n")[2].partition("```")[0]
    for folder in (tmp_path / "my-tokenizer", tmp_path / "run 7"):
        folder.mkdir()
        for name, content in files.items():
            (folder / name).write_text(content)
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    ids = chips(own, 1).evaluate_all("(chips) => chips.map((chip) => Number(chip.dataset.id))")
    assert capsys.readouterr().out.splitlines() == [str(ids)] * 2

    press(setup(own), "Remove tokenizer_config.json")
    expect(tags(setup(own))).to_have_text(["tokenizer.json"])
    upload(setup(own), "Add files…", as_file("other.txt", "[PAD]\n[UNK]\nhello\n"))
    expect(tags(setup(own))).to_have_text(["other.txt"])


def test_a_wrong_source_or_setting_fails_its_own_lane_only(own):
    paste_example(own, {"prompt": "The sentiment of this comment is: ", "completion": "negative."})
    press(own, "+ Add lane")
    settings = edit_lane(own, "B")
    settings.get_by_label("Length limit").fill("many")
    expect(own.locator(".ti-sources .ti-failure")).to_contain_text("max_length is wrong")
    settings.get_by_label("Length limit").fill("5")
    expect(finding(own, "truncated-all-labels")).to_have_count(1)
    enter(settings, "Tokenizer", "/no/such/folder")
    expect(own.locator(".ti-lane").nth(1)).to_contain_text("There is no file or folder /no/such/folder")
    settle(own)
    expect(chips(own, 0).last).to_have_text("</s>")


def test_the_template_options_and_overrides_are_set_on_the_page_and_stay_in_sight(own):
    paste_example(own, chat("Hi", "Yo"))
    template = open_panel(setup(own), "Chat template").get_by_label("Jinja template")
    expect(template).not_to_have_value("")
    template.fill(template.input_value().replace("im_end", "stop"))
    expect(finding(own, "marker-split")).to_contain_text("<|stop|>")
    template.fill("{% for")
    expect(finding(own, "template-error")).to_be_visible()
    press(setup(own), "Use the tokenizer's")
    panel = open_panel(setup(own), "Settings")
    choose(panel, "add_special_tokens", "true")
    expect(finding(own, "double-bos")).to_have_count(1)
    choose(panel, "add_bos_token", "false")
    expect(finding(own, "double-bos")).to_have_count(0)
    press(setup(own), "Settings")
    expect(tags(setup(own))).to_have_text(["add_special_tokens = true", "add_bos_token = false"])
    press(setup(own), "Remove add_bos_token")
    expect(finding(own, "double-bos")).to_have_count(1)


def test_the_comparison_groups_trainers_follows_the_row_and_adds_a_lane(page):
    press(page, "Compare trainers")
    groups = page.locator("#ti-trainers li")
    expect(groups.filter(has_text="TRL 0.19.1")).to_contain_text("Trains only part of the answer")
    paste_example(page, chat("Hi", "<img src=x>"))
    agreeing = groups.filter(has_text="TRL 0.19.1")
    expect(agreeing).to_contain_text("Trains everything, the prompt included")
    expect(groups.filter(has_text="Unsloth")).to_contain_text("<img·src=x>")
    press(agreeing, "Add lane")
    expect(page.locator(".ti-lane-title").last).to_contain_text("trl")
