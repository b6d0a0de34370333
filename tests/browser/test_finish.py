"""What holds on every tab: both themes, a phone, the keyboard, users' text as text, and a server that goes away."""

import json

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from inspector.sharing.link import fragment
from tests.browser.harness import (
    as_file,
    box,
    downloaded,
    drop,
    edit_lane,
    enter,
    finding,
    free_port,
    open_panel,
    open_sample,
    opened,
    paste_example,
    press,
    profile,
    served,
    settle,
    setup,
    show_tab,
    unfolded,
    upload,
    verdict,
)
from tests.support import chat

LOST = "The server does not answer"
MARKUP = "<img src=x onerror=ran=1>${1+1}{{7*7}}"
EVERY_CHIP = {"input_ids": [1, 0, 200, 500, 501, 2, 502], "labels": [-100, -100, -100, 500, 501, 2, 502]}


def unfold(part):
    part.locator("details:not(.ti-menu)").evaluate_all("(folds) => folds.forEach((fold) => (fold.open = true))")


def states(page):
    """Leads through the page, and stops wherever it shows something new."""
    finding(page, "boundary-merge").get_by_role("button", name="Apply").first.wait_for()
    press(page, "A training run")
    press(page, "Edit these lanes")
    open_panel(edit_lane(page, "A"), "Chat template")
    open_panel(edit_lane(page, "B"), "Settings")
    unfold(page.locator("#ti-inspect"))
    press(page, "Compare trainers")
    page.wait_for_selector("#ti-trainers li")
    page.locator(".ti-toolbar").get_by_text("Samples", exact=True).click()
    yield "Inspect, with everything open"
    page.get_by_role("button", name="Template markers").click()
    unfolded(page.get_by_label("Lanes side by side")).check()
    page.wait_for_selector(".ti-apart")
    finding(page, "marker-split").first.wait_for()
    page.get_by_text("Share", exact=True).click()
    yield "a chat, side by side"
    press(page, "Save case")
    paste_example(page, json.dumps(EVERY_CHIP))
    open_panel(setup(page), "Serving")
    page.wait_for_selector("[data-at].ti-byte")
    yield "every kind of chip"
    page.locator("#ti-example textarea").press("{")
    expect(page.locator("#ti-report")).to_contain_class("ti-stale")
    yield "a bad paste"
    tab = show_tab(page, "Dataset")
    press(tab, "Chats with a few bad rows")
    for part in ("#ti-audit-rows td", "#ti-audit .main-svg"):
        page.wait_for_selector(part)
    unfold(tab)
    yield "an audit"
    tab = show_tab(page, "Tokenizer")
    press(tab, "+ Add lane")
    enter(edit_lane(page, "B"), "Tokenizer", "sample:gaps")
    for part in ("#ti-tokenizer-chart .main-svg", "#ti-tokenizer-diff .ti-verdict", "#ti-tokenizer-check .ti-verdict"):
        page.wait_for_selector(part)
    settle(page)
    unfold(tab)
    yield "a tokenizer"


@pytest.mark.parametrize(("theme", "width"), [("light", 1280), ("dark", 390)])
def test_every_tab_fits_the_screen_and_has_no_serious_axe_finding(browser, app_url, theme, width):
    overflowing = """() => [...document.querySelectorAll(".ti :is(.ti-card, .ti-menu > div, .ti-toast, .ti-check)")]
      .filter((part) => part.checkVisibility())
      .filter((part) => part.getBoundingClientRect().left < 0 || part.getBoundingClientRect().right > innerWidth)
      .map((part) => part.textContent.slice(0, 40))"""
    problems = []
    screen = profile(browser, color_scheme=theme, viewport={"width": width, "height": 844})
    with screen as context, opened(context, app_url) as page:
        assert page.locator("body.dark").count() == (theme == "dark")
        for state in states(page):
            problems += [(state, "off the screen", text) for text in page.evaluate(overflowing)]
            problems += [(state, "scrolls sideways")] * (page.evaluate("document.body.scrollWidth") > width)
            problems += [
                (state, violation["id"], violation["nodes"][0]["html"])
                for violation in Axe().run(page, ".ti").response["violations"]
                if violation["impact"] in ("serious", "critical")
            ]
    assert not problems, "\n".join(map(str, problems))


def test_on_a_phone_each_result_comes_into_view(page):
    page.set_viewport_size({"width": 390, "height": 640})
    drop(page, as_file("rows.jsonl", [chat("Why?", ""), chat("Why?", "Because.")]))
    expect(verdict(page)).to_be_in_viewport(ratio=1)
    page.locator("#ti-audit-rows [data-row]").last.click()
    expect(page.locator("#ti-report .ti-verdict")).to_be_in_viewport(ratio=1)
    open_sample(page, "The dataset that empties")
    expect(page.locator("#ti-audit .ti-verdict")).to_be_in_viewport(ratio=1)


