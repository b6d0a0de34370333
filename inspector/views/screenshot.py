"""Draws the picture in a headless Chromium, since only a browser lays out every script and emoji."""

import shutil

from inspector.core.errors import InspectorError
from inspector.views.picture import SCALE, WIDTH

_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "microsoft-edge")


def screenshot(document: str) -> bytes:
    try:
        from playwright.sync_api import Error, sync_playwright
    except ImportError as error:
        raise InspectorError(
            "Writing a PNG needs the extra `png`: run `pip install playwright`, then `playwright install chromium`. "
            "Save PNG on the page and -o FILE.html need neither."
        ) from error
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=next(filter(None, map(shutil.which, _BROWSERS)), None))
        except Error as error:
            raise InspectorError(
                "No Chromium could start to draw the PNG. Run `playwright install chromium`."
            ) from error
        page = browser.new_page(viewport={"width": WIDTH, "height": 1}, device_scale_factor=SCALE)
        page.set_content(document)
        return page.screenshot(full_page=True)
