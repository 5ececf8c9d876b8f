"""The server's page in a real browser."""

import threading

import pytest

from tests.helpers import CHROMIUM, backend_free
from tests.server.running import scripted_directions, serving

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = [backend_free, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")]
expect = playwright.expect
expect.set_options(timeout=20_000)
MARKUP = '<img src=x onerror="document.title=1">'
PAIRS = [("en", "de"), ("en", "fr"), ("de", "en")]
SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 320, "height": 568}, "is_mobile": True, "has_touch": True},
}
MAY_FINISH = threading.Event()


def script(sentence):
    if sentence == "slow":
        assert MAY_FINISH.wait(60)
    return [sentence.title().replace("50 ", ""), sentence.upper(), sentence.swapcase()]


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield driver.chromium.launch(executable_path=CHROMIUM, args=[rules, "--no-proxy-server"])


@pytest.fixture
def open_page(browser):
    faults, requests, pages = [], [], []
    with serving(scripted_directions(script, PAIRS), keys=["key"]) as client:

        def open_it(key="key", **device):
            pages.append(page := browser.new_page(**device))
            page.on("pageerror", faults.append)
            page.on("request", lambda request: requests.append(request.url))
            page.goto(client.url)
            expect(page.locator("#into option")).to_have_text(["French", "German"])
            if key:
                page.fill("#key", key)
            return page

        yield open_it
        for page in pages:
            page.context.close()
    assert not faults and all(url.removeprefix("blob:").startswith(client.url) for url in requests)


def choose_file(page, name, data):
    page.set_input_files("#file", {"name": name, "mimeType": "text/plain", "buffer": data})
    return page.locator("#files > li").first


def test_the_keyboard_is_enough_and_text_stays_text(open_page):
    page = open_page(key=None, permissions=["clipboard-read", "clipboard-write"])
    keys, status = page.keyboard, page.locator("#status")
    expect(page.locator("#source")).to_be_focused()
    keys.insert_text(f"{MARKUP} A dog runs. Wait 50 days.")
    keys.press("Control+Enter")
    expect(status).to_have_text("This server needs an API key. Enter it above.")
    for _ in range(4):
        keys.press("Shift+Tab")
    keys.type("ke")
    keys.press("Tab")
    expect(status).to_contain_text("does not accept this API key")
    keys.press("Shift+Tab")
    keys.type("key")
    keys.press("Tab")
    expect(page.locator("#translation")).to_have_text(f"{MARKUP} A Dog Runs. Wait Days.")
    expect(page.locator("#translation")).to_have_attribute("lang", "de")
    for side, text in (("#source-marks", "Wait 50 days."), ("#translation", "Wait Days.")):
        expect(page.locator(f"{side} .flagged")).to_have_text(text)
    expect(page.locator("#problems")).to_contain_text("The number 50 is missing")

    for _ in range(7):
        keys.press("Tab")
    keys.press("Enter")
    expect(page.locator("#alternatives p").first).to_contain_text("The number 50")
    expect(page.get_by_role("menuitem")).to_have_text(["WAIT 50 DAYS.", "wAIT 50 DAYS."])
    keys.press("ArrowDown")
    keys.press("Enter")
    expect(page.locator(".flagged, #problems li")).to_have_count(0)
    keys.press("Tab")
    keys.press("Enter")
    expect(status).to_have_text("The translation was copied.")
    assert page.evaluate("navigator.clipboard.readText()") == f"{MARKUP} A Dog Runs. wAIT 50 DAYS."
    assert page.title() == "Translate" and not page.locator("img").count()


def test_a_sentence_with_tags_is_found_and_its_first_wording_stays_on_offer(open_page):
    page = open_page()
    page.fill("#source", "Go. A <b>dog</b> runs.\nGo.")
    sentences = page.locator("#translation span")
    expect(sentences).to_have_text(["Go.", "A <b>Dog</b> Runs.", "Go."])
    for wording in ("A <b>DOG</b> RUNS.", "A <b>Dog</b> Runs."):
        sentences.nth(1).click()
        page.get_by_role("menuitem", name=wording, exact=True).click()
        expect(sentences.nth(1)).to_have_text(wording)


def test_the_languages_swap_are_detected_and_survive_a_reload(open_page):
    page = open_page()
    page.fill("#source", "a dog")
    expect(page.locator("#translation")).to_have_text("A Dog")
    page.click("#swap")
    expect(page.locator("#source")).to_have_value("A Dog")
    page.reload()
    expect(page.locator("#from")).to_have_value("de")
    expect(page.locator("#into")).to_have_value("en")
    page.select_option("#from", "auto")
    page.select_option("#into", "fr")
    page.fill("#source", "the weather is very nice today")
    expect(page.locator("#from option").first).to_have_text("English (detected)")
    expect(page.locator("#swap")).to_be_disabled()  # No model reads French.