def test_in_a_frame_that_grows_with_the_page_its_height_settles_and_a_reload_keeps_edits(page, app_url):
    """As on a Space, whose outer address passes the link in again at each load."""
    link = fragment(json.dumps({"example": {"text": "a line of words\n" * 300}, "lanes": [{}]}))
    page.evaluate("sessionStorage.clear()")
    page.route("**/outer", lambda route: route.fulfill(content_type="text/html", body=f'<iframe src="/{link}">'))
    page.goto(f"{app_url}/outer")
    inner = page.frame_locator("iframe")
    inner.locator("[data-at]").first.wait_for()
    heights = page.locator("iframe").evaluate(
        """async (frame) => {
          const heights = [];
          frame.style.width = "1200px";
          for (let round = 0; round < 12; round++) {
            heights.push(frame.contentDocument.querySelector("#ti-page").offsetHeight);
            frame.style.height = `${heights.at(-1) + 100}px`;
            await new Promise(requestAnimationFrame);
          }
          return heights;
        }"""
    )
    assert heights[-1] - heights[-3] <= 1
    assert heights[-1] < 1300
    box(inner, "Text").fill("edited")
    page.reload()
    expect(box(inner, "Text")).to_have_value("edited")


def tab_to(page, control):
    control.wait_for()
    for _ in range(120):
        page.keyboard.press("Tab")
        if control.evaluate("(control) => control === document.activeElement"):
            return
    raise AssertionError(f"Tab never reaches {control}")


def test_the_keyboard_alone_applies_a_fix_and_follows_a_story_to_a_row(page):
    tab_to(page, finding(page, "boundary-merge").get_by_role("button", name="Apply"))
    page.keyboard.press("Enter")
    expect(finding(page, "boundary-merge")).to_have_count(0)
    expect(page.locator("#ti-report :focus")).to_have_count(1)
    tab_to(page, page.locator(".ti-toolbar").get_by_text("Samples", exact=True))
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_role("button", name="A healthy chat"))
    page.keyboard.press("Enter")
    expect(page.locator(".ti-toolbar").get_by_text("Samples", exact=True)).to_be_focused()
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_role("button", name="The dataset that empties"))
    page.keyboard.press("Enter")
    tab_to(page, page.locator("#ti-audit-rows [data-row]").first)
    page.keyboard.press("Enter")
    expect(page.get_by_role("tab", name="Inspect")).to_be_focused()
    expect(page.locator(".ti-visit")).to_contain_text("Row 1")


def test_a_pager_keeps_the_focus_from_page_to_page(page):
    tab = show_tab(page, "Tokenizer")
    tab_to(page, tab.get_by_role("button", name="Later"))
    for shown in ("51–100", "101–150"):
        page.keyboard.press("Enter")
        expect(tab.locator("#ti-tokenizer-vocabulary")).to_contain_text(shown)


def test_markup_in_a_vocabulary_a_file_name_and_a_templates_error_stays_text_on_every_tab(page, tmp_path):
    def holds_it_as_text(part):
        expect(page.locator(part)).to_contain_text(MARKUP.partition("onerror")[2])
        assert page.locator(".ti :is(img, script, iframe)").count() == 0
        assert page.evaluate("window.ran") is None

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", MARKUP]
    refusing = {"name": MARKUP, "template": "{{ raise_exception(messages[0].content) }}"}
    paste_example(page, json.dumps({"example": chat(MARKUP, MARKUP), "lanes": [{}, refusing]}))
    holds_it_as_text('[data-rule="template-error"]')
    press(page, "Compare trainers")
    page.wait_for_selector("#ti-trainers li")
    holds_it_as_text("#ti-trainers")
    assert downloaded(page, "Save PNG")

    drop(page, as_file(f"{MARKUP}.jsonl", [{**chat(MARKUP, ""), MARKUP: 1}]))
    for part in ("#ti-data", "#ti-audit", "#ti-audit-rows", ".ti-messages"):
        holds_it_as_text(part)

    press(page, "+ Add lane")
    upload(setup(page), "Upload…", as_file(f"{MARKUP}.txt", "\n".join(pieces)))
    holds_it_as_text("#ti-setup")
    show_tab(page, "Tokenizer")
    for part in ("vocabulary", "diff"):
        holds_it_as_text(f"#ti-tokenizer-{part}")
    page.wait_for_selector("#ti-tokenizer-chart .main-svg")
    holds_it_as_text("#ti-lanes")


def test_an_audit_is_followed_through_a_break_in_the_connection(page):
    tab = show_tab(page, "Dataset")
    page.route(
        "**/component_server/",
        lambda route: route.abort() if "follow_audit" in route.request.post_data else route.continue_(),
    )
    tab.get_by_role("button", name="Chats with a few bad rows").click()
    expect(tab.locator(".ti-progress")).to_contain_text(LOST)
    page.unroute("**/component_server/")
    expect(tab.locator("#ti-audit .ti-verdict").first).to_be_visible()


def test_a_server_that_stops_is_named_on_every_tab_and_what_was_typed_shows_once_it_is_back(context):
    port = free_port()
    with served(port=port, HF_HUB_OFFLINE="1") as url:
        page = context.new_page()
        page.goto(url)
        settle(page)
    with page:
        box(page, "Answer").fill("typed meanwhile")
        expect(page.locator("#ti-inspect .ti-problem")).to_contain_text(LOST)
        press(show_tab(page, "Dataset"), "Chats with a few bad rows")
        expect(page.locator("#ti-dataset")).to_contain_text(LOST)
        expect(show_tab(page, "Tokenizer")).to_contain_text(LOST)
        with served(port=port, HF_HUB_OFFLINE="1"):
            expect(page.locator("#ti-tokenizer-check .ti-verdict")).to_be_visible()
            expect(show_tab(page, "Dataset").locator(".ti-verdict").first).to_be_visible()
            expect(show_tab(page, "Inspect").locator("#ti-report")).to_contain_text("while")
            expect(box(page, "Answer")).to_have_value("typed meanwhile")
            expect(page.get_by_text(LOST)).to_have_count(0)
