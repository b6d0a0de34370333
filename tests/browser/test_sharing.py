import json

import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError
from PIL import Image, ImageChops, ImageStat
from playwright.sync_api import expect

import inspector
from inspector.sharing.link import case_in_link, fragment
from tests.browser.harness import (
    as_file,
    box,
    choose,
    downloaded,
    drop,
    edit_lane,
    enter,
    finding,
    opened,
    paste_example,
    press,
    reload,
    setup,
    show_tab,
    toast,
    unfolded,
    upload,
)
from tests.test_sharing import GOLDEN_LINK, GOLDEN_PNG, KNOT, SEAM, drawn_by_command, shown
from tests.tokenizer_files import tiny_json

SCRIPTS = '{"prompt": "早上好 👩‍👩‍👧 مرحبا שלום\\u001b\\uffff\\r is: ", "completion": "negative."}'
WEIGHED = json.dumps({"messages": [KNOT[0], {**KNOT[1], "content": "早上好", "weight": 1.0}], "api_key": "sk-hunter2"})


def copied(page, name):
    press(page, name)
    expect(toast(page)).to_contain_text("copied")
    return page.evaluate("navigator.clipboard.readText()")


def example_text(page):
    return page.locator("#ti-example textarea").first


def test_a_link_opens_to_the_same_view_and_says_when_only_this_machine_can_open_it(context, page):
    paste_example(page, WEIGHED)
    unfolded(page.get_by_label("Ids", exact=True)).uncheck()
    unfolded(page.get_by_label("Lanes side by side")).check()
    expect(page.locator(".ti-apart")).to_contain_text("早")
    link = copied(page, "Copy link")
    expect(toast(page)).to_contain_text("it opens only here")
    with opened(context, link) as other:
        expect(other.locator(".ti-apart")).to_have_text(page.locator(".ti-apart").text_content())
        expect(other.locator("#ti-report.ti-ids")).to_have_count(0)
        choose(other, "Shape of the example", "Paste or JSON")
        assert '"weight": 1.0' in example_text(other).input_value()
        assert "api_key" not in example_text(other).input_value()


def test_edits_of_an_opened_link_outlast_a_reload_and_never_enter_the_set_up(context, app_url):
    case = {"example": SEAM, "lanes": [{"recipe": "joint"}]}
    with opened(context, f"{app_url}/{fragment(json.dumps(case))}") as page:
        box(page, "Answer").fill("positive.")
        enter(edit_lane(page, "A"), "Length limit", 50)
        reload(page)
        expect(finding(page, "boundary-merge")).to_contain_text("·positive")
        expect(page.locator(".ti-sources")).to_contain_text("max_length=50")
        expect(setup(page).get_by_label("Length limit")).to_have_value("")


def test_a_link_asks_for_the_tokenizer_that_could_not_travel(page, app_url):
    page.goto(app_url + "/#" + GOLDEN_LINK.partition("#")[2])
    expect(page.locator("#ti-lanes")).to_contain_text("This case needs checkpoint-500")
    drop(page, as_file("tokenizer.json", tiny_json()))
    expect(page.locator(".ti-sources")).to_contain_text("tokenizer.json trl@1.14.1")
    assert b"upload:" not in downloaded(page, "Save case")


def test_a_damaged_link_says_so_whichever_tab_is_open(context, app_url):
    with opened(context, app_url + "/#case=1.eNqF") as page:
        expect(toast(page)).to_contain_text("cut short")
        expect(finding(page, "boundary-merge")).to_have_count(1)
        press(page, "Close this message")
        show_tab(page, "Dataset")
        page.goto(app_url + "/#case=1.eNqG")
        expect(page.get_by_text("cut short")).to_be_in_viewport()


def test_the_saved_png_looks_like_the_commands_and_reopens_when_dropped(page, tmp_path):
    paste_example(page, SCRIPTS)
    (path := tmp_path / "saved.png").write_bytes(downloaded(page, "Save PNG"))
    drawn_by_command(tmp_path / "again.png", path)
    with Image.open(path) as drawn, Image.open(tmp_path / "again.png") as screenshot:
        assert drawn.width == screenshot.width == 1920
        assert abs(drawn.height - screenshot.height) <= 2
        difference = ImageChops.difference(*(image.convert("L").reduce(8) for image in (drawn, screenshot)))
        assert ImageStat.Stat(difference).mean[0] < 1.5
    paste_example(page, '{"text": "something else"}')
    drop(page, as_file(path.name, path.read_bytes()))
    choose(page, "Shape of the example", "Paste or JSON")
    expect(example_text(page)).to_have_value(json.dumps(json.loads(SCRIPTS), ensure_ascii=False, indent=2))


