"""Starts the real app and a real browser, both on loopback."""

import base64
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

ROOT = Path(__file__).parents[2]
_ONLY_LOOPBACK = ["--no-proxy-server", "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
_FIREFOX_ONLY_LOOPBACK = {
    "network.proxy.type": 0,
    "network.dns.forceResolve": "127.0.0.1",
    "datareporting.policy.dataSubmissionEnabled": False,
    "app.update.disabledForTesting": True,
}
PATIENCE_SECONDS = int(os.environ.get("INSPECTOR_TEST_PATIENCE", 120))
expect.set_options(timeout=PATIENCE_SECONDS * 1000 / 2)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def served(*flags, command=(sys.executable, "-m", "inspector"), cwd=ROOT, port=None, **environment):
    port = port or free_port()
    with tempfile.TemporaryFile() as log:
        arguments = [*command, "--port", str(port), "--no-browser", *flags]
        server = subprocess.Popen(arguments, cwd=cwd, env={**os.environ, **environment}, stdout=log, stderr=log)
        try:
            wait_for_port(server, port, log)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
            server.wait()


def wait_for_port(server, port, log):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    log.seek(0)
    raise AssertionError(f"The server did not start:\n{log.read().decode(errors='replace')}")


def chromium(playwright):
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_ONLY_LOOPBACK)


def firefox(playwright):
    """The system's own, which speaks WebDriver BiDi, or else Playwright's build."""
    own = {"channel": "moz-firefox", "executable_path": path} if (path := shutil.which("firefox-esr")) else {}
    return playwright.firefox.launch(firefox_user_prefs=_FIREFOX_ONLY_LOOPBACK, **own)


@contextmanager
def profile(browser, **options):
    """Its tabs share a cache, which spares each of them Gradio's scripts. A tab's state is its own."""
    usual = {"viewport": {"width": 1280, "height": 800}, "permissions": ["clipboard-read", "clipboard-write"]}
    with browser.new_context(**{**usual, **options}) as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        yield context


@contextmanager
def opened(context, url):
    """The page once its lanes have loaded. A script error or a request to another host fails the test."""
    with context.new_page() as page:
        problems = []
        page.on("pageerror", lambda error: problems.append(error.stack))
        is_ours = ("http://127.0.0.1:", "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(is_ours) or problems.append(request.url))
        page.goto(url)
        try:
            settle(page)
            yield page
        finally:
            assert not problems, problems


def settle(page):
    """Waits until what the page shows is the answer to what it was last given."""
    is_idle = "#ti-page:has(.ti-top):not(:has([aria-busy=true]))"
    page.wait_for_function("(selector) => document.querySelector(selector)", arg=is_idle)


def reload(page):
    page.reload()
    settle(page)


def unfolded(control):
    """Opens the menu or the fold that holds it."""
    control.first.evaluate("(control) => control.closest('details')?.setAttribute('open', '')")
    return control


def press(within, name):
    named = within.get_by_role("button", name=name, exact=True, include_hidden=True)
    unfolded(named).locator("visible=true").click()


def box(within, name):
    return within.get_by_role("textbox", name=name, exact=True)


def choose(within, name, option):
    within.get_by_role("combobox", name=name, exact=True).select_option(option)


def enter(within, name, text):
    field = within.get_by_label(name, exact=True).locator("visible=true").and_(within.locator("input"))
    field.fill(str(text))
    field.press("Enter")


def show_tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.locator(f"#ti-{name.lower()}")


def setup(page):
    """A sample or a case hides it, until it is asked for."""
    if not page.locator("#ti-setup").count():
        press(page, "Try it under my set-up")
    return page.locator("#ti-setup")


def toast(page):
    return page.locator(".ti-messages")


def verdict(page):
    return page.locator(".ti-result .ti-verdict").first


def finding(page, rule):
    return page.locator(f'.ti-result [data-rule="{rule}"]')


def chips(page, lane):
    return page.locator(f'#ti-report [data-at^="{lane} "]')


def set_trainer(within, recipe):
    choose(within, "Trainer", recipe or "None chosen")


def open_panel(within, name):
    opener = within.locator(".ti-opener").get_by_role("button", name=name)
    if opener.get_attribute("aria-expanded") != "true":
        opener.click()
    return within.locator(".ti-panel")


def use_config(within, text):
    panel = open_panel(within, "Config")
    panel.get_by_label("Config or command").fill(text)
    with within.page.expect_response(lambda response: "fill_lane" in (response.request.post_data or "")):
        press(panel, "Use this config")
    panel.locator("[role=status], [role=alert]").wait_for()


def edit_lane(page, letter):
    opener = page.get_by_role("button", name=f"Edit lane {letter}")
    if opener.get_attribute("aria-expanded") != "true":
        opener.click()
    return page.locator("#ti-lanes .ti-lane-form")


def open_sample(page, title):
    page.locator(".ti-toolbar").get_by_text("Samples", exact=True).click()
    page.locator(".ti-menu").get_by_role("button", name=title).click()


def paste_example(page, example):
    choose(page, "Shape of the example", "Paste or JSON")
    page.locator("#ti-example textarea").fill(example if isinstance(example, str) else json.dumps(example))


def as_file(name, content):
    """Rows become JSON Lines."""
    content = "".join(json.dumps(row) + "\n" for row in content) if isinstance(content, list) else content
    return {"name": name, "mimeType": "text/plain", "buffer": content.encode() if isinstance(content, str) else content}


def upload(within, button, *files):
    with getattr(within, "page", within).expect_file_chooser() as chooser:
        press(within, button)
    chooser.value.set_files([*files])


def drop(page, *files, waits=True):
    script = """(files) => {
        const dataTransfer = new DataTransfer();
        for (const [name, data] of files) dataTransfer.items.add(new File([Uint8Array.fromBase64(data)], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""
    page.evaluate(script, [[file["name"], base64.b64encode(file["buffer"]).decode()] for file in files])
    if waits:
        settle(page)


def downloaded(within, button):
    with getattr(within, "page", within).expect_download() as download:
        press(within, button)
    return download.value.path().read_bytes()
