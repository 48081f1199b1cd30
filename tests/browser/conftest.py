"""A headless browser whose network access is restricted to localhost."""

import re
import shutil

import pytest

BROWSER_EXECUTABLES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
)
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-site-isolation-trials",  # Otherwise a sandboxed frame's requests bypass routing.
    "--no-proxy-server",
    # The routes below intercept a page's requests. This also blocks the browser's own.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
EXTERNAL_URL = re.compile(
    r"^(?!(file|data|blob|about):|(http|ws)s?://(127\.0\.0\.1|localhost)(:\d+)?(/|$))"
)
TIMEOUT_MILLISECONDS = 120_000  # Generous, for a machine under load.


# Playwright keeps an event loop running, which must stop before other modules run notebooks.
@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, BROWSER_EXECUTABLES)), None)
    if executable is None:
        pytest.skip("needs Chromium or Chrome on the PATH")
    api = pytest.importorskip("playwright.sync_api", reason="needs the playwright package")
    api.expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A new tab. A request to an external host is blocked, and fails the test."""
    external_urls = []

    def block_request(route):
        external_urls.append(route.request.url)
        route.abort()

    def record_websocket(socket):
        if EXTERNAL_URL.match(socket.url):
            external_urls.append(socket.url)

    context = browser.new_context(viewport={"width": 1280, "height": 1000}, service_workers="block")
    context.set_default_timeout(TIMEOUT_MILLISECONDS)
    context.route(EXTERNAL_URL, block_request)
    page = context.new_page()
    page.on("websocket", record_websocket)
    yield page
    context.close()
    assert external_urls == [], "the page requested an external URL"
