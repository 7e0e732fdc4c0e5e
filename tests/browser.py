"""One Chromium for all the tests of a process: Playwright allows no second."""

import shutil

import pytest


@pytest.fixture(scope="session")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-software-rasterizer"]
        )


class Viewer:
    def __init__(self, page):
        self.page = page

    def drawn(self):
        is_drawn = "() => document.querySelector('main')?.dataset.route === location.hash"
        self.page.wait_for_function(is_drawn, polling=20)
        return self

    def open(self, path, route=""):
        self.page.goto(path.as_uri() + route)
        return self.drawn()

    def click(self, selector):
        self.page.locator(selector).first.click()
        return self.drawn()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        return self.drawn()

    def search(self, text):
        self.page.locator("input").press_sequentially(text)
        return self.drawn()

    def back(self):
        self.page.go_back()
        return self.drawn()

    def links(self, selector):
        """The address and the text of each."""
        return self.page.eval_on_selector_all(selector, "all => all.map(a => [a.hash, a.textContent])")

    def listed(self):
        """How many results the list of cases stands for."""
        return int(self.text("section:last-of-type h2").split()[0].replace(",", ""))

    def overflow(self):
        """What is wider than the screen. Only a grid may scroll sideways."""
        wide = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.textContent)"
        return self.page.eval_on_selector_all("html, section, .scroll:not(:has(.grid))", wide)

    def text(self, selector="main"):
        return self.page.locator(selector).first.inner_text()

    def texts(self, selector):
        return self.page.locator(selector).all_inner_texts()


@pytest.fixture(scope="session")
def offline_page(browser):
    """Shared, since opening one costs more than most tests."""
    page, trouble = browser.new_page(offline=True, locale="en-GB", bypass_csp=True), []
    page.on("pageerror", trouble.append)
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
    return page, trouble


@pytest.fixture
def viewer(offline_page):
    """The test fails if a script throws, anything is fetched or planted code runs."""
    page, trouble = offline_page
    page.goto("about:blank")
    page.set_viewport_size({"width": 1100, "height": 600})
    trouble.clear()
    yield Viewer(page)
    assert page.evaluate("() => [window.ran, document.images.length]") == [None, 0]
    assert not trouble
