"""Back, typing, the keyboard and a narrow screen."""

import pytest

PLACE = "() => [Math.round(scrollY), document.querySelector('.scroll').scrollTop, document.activeElement.hash]"


@pytest.fixture
def path(faulty):
    return faulty.folder / "report.html"


def focused(viewer):
    return viewer.page.evaluate("document.activeElement.textContent")


def test_back_returns_to_each_step_as_it_was_left(path, viewer):
    box = viewer.open(path).click("nav >> text=Cases").page.locator("input")
    viewer.search("threshold").click("text=Show more")
    far = viewer.page.locator(".cases a.id").nth(150)
    far.focus()
    place = viewer.page.evaluate(PLACE)
    assert place[0] > 1000
    assert "Rerun" in viewer.press("Enter").text()
    assert viewer.page.evaluate("scrollY") == 0

    assert len(viewer.back().links(".cases a.id")) == 200
    assert (box.input_value(), viewer.page.evaluate(PLACE)) == ("threshold", place)
    assert (viewer.back().page.url.partition("#")[2], box.input_value()) == ("cases", "")
    assert viewer.back().texts(".families")


def test_a_click_that_follows_the_last_key_at_once_loses_no_step(path, viewer):
    viewer.open(path, "#cases").page.evaluate(
        """() => {
            const box = document.querySelector("input");
            box.value = "gt";
            box.dispatchEvent(new Event("input"));
            document.querySelector(".cases a.id").click();
        }"""
    )
    viewer.page.wait_for_timeout(400)  # past the pause after typing
    assert "Rerun" in viewer.drawn().text()
    assert viewer.back().page.url.endswith("#cases?q=gt")


def test_the_shape_grid_keeps_its_place(path, viewer):
    viewer.open(path, "#cases?api=aclnnGtTensor&product=a2&dtype=FLOAT").page.add_style_tag(
        content=".scroll:has(.shapes) { max-height: 100px }"
    )
    rows = viewer.texts(".shapes tbody th")
    viewer.page.locator(".shapes a").last.focus()
    _, inside, _ = viewer.page.evaluate(PLACE)
    assert inside > 0
    assert 0 < len(viewer.press("Enter").links(".cases a.id")) < 5
    assert (viewer.texts(".shapes tbody th"), viewer.page.evaluate(PLACE)[1]) == (rows, inside)
    assert viewer.texts(".shapes a[aria-current]")
    assert viewer.click(".cases a.id").back().page.evaluate(PLACE)[1] == inside


def test_an_input_method_composes_in_peace(path, viewer):
    box = viewer.open(path, "#cases").page.locator("input")
    box.focus()
    session = viewer.page.context.new_cdp_session(viewer.page)
    for text in ("shi", "shibai"):
        session.send("Input.imeSetComposition", {"text": text, "selectionStart": len(text), "selectionEnd": len(text)})
        viewer.page.evaluate("dispatchEvent(new Event('amend'))")  # a redraw in the middle of it
        viewer.page.wait_for_timeout(250)
    assert viewer.page.url.endswith("#cases")
    session.send("Input.insertText", {"text": "失败"})
    assert (box.input_value(), set(viewer.drawn().texts(".cases td:first-child"))) == ("失败", {"R✕"})


def test_the_keyboard_crosses_the_overview_in_a_few_stops(path, viewer):
    viewer.open(path).press("Tab", "Enter")
    stops = []
    while viewer.press("Tab").page.evaluate("document.querySelector('main').contains(document.activeElement)"):
        stops.append(focused(viewer))
    assert 3 < len(stops) < 10
    assert stops[-1].startswith("pointwise")


def test_the_keyboard_keeps_its_focus_from_the_first_page_to_a_case(path, viewer):
    viewer.open(path).page.locator("text=Failing").first.focus()
    assert focused(viewer.press("Enter")) == "Failing"
    viewer.page.locator(".families summary").focus()
    assert not viewer.press("Enter").texts(".tile")
    assert focused(viewer.press("Enter", "Home")).startswith("pointwise")
    assert focused(viewer.press("ArrowDown", "ArrowRight")).startswith("aclnnInplaceGtTensor")
    assert viewer.press("Enter").text("h1") == "aclnnInplaceGtTensor"
    assert viewer.page.evaluate("document.activeElement.tagName") == "MAIN"
    assert focused(viewer.press("Tab")) == "×"
    assert focused(viewer.back()).startswith("aclnnInplaceGtTensor")
    assert viewer.press("/", "g", "t").page.locator("input").input_value() == "gt"


@pytest.mark.parametrize("language", ["en", "zh"])
def test_nothing_sticks_out_of_a_narrow_screen(path, viewer, language):
    viewer.page.set_viewport_size({"width": 400, "height": 800})
    views = ("", "failures", "matrix", "errors", "accuracy", "deviations", "coverage", "cases", "api")
    for view in views:
        assert not viewer.open(path, f"#{view}?lang={language}{'&api=aclnnAbs' * (view == 'api')}").overflow(), view
    assert not viewer.open(path, f"#failures?lang={language}").click(".id a").overflow()
