import csv
import json
import re

import pytest
from playwright.sync_api import expect

import inspector
from tests.browser.harness import (
    as_file,
    choose,
    downloaded,
    drop,
    enter,
    finding,
    open_sample,
    press,
    set_trainer,
    settle,
    setup,
    show_tab,
    toast,
    upload,
    use_config,
    verdict,
)
from tests.support import chat, saved_lines

UPLOAD = "Upload a dataset…"
PAIRS = [{"instruction": f"Say {n}.", "chosen": f"It is {n}.", "rejected": "No."} for n in range(30)]
# More rows than are audited again unasked.
MANY = [{"prompt": "Count:", "completion": " one" * (1 + n % 40)} for n in range(2100)]


@pytest.fixture
def tab(page):
    show_tab(page, "Dataset")
    return page


def column(page, number):
    return page.locator(f"#ti-audit-rows td:nth-child({number})")


def funnel(page):
    return page.locator(".ti-funnels")


def test_an_upload_that_the_old_trainer_empties_names_the_cause_and_opens_a_row(tab, shared):
    data = shared / "data/datasets/llama-factory/dpo_zh_demo.json"
    enter(setup(tab), "Tokenizer", shared / "data/tokenizers/qwen2")
    use_config(setup(tab), "llamafactory-cli train --stage rm --template qwen --cutoff_len 1024")
    set_trainer(setup(tab), "llama-factory@0.7.1")
    upload(tab, UPLOAD, data)

    expect(verdict(tab)).to_contain_text("All 50 rows are dropped under llama-factory@0.7.1:")
    expect(verdict(tab)).to_contain_text("does not read chosen")
    emptied = finding(tab, "dataset-empty")
    expect(emptied).to_contain_text("StopIteration")
    expect(emptied).to_contain_text("keeps all 50 rows")

    emptied.locator('[data-row="1"]').click()
    expect(tab.locator("#ti-report [data-rule=row-dropped]")).to_be_visible()
    assert json.loads(tab.locator("#ti-example textarea").input_value()) == json.loads(data.read_bytes())[1]


def test_a_samples_fix_keeps_its_rows_and_leaves_my_set_up_alone(page):
    open_sample(page, "The dataset that empties")
    press(finding(page, "dataset-empty"), "Apply")
    expect(page.locator(".ti-step-left")).to_have_text("12 train")
    expect(setup(page).get_by_label("Trainer", exact=True)).to_have_value("None chosen")


def test_nothing_that_was_decided_for_one_dataset_reaches_the_next(tab):
    use_config(setup(tab), "template: chatml\ncutoff_len: 256")
    turns = [{"from": "human", "value": "Café?"}, {"from": "bot", "value": "Oui."}]
    text = json.dumps({"Dialog": turns}, ensure_ascii=False) + "\n"
    upload(tab, UPLOAD, as_file("chats.jsonl", (text * 3).encode("cp1252")))
    expect(tab.get_by_role("alert")).to_contain_text("not UTF-8")
    enter(tab, "Encoding", "cp1252")
    choose(tab, "Column Dialog", "read as conversations")
    choose(tab, "Role bot", "read as gpt")
    drop(tab, as_file("dataset_info.json", '{"chats": {"file_name": "chats.jsonl", "formatting": "sharegpt"}}'))
    expect(tab.locator(".ti-step-left")).to_have_text("3 train")
    column(tab, 1).get_by_role("button").first.click()
    expect(tab.locator("#ti-example")).to_contain_text("For this example only")
    expect(tab.locator(".ti-sources")).to_contain_text("dataset_info=")
    show_tab(tab, "Dataset")
    press(tab, "Audit")
    settle(tab)
    choose(tab, "Stage", "sft")

    upload(tab, UPLOAD, as_file("pairs.jsonl", PAIRS))
    lane = {"recipe": "llama-factory", "max_length": 256, "options": {"template": "chatml"}}
    expect(tab.locator(".ti-step-left")).to_have_text("30 train")
    shown, fresh = json.loads(downloaded(tab, "JSON")), inspector.audit(PAIRS, lane).to_dict()
    assert [shown[key] for key in ("lane", "rows", "tokens")] == [fresh[key] for key in ("lane", "rows", "tokens")]
    expect(setup(tab).locator(".ti-tags span")).to_have_text(['template = "chatml"'])


def test_a_fix_that_describes_the_data_stays_with_the_data(tab):
    use_config(setup(tab), "stage: sft\ntemplate: cpm4")
    upload(tab, UPLOAD, as_file("pairs.jsonl", PAIRS))
    press(finding(tab, "dataset-empty"), "Apply")
    expect(tab.locator(".ti-step-left")).to_have_text("30 train")
    expect(tab.locator("#ti-data .ti-tags")).to_contain_text("stage")
    upload(tab, UPLOAD, as_file("answers.jsonl", [{"instruction": "Hi", "output": "Yo"}]))
    expect(tab.locator(".ti-step-left")).to_have_text("1 train")


