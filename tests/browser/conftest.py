import pytest
from playwright.sync_api import sync_playwright

from tests.browser.harness import chromium, opened, press, profile, served


@pytest.fixture(scope="session")
def playwright():
    with sync_playwright() as running:
        yield running


@pytest.fixture(scope="session")
def browser(playwright):
    with chromium(playwright) as running:
        yield running


@pytest.fixture(scope="session")
def context(browser):
    with profile(browser) as shared:
        yield shared


@pytest.fixture(scope="session")
def app_url(tmp_path_factory):
    """A server with no way to the Hub, so that tests neither wait for a download nor depend on one."""
    with served("--trust-remote-code", HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path_factory.mktemp("no-hub"))) as url:
        yield url


@pytest.fixture
def page(context, app_url):
    """As a newcomer finds it: on the opening sample."""
    with opened(context, app_url) as tab:
        yield tab


@pytest.fixture
def own(page):
    """With the sample left, and nothing of the user's yet."""
    press(page, "Leave the sample")
    return page
