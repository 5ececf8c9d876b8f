"""The page in a real browser, against the arrays that it was made from."""

import re

import pytest

from tests.helpers import CHROMIUM, MODEL, backend_free

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = [backend_free, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")]
SENTENCE = """The dog </script><b>"sees" 'a' /*script*/ &amp;"""
TRANSLATION = "Der Hund <!-- <img src=x> sieht."


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=CHROMIUM, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture(scope="module")
def attention(translator):
    return translator.attention(SENTENCE, TRANSLATION)


@pytest.fixture
def open_page(browser, run_cli, tmp_path):
    path, faults, requests = tmp_path / "page.html", [], []
    assert (
        run_cli("attention", MODEL, SENTENCE, "--translation", TRANSLATION, "--output", path)[0]
        == 0
    )

    def open_it(**device):
        page = browser.new_page(offline=True, **device)
        page.on("pageerror", faults.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_it
    assert (faults, requests) == ([], [path.as_uri()])


def assert_shows(page, weights):
    shown = [float(text[:-1]) for text in page.locator("#keys small").all_text_contents()]
    assert shown == pytest.approx((100 * weights).tolist(), abs=0.06)


def test_pointing_at_a_word_shows_the_models_weights(open_page, attention):
    page = open_page()
    for word, kind in enumerate(("cross", "encoder", "decoder"), 2):
        page.select_option("#kind", kind)
        for layer, head in ((0, 1), (1, 0)):
            page.select_option("#layer", index=layer)
            page.select_option("#head", index=1 + head)
            page.locator("#queries button").nth(word + layer).hover()
            assert_shows(page, getattr(attention, kind)[layer, head, word + layer])
    assert page.locator("#heads canvas").count() == 2


def test_the_keyboard_works_and_sentences_stay_text(open_page, attention):
    page = open_page()
    assert (page.text_content("#source"), page.text_content("#translation")) == (
        SENTENCE,
        TRANSLATION,
    )
    assert page.locator("b, img").count() == 0 and "synthetic" in page.text_content("h1")
    for key in [*["Tab"] * 4, "ArrowRight", "ArrowRight", "ArrowLeft"]:
        page.keyboard.press(key)
    assert_shows(page, attention.cross[-1, :, 1].mean(axis=0))
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert_shows(page, attention.cross[-1, 1, 1])


def test_a_clicked_word_stays_chosen_on_the_way_to_a_head(open_page, attention):
    page = open_page()
    words = page.locator("#queries button")
    words.nth(1).click()
    words.nth(4).hover()
    page.locator("#heads button").nth(1).click()
    assert_shows(page, attention.cross[-1, 1, 1])
    words.nth(1).click()  # A second click lets the word go.
    words.nth(4).hover()
    assert_shows(page, attention.cross[-1, 1, 4])


def test_it_follows_dark_mode(open_page):
    page = open_page()

    def lightness_of_text():
        colour = page.evaluate("getComputedStyle(document.body).color")
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    assert lightness_of_text() < 80
    page.emulate_media(color_scheme="dark")
    assert lightness_of_text() > 180


def test_a_space_is_named(open_page):
    page = open_page()
    page.get_by_role("button", name="a space").first.click()
    assert page.text_content("#summary").startswith("A space looks most at")


def test_it_fits_a_phone_and_answers_a_tap(open_page, attention):
    page = open_page(viewport={"width": 340, "height": 640}, has_touch=True, is_mobile=True)
    page.locator("#queries button").nth(3).tap()
    assert_shows(page, attention.cross[-1, :, 3].mean(axis=0))
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_it_shows_itself_in_a_notebook(browser, attention):
    page = browser.new_page(offline=True)
    page.set_content(attention._repr_html_())
    assert page.frames[1].text_content("#source") == SENTENCE
    assert_shows(page.frames[1], attention.cross[-1, :, 0].mean(axis=0))
