"""Takes the manual's pictures from the running app: python -m scripts.screenshots"""

from base64 import b64encode
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from tests.browser.harness import chromium, finding, opened, profile, served

ASSETS = Path(__file__).parents[1] / "assets"
WIDTH, HEIGHT = 1360, 720


def save(page: Page, name: str) -> None:
    """As a PNG inside an SVG, since a Space refuses a push whose history holds a binary file."""
    png = BytesIO()
    Image.open(BytesIO(page.screenshot())).convert("RGB").quantize(dither=Image.Dither.NONE).save(
        png, "PNG", optimize=True
    )
    size = f'width="{WIDTH}" height="{HEIGHT}"'
    image = f'<image {size} href="data:image/png;base64,{b64encode(png.getvalue()).decode()}"/>'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {HEIGHT}">{image}</svg>\n'
    (ASSETS / f"{name}.svg").write_text(svg)


def main() -> None:
    view = {"viewport": {"width": WIDTH, "height": HEIGHT}, "device_scale_factor": 1.5}
    with (
        served() as url,
        sync_playwright() as playwright,
        chromium(playwright) as browser,
        profile(browser, **view) as context,
        opened(context, url) as page,
    ):
        finding(page, "boundary-merge").get_by_role("button", name="Apply").first.wait_for()
        save(page, "inspect")
        page.get_by_role("tab", name="Dataset").click()
        page.get_by_role("button", name="Chats with a few bad rows").click()
        page.locator(".ti-chart .main-svg").first.wait_for()
        page.mouse.move(0, 0)
        save(page, "dataset")


if __name__ == "__main__":
    main()