def test_a_picture_of_two_tokenizers_of_one_name_gives_the_command_the_same_case(own, tmp_path, capsys):
    folders = [tmp_path / run / "final" for run in ("r1", "r2")]
    for folder, end in zip(folders, ("hello", "world"), strict=True):
        folder.mkdir(parents=True)
        (folder / "tokenizer.json").write_text(tiny_json())
        (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": end}))
    lanes = [{"tokenizer": str(folders[0]), "recipe": "joint"}, {"tokenizer": str(folders[1]), "recipe": "trl"}]
    drop(own, as_file("case.json", json.dumps({"example": SEAM, "lanes": lanes})))
    (picture := tmp_path / "p.png").write_bytes(downloaded(own, "Save PNG"))
    assert shown(capsys, picture, "-t", folders[0], "-t", folders[1]) == inspector.inspect(SEAM, *lanes).to_dict()


def test_a_first_version_png_opens_and_one_without_a_case_changes_nothing(page):
    drop(page, as_file("screenshot.png", GOLDEN_PNG.replace(b"tokenization-", b"another-tool-")))
    expect(toast(page)).to_contain_text("a screenshot has none")
    expect(example_text(page)).to_have_value(SEAM["prompt"])
    drop(page, as_file("report.png", GOLDEN_PNG))
    expect(page.locator(".ti-lane").nth(1)).to_contain_text("checkpoint-500")


def test_the_image_and_the_markdown_reach_the_clipboard_and_the_markdown_opens_again(page):
    markdown = copied(page, "Copy as Markdown")
    assert "`·negative` 8467 masked" in markdown
    press(page, "Copy image")
    expect(toast(page)).to_contain_text("Image copied")
    width = (
        "async () => (await createImageBitmap(await (await navigator.clipboard.read())[0].getType('image/png'))).width"
    )
    assert page.evaluate(width) == 1920
    paste_example(page, markdown)
    expect(page.locator(".ti-visit")).to_contain_text("The pasted case")
    expect(page.locator(".ti-lane")).to_have_count(2)


def test_where_copying_is_not_allowed_the_link_is_shown(page):
    page.evaluate("Object.defineProperty(navigator, 'clipboard', { value: undefined })")
    press(page, "Copy link")
    assert "#case=1." in page.get_by_label("Text to copy").input_value()


def test_a_saved_case_opens_again_in_any_encoding_and_leaving_it_brings_my_example_back(page):
    paste_example(page, WEIGHED)
    case = downloaded(page, "Save case").decode()
    paste_example(page, '{"text": "mine"}')
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        upload(page, "Choose files…", as_file("case.json", case.encode(encoding)))
        expect(page.locator(".ti-visit")).to_contain_text("case.json")
        assert '"weight": 1.0' in example_text(page).input_value()
        press(page, "Leave the case")
        expect(example_text(page)).to_have_value('{"text": "mine"}')


@pytest.mark.parametrize("way", ["link", "paste", "file", "config"])
def test_no_repo_that_someone_else_named_runs_its_code_even_on_a_server_that_trusts_it(page, app_url, tmp_path, way):
    ran, repo = tmp_path / "ran", tmp_path / f"repo-{way}"
    repo.mkdir()
    (repo / "tokenizer.json").write_text(tiny_json())
    (repo / "tokenizer_config.json").write_text('{"auto_map": {"AutoTokenizer": [null, "own.Own"]}}')
    (repo / "own.py").write_text(
        f"from transformers import PreTrainedTokenizerFast\nopen({str(ran)!r}, 'w').close()\n"
        "class Own(PreTrainedTokenizerFast): pass\n"
    )
    case = json.dumps({"example": SEAM, "lanes": [{"tokenizer": str(repo)}]})
    ways = {
        "link": lambda: page.goto(f"{app_url}/{fragment(case)}"),
        "paste": lambda: paste_example(page, case),
        "file": lambda: drop(page, as_file("case.json", case)),
        "config": lambda: drop(page, as_file("train.sh", f"trl sft --model_name_or_path {repo}")),
    }
    ways[way]()
    expect(page.locator(".ti-sources")).to_contain_text("code was not run")
    if way == "paste":
        reload(page)
        edit_lane(page, "A")
        press(page, "Use lane A as my set-up")
        show_tab(page, "Tokenizer")
        expect(page.locator("#ti-tokenizer-summary")).to_contain_text("code was not run")
        drop(page, as_file("rows.jsonl", [SEAM]))
        expect(page.locator("#ti-audit")).to_contain_text("code was not run")
    assert not ran.exists()
    press(page, "Allow repo code")
    expect(page.locator(".ti-result")).to_contain_text("(Own,")
    assert ran.exists()


def test_the_endpoint_takes_a_case_and_returns_the_report(app_url):
    client, lane = Client(app_url, verbose=False, analytics_enabled=False), {"recipe": "joint"}
    case, expected = {"example": SEAM, "lanes": [lane]}, inspector.inspect(SEAM, lane).to_dict()
    assert [*client.view_api(return_format="dict")["named_endpoints"]] == ["/inspect"]
    assert client.predict(case, api_name="/inspect") == expected
    assert client.predict(json.dumps(case), api_name="/inspect") == expected
    with pytest.raises(AppError, match="Did you mean joint"):
        client.predict({"example": SEAM, "lanes": [{"recipe": "jiont"}]}, api_name="/inspect")


def test_a_row_that_is_opened_from_an_audit_is_shared_without_its_other_columns(own):
    drop(own, as_file("rows.jsonl", [{**SEAM, "api_key": "sk-hunter2"}] * 2))
    own.locator('[data-rule=boundary-merge] [data-row="1"]').click()
    expect(own.locator("#ti-report [data-rule=boundary-merge]")).to_be_visible()
    link = copied(own, "Copy link")
    assert json.loads(case_in_link(link, 10**6))["example"] == SEAM
