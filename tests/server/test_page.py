"""The server's page in a real browser."""

import pytest

from tests.helpers import CHROMIUM, backend_free
from tests.server.running import scripted_directions, serving

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = [backend_free, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")]
expect = playwright.expect
MARKUP = '<img src=x onerror="document.title=1">'


def script(sentence):
    return sentence.title().replace("50 ", "")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield driver.chromium.launch(executable_path=CHROMIUM, args=[rules, "--no-proxy-server"])


@pytest.fixture
def open_page(browser):
    faults, requests = [], []
    with serving(scripted_directions(script, [("en", "de"), ("en", "fr")]), keys=["key"]) as client:

        def open_it(**device):
            page = browser.new_page(**device)
            page.on("pageerror", faults.append)
            page.on("request", lambda request: requests.append(request.url))
            page.goto(client.url)
            expect(page.locator("option")).to_have_text(["English to German", "English to French"])
            return page

        yield open_it
    assert not faults and all(url.startswith(client.url) for url in requests)


def test_the_keyboard_is_enough_and_text_stays_text(open_page):
    page = open_page()
    expect(page.locator("#source")).to_be_focused()
    page.keyboard.insert_text(f"{MARKUP}wait 50 days")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#status")).to_contain_text("Invalid API key")
    page.keyboard.press("Shift+Tab")
    page.keyboard.type("key")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#translation")).to_have_value(f"{MARKUP}Wait Days")
    expect(page.locator("#translation")).to_have_attribute("lang", "fr")
    expect(page.locator("#problems")).to_contain_text("the number 50")
    assert page.title() == "Translate" and not page.locator("img").count()


def test_a_dropped_file_is_translated_and_downloaded(open_page):
    page = open_page()
    page.fill("#key", "key")
    make = """text => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([text], "<b>.txt"));
        return transfer;
    }"""
    dropped = page.evaluate_handle(make, f"{MARKUP}wait 50 days")
    page.dispatch_event("body", "drop", {"dataTransfer": dropped})
    expect(page.locator("#download")).to_have_text("Download <b>.de.txt")
    expect(page.locator("#problems")).to_contain_text("line 1, “wait 50 days”: the number 50")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert download.value.path().read_text() == f"{MARKUP}Wait Days"
    # Escaped markup is text of its sentence, so the list of problems quotes it.
    text = b"<p>wait 50 days for &lt;img src=x&gt; now</p>"
    page.set_input_files("#file", {"name": "a.html", "mimeType": "text/html", "buffer": text})
    expect(page.locator("#problems")).to_contain_text("<img src=x>")
    assert not page.locator("img").count()
    page.set_input_files("#file", {"name": "a.json", "mimeType": "text/plain", "buffer": b"{"})
    expect(page.locator("#status")).to_contain_text("a.json, line 1")
    assert not page.locator("img, b").count() and page.locator("#download").is_hidden()


def test_it_fits_a_phone_and_translates_while_one_types(open_page):
    page = open_page(viewport={"width": 320, "height": 640}, is_mobile=True, has_touch=True)
    page.fill("#key", "key")
    page.fill("#source", "a dog")
    expect(page.locator("#translation")).to_have_value("A Dog")
    page.fill("#source", "a cat")
    page.tap("button")
    expect(page.locator("#translation")).to_have_value("A Cat")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