def test_a_setting_that_was_changed_since_the_audit_outlasts_its_buttons(tab):
    enter(setup(tab), "Length limit", 20)
    upload(tab, UPLOAD, as_file("many.jsonl", MANY))
    expect(funnel(tab)).to_contain_text("offsets · max_length=20")
    set_trainer(setup(tab), "separate")
    expect(tab.locator(".ti-outdated")).to_be_visible()
    tab.locator("#ti-audit").get_by_label("Length limit").fill("28")
    limit = json.loads(tab.locator("[data-stops]").get_attribute("data-stops"))[28][0]
    press(tab, "Audit at this limit")
    expect(funnel(tab)).to_contain_text(f"separate · max_length={limit}")
    set_trainer(setup(tab), "joint")
    press(tab.locator(".ti-finding", has_text="raise the limit").first, "Apply")
    expect(funnel(tab)).to_contain_text("joint · max_length=")
    expect(funnel(tab)).not_to_contain_text(f"max_length={limit}")


def test_the_slider_foretells_the_next_audit_and_the_table_filters_sorts_and_downloads(tab):
    press(tab.locator("#ti-data"), "Chats with a few bad rows")
    expect(tab.locator(".ti-chart .main-svg").first).to_be_visible()
    tab.locator("#ti-audit").get_by_label("Length limit").fill("18")
    foretold = tab.locator("output").inner_text()
    cut = int(foretold.split(": ")[1].split()[0])
    press(tab, "Audit at this limit")
    expect(tab.locator(".ti-step-left")).to_contain_text(f"({cut} of the kept rows are cut)")

    choose(tab, "Which rows", "Dropped")
    expect(column(tab, 1)).to_have_text(["4", "7", "10"])
    tab.locator("[data-sort=row]").click()
    expect(column(tab, 1)).to_have_text(["10", "7", "4"])
    tab.get_by_label("Search the rows").fill("json")
    expect(column(tab, 1)).to_have_text(["7"])
    column(tab, 1).get_by_role("button").click()
    expect(toast(tab)).to_contain_text("Row 7 cannot be opened. The row is not valid JSON")
    press(tab, "Close this message")

    fates = [row["fate"] for row in csv.DictReader(downloaded(tab, "Rows (CSV)").decode().splitlines())]
    assert (len(fates), fates.count("dropped"), fates.count("truncated")) == (18, 3, cut)


def test_where_lengths_cannot_foretell_the_audit_the_slider_says_so(tab):
    """TRL 0.19.1 keeps the end of a long pair, so a prompt that fills the limit leaves its answer trained."""
    pairs = [{"prompt": "word " * (100 + 10 * n), "chosen": " Yes.", "rejected": " No."} for n in range(9)]
    set_trainer(setup(tab), "trl@0.19.1")
    upload(tab, UPLOAD, as_file("pairs.jsonl", pairs))
    expect(tab.locator(".ti-chart .main-svg").first).to_be_visible()
    limits = [limit for limit, _ in json.loads(tab.locator("[data-stops]").get_attribute("data-stops"))]
    tab.locator("[data-stops]").fill(str(limits.index(128)))
    expect(tab.locator("output")).to_contain_text("128: 6 rows are longer; lengths cannot tell")
    press(tab, "Audit at this limit")
    expect(tab.locator(".ti-step-left")).to_have_text("9 train (6 of the kept rows are cut)")


def test_a_repair_shows_before_and_after_and_its_copy_downloads_and_audits_clean(tab):
    sound = {"Frage": "The pier is:", "completion": " north."}
    rows = [sound, {"Frage": "The sentiment is: ", "completion": "negative."}, {"Frage": "Empty:", "completion": ""}]
    set_trainer(setup(tab), "joint")
    upload(tab, UPLOAD, as_file("mine ä.jsonl", rows))
    choose(tab, "Column Frage", "read as prompt")
    expect(finding(tab, "boundary-merge")).to_be_visible()
    tab.get_by_label("Leave out rows that cannot be repaired").check()
    press(tab, "Repair")
    expect(tab.locator(".ti-repair .ti-verdict")).to_have_text("1 row of 3 repaired, 1 rejected and 2 written.")
    expect(tab.locator(".ti-repair dd").last).to_have_text("·negative.")
    with tab.expect_download() as download:
        (link := tab.get_by_role("link", name="mine ä.repaired.jsonl")).click()
    written = [*map(json.loads, download.value.path().read_text().splitlines())]
    assert written == [sound, {"Frage": "The sentiment is:", "completion": " negative."}]
    address = link.get_attribute("href")
    assert tab.request.get(re.sub("[0-9a-f]{32}", "0" * 32, address)).status == 404
    press(tab, "Audit the copy")
    expect(verdict(tab)).to_contain_text("No fault found in 2 rows")
    assert tab.request.get(address).status == 404
    drop(tab, as_file("next.jsonl", [{"prompt": "The sentiment is: ", "completion": "negative."}]))
    expect(tab.get_by_label("Leave out rows that cannot be repaired")).not_to_be_checked()


