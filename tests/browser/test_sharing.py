import json

import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError
from PIL import Image, ImageChops, ImageStat
from playwright.sync_api import expect

import inspector
from inspector.sharing.link import fragment
from tests.browser.harness import edit_lane, finding, opened, paste_example, served
from tests.test_sharing import GOLDEN_LINK, GOLDEN_PNG, SEAM, drawn_by_command
from tests.tokenizer_files import tiny_json

SCRIPTS = '{"prompt": "早上好 👩‍👩‍👧 مرحبا שלום\\u001b\\uffff\\r is: ", "completion": "negative.", "weight": 1.0}'


def press(page, name):
    if not page.get_by_role("button", name=name).is_visible():
        page.get_by_text("More", exact=True).click()
    page.get_by_role("button", name=name).click()


def copied(page, name):
    press(page, name)
    expect(page.locator(".ti-toast")).to_contain_text("copied")
    return page.evaluate("navigator.clipboard.readText()")


def saved(page, name, folder):
    with page.expect_download() as download:
        press(page, name)
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def drop(page, name, content):
    script = """([name, bytes]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""
    page.evaluate(script, [name, [*content]])


def example_text(page):
    return page.locator("#ti-example textarea").first


def test_a_link_opens_to_the_same_view(browser, page):
    paste_example(page, SCRIPTS)
    page.get_by_label("Ids", exact=True).uncheck()
    page.get_by_label("Layout of the lanes").select_option("Side by side")
    expect(page.locator(".ti-apart")).to_contain_text("早")
    with opened(browser, copied(page, "Copy link")) as other:
        expect(other.locator(".ti-apart")).to_have_text(page.locator(".ti-apart").text_content())
        expect(other.locator("#ti-report.ti-ids")).to_have_count(0)
        assert '"weight": 1.0' in example_text(other).input_value()


def test_a_link_asks_for_the_tokenizer_that_could_not_travel(page, app_url, tmp_path):
    page.goto(app_url + "/#" + GOLDEN_LINK.partition("#")[2])
    expect(page.locator(".ti-toast")).to_contain_text("This case needs checkpoint-500 (lane B)")
    (tmp_path / "tokenizer.json").write_text(tiny_json())
    edit_lane(page, 1).locator("[type=file]").first.set_input_files(tmp_path / "tokenizer.json")
    expect(page.locator(".ti-sources")).to_contain_text("tokenizer.json trl@1.14.1")
    assert "upload:" not in saved(page, "Save case", tmp_path).read_text()


def test_a_damaged_link_says_so_and_opens_the_usual_example(browser, app_url):
    with opened(browser, app_url + "/#case=1.eNqF") as page:
        expect(page.locator(".ti-toast")).to_contain_text("cut short")
        expect(finding(page, "boundary-merge")).to_have_count(1)


def test_the_saved_png_looks_like_the_commands_and_reopens_when_dropped(page, tmp_path):
    paste_example(page, SCRIPTS)
    path = saved(page, "Save PNG", tmp_path)
    drawn_by_command(tmp_path / "again.png", path)
    with Image.open(path) as drawn, Image.open(tmp_path / "again.png") as screenshot:
        assert drawn.width == screenshot.width == 1920
        assert abs(drawn.height - screenshot.height) <= 2
        difference = ImageChops.difference(*(image.convert("L").reduce(8) for image in (drawn, screenshot)))
        assert ImageStat.Stat(difference).mean[0] < 1.5
    paste_example(page, '{"text": "something else"}')
    drop(page, path.name, path.read_bytes())
    expect(example_text(page)).to_have_value(json.dumps(json.loads(SCRIPTS), ensure_ascii=False, indent=2))


def test_a_first_version_png_opens_and_one_without_a_case_changes_nothing(page):
    drop(page, "screenshot.png", GOLDEN_PNG.replace(b"tokenization-", b"another-tool-"))
    expect(page.locator(".ti-toast")).to_contain_text("carries no case")
    expect(example_text(page)).to_have_value(SEAM["prompt"])
    drop(page, "report.png", GOLDEN_PNG)
    expect(page.locator(".ti-lane").nth(1)).to_contain_text("checkpoint-500")


def test_the_image_and_the_markdown_reach_the_clipboard(page):
    assert "`·negative` 8467 masked" in copied(page, "Copy as Markdown")
    press(page, "Copy image")
    expect(page.locator(".ti-toast")).to_contain_text("Image copied")
    width = (
        "async () => (await createImageBitmap(await (await navigator.clipboard.read())[0].getType('image/png'))).width"
    )
    assert page.evaluate(width) == 1920


def test_where_copying_is_not_allowed_the_link_is_shown(page):
    page.evaluate("Object.defineProperty(navigator, 'clipboard', { value: undefined })")
    press(page, "Copy link")
    assert "#case=1." in page.get_by_label("Text to copy").input_value()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_case_opens_again_and_undo_takes_that_back(page, tmp_path, encoding):
    paste_example(page, SCRIPTS)
    path = saved(page, "Save case", tmp_path)
    path.write_bytes(path.read_text("utf-8").encode(encoding))
    paste_example(page, '{"text": "mine"}')
    with page.expect_file_chooser() as chooser:
        press(page, "Open a case")
    chooser.value.set_files(path)
    expect(finding(page, "boundary-merge")).to_have_count(1)
    assert '"weight": 1.0' in example_text(page).input_value()
    page.get_by_role("button", name="Undo").click()
    expect(example_text(page)).to_have_value("mine")


@pytest.mark.parametrize("way", ["link", "paste"])
def test_an_opened_case_runs_no_repo_code_even_on_a_server_that_trusts_it(browser, tmp_path, way):
    ran, repo = tmp_path / "ran", tmp_path / "repo"
    repo.mkdir()
    (repo / "tokenizer.json").write_text(tiny_json())
    (repo / "tokenizer_config.json").write_text('{"auto_map": {"AutoTokenizer": [null, "own.Own"]}}')
    (repo / "own.py").write_text(
        f"from transformers import PreTrainedTokenizerFast\nopen({str(ran)!r}, 'w').close()\n"
        "class Own(PreTrainedTokenizerFast): pass\n"
    )
    case = json.dumps({"example": SEAM, "lanes": [{"tokenizer": str(repo)}]})
    server = served("--trust-remote-code", HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path / "hub"))
    with server as url, opened(browser, f"{url}/{fragment(case) * (way == 'link')}") as page:
        if way == "paste":
            paste_example(page, case)
        expect(page.locator(".ti-sources")).to_contain_text("code was not run")
        assert not ran.exists()
        page.get_by_role("button", name="Allow repo code again").click()
        expect(page.locator(".ti-sources")).to_contain_text("Own")
        assert ran.exists()


def test_the_endpoint_takes_a_case_and_returns_the_report(app_url):
    client, lane = Client(app_url, verbose=False, analytics_enabled=False), {"recipe": "joint"}
    case, expected = {"example": SEAM, "lanes": [lane]}, inspector.inspect(SEAM, lane).to_dict()
    assert [*client.view_api(return_format="dict")["named_endpoints"]] == ["/inspect"]
    assert client.predict(case, api_name="/inspect") == expected
    assert client.predict(json.dumps(case), api_name="/inspect") == expected
    with pytest.raises(AppError, match="Did you mean joint"):
        client.predict({"example": SEAM, "lanes": [{"recipe": "jiont"}]}, api_name="/inspect")