def test_a_file_goes_on_whatever_happens_to_the_text_and_keeps_its_link(open_page):
    MAY_FINISH.clear()
    page = open_page()
    make = """text => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([text], "<b>.txt"));
        return transfer;
    }"""
    dropped = page.evaluate_handle(make, f"slow\n{MARKUP}wait 50 days\n")
    page.dispatch_event("body", "drop", {"dataTransfer": dropped})
    card = page.locator("#files > li")
    expect(card).to_contain_text("<b>.txt English to German")
    expect(card).to_contain_text("Translating… 0 of 2 segments")
    page.click("#text-tab")
    page.fill("#source", "a dog")
    page.click("#translate")
    page.select_option("#into", "fr")
    MAY_FINISH.set()
    expect(page.locator("#translation")).to_have_text("A Dog")
    page.focus("#text-tab")
    page.keyboard.press("ArrowRight")
    expect(card).to_contain_text("2 segments translated, 1 to check.")
    expect(card.locator(".problems")).to_contain_text("Line 2: “wait 50 days”")
    page.route("**/download_file/**", lambda route: route.fulfill(status=404))  # It has expired.
    with page.expect_download() as download:
        card.get_by_role("link").click()
    assert download.value.suggested_filename.endswith(".de.txt")
    assert download.value.path().read_text() == f"Slow\n{MARKUP}Wait Days\n"
    assert not page.locator("img, b").count()


def test_each_failure_has_a_message_for_people(open_page):
    page = open_page()
    for name, data, message in (
        ("a.pdf", b"a", "This kind of file cannot be translated. Choose one of: .txt"),
        ("a.md", b"a" * 2_500_000, "This file has 2.5 MB, and the limit for .md files is 2 MB."),
        ("a.docx", b"a" * 10_000_001, "the limit for .docx files is 10 MB."),
        ("a.json", b"{", "a.json, line 1"),
        ("b.json", b"[1]", "Nothing in this file was translated."),
    ):
        expect(choose_file(page, name, data).locator(".failed")).to_contain_text(message)
    page.route(
        "**/download_file/**", lambda route: route.continue_(url=f"{page.url}download_file/a/b")
    )
    expect(card := choose_file(page, "a.txt", b"dog")).to_contain_text("This link has expired")
    page.unroute("**/download_file/**")
    card.get_by_role("button", name="Try again").click()
    expect(card).to_contain_text("1 segment translated.")

    page.click("#text-tab")
    html = {"content_type": "text/html", "body": "<h1>nginx</h1>"}
    for answer, message in (
        (lambda route: route.abort(), "The server cannot be reached."),
        (lambda route: route.fulfill(status=502, **html), "is not answering (error 502)"),
        (lambda route: route.fulfill(status=413, **html), "too large for the proxy"),
        (
            lambda route: route.fulfill(status=200, **html),
            "did not come from the translation server",
        ),
    ):
        page.route("**/translate", answer)
        page.fill("#source", "a dog")
        page.click("#translate")
        expect(page.locator("#status.failed")).to_contain_text(message)


CONTRAST = """selector => {
    const luminance = (color) => {
        const [r, g, b] = color.match(/[\\d.]+/g).map((x) => ((x / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    let node = document.querySelector(selector);
    const ink = luminance(getComputedStyle(node).color);
    while (getComputedStyle(node).backgroundColor === "rgba(0, 0, 0, 0)") node = node.parentElement;
    return ink / luminance(getComputedStyle(node).backgroundColor);
}"""


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("screen", SCREENS)
def test_the_report_is_in_view_and_legible(screen, theme, open_page):
    page = open_page(color_scheme=theme, **SCREENS[screen])
    page.fill("#source", "Wait 50 days. " + "A dog runs. " * 60)
    expect(page.locator("#status")).to_have_text("1 problem to check")
    for selector in ("#status", "#problems li"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    expect(page.locator("#translation .flagged")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    for selector in ("#status", "#source", "#translation .flagged", "#problems small", "#hint"):
        ratio = page.evaluate(CONTRAST, selector)
        assert (ratio if theme == "dark" else 1 / ratio) >= 4.5, selector
    expect(choose_file(page, "a.pdf", b"a").locator(".failed")).to_be_in_viewport()