def test_tokenizers_are_compared_by_a_column_with_the_lpe_lane_one_click_away(tab, shared):
    rows = [{"text": "Unfriendliness", "meta": {"lang": "en"}}, {"text": "早上好，世界", "meta": {"lang": "zh"}}]
    enter(setup(tab), "Tokenizer", shared / "data/tokenizers/llama2")
    upload(tab, UPLOAD, as_file("texts.jsonl", rows))
    press(tab, "+ LPE lane")
    choose(tab, "Count tokens by", "meta.lang")
    comparison = tab.locator(".ti-comparison")
    expect(comparison.locator("table")).to_contain_text("zh")
    expect(comparison).to_contain_text("lpe:llama2")
    expect(comparison.locator(".point").first).to_be_visible()
    tab.set_viewport_size({"width": 390, "height": 800})
    assert comparison.locator("tbody tr").last.bounding_box()["height"] < 40
    drop(tab, as_file("next.jsonl", rows))
    expect(tab.get_by_label("Count tokens by").locator("option:checked")).to_have_text("all rows together")


def test_the_saved_report_draws_its_charts_and_moves_its_slider_with_no_server(tab):
    press(tab.locator("#ti-data"), "Chats with a few bad rows")
    report = downloaded(tab, "Report (HTML)").decode()
    with tab.context.new_page() as alone:
        alone.route("**", lambda route: route.abort())
        alone.set_content(report)
        expect(alone.locator(".ti-chart.js-plotly-plot")).to_have_count(2)
        press(alone, "Suggested")
        expect(alone.locator("output")).to_contain_text("0 rows cut")


def test_unknown_columns_are_mapped_by_dropdowns_and_a_cell_stays_text(tab):
    upload(tab, UPLOAD, as_file("own.csv", "Frage;Antwort\n<img src=x onerror=boom()>;007\n"))
    expect(tab.get_by_role("alert")).to_contain_text("Frage and Antwort. Map them under “Columns and roles”")
    assert tab.get_by_label("Column Frage").locator("option").count() < 45
    choose(tab, "Column Frage", "read as prompt")
    choose(tab, "Column Antwort", "read as completion")
    expect(column(tab, 7)).to_have_text("<img src=x onerror=boom()> | 007")


def test_two_roles_can_both_be_the_assistants_and_a_word_deep_in_a_row_is_found(tab):
    def row(role, text):
        return {"messages": [{"role": "user", "content": "Hi"}, {"role": role, "content": text}]}

    upload(tab, UPLOAD, as_file("roles.jsonl", [row("bot", "Yo"), row("ai", "word " * 50 + "zebra")]))
    for role in ("bot", "ai"):
        choose(tab, f"Role {role}", "read as assistant")
    expect(verdict(tab)).to_contain_text("No fault found in 2 rows")
    tab.get_by_label("Search the rows").fill("Zebra")
    expect(column(tab, 1)).to_have_text(["2"])


def test_deleting_the_upload_takes_its_result_and_its_downloads_along(tab):
    upload(tab, UPLOAD, as_file("sound.jsonl", [chat("Why?", "Because.")]))
    expect(tab.get_by_role("button", name="Rows (CSV)")).to_be_visible()
    press(tab, "Delete the upload")
    expect(tab.locator(".ti-result :is(.ti-verdict, button, table)")).to_have_count(0)
    press(tab, "Undo")
    expect(tab.get_by_role("alert")).to_contain_text("no longer holds the upload")


def test_a_file_that_changes_on_disk_is_audited_again_on_return(tab, tmp_path):
    enter(tab, "Or a path", saved_lines(tmp_path / "a.jsonl", [chat("Why?", "")]))
    expect(verdict(tab)).to_contain_text("dropped")
    saved_lines(tmp_path / "a.jsonl", [chat("Why?", "Because.")])
    tab.evaluate("dispatchEvent(new Event('focus'))")
    expect(verdict(tab)).to_contain_text("No fault found")


def test_a_long_audit_outlasts_a_sample_and_a_reload_and_cancel_reports_what_it_covered(tab, tmp_path):
    def rows_so_far():
        expect(tab.locator(".ti-progress")).to_contain_text("left")
        return int(tab.locator(".ti-progress").inner_text().split()[0].replace(",", ""))

    enter(tab, "Or a path", saved_lines(tmp_path / "long.jsonl", [chat("Why?", "Because.")] * 500_000))
    tab.wait_for_function("parseInt(document.querySelector('.ti-progress')?.textContent.replace(',', '')) > 1500")
    press(tab.locator("#ti-data"), "Chats with a few bad rows")
    press(tab, "Leave the sample")
    before = rows_so_far()
    tab.reload()
    assert rows_so_far() >= before
    press(tab, "Cancel")
    expect(tab.locator("#ti-audit")).to_contain_text("Stopped early: the figures cover")
