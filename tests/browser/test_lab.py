"""The widgets in a real JupyterLab."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.lab import opened
from tests.browser.scenes import assert_label_is_text, centre, expect_offset, hover, pixels
from tests.views.examples import ARGUMENTS, LABEL

pytestmark = pytest.mark.xdist_group("browser")  # one server for them all


@pytest.fixture(scope="module")
def server(browser, pytestconfig):
    with opened(browser) as lab:
        lab.run(f"import sys; sys.path.insert(0, {str(pytestconfig.rootpath)!r}); from tests.views import examples")
        yield lab


@pytest.fixture
def lab(server):
    server.page.mouse.move(0, 0)
    yield server
    errors, server.errors[:] = server.errors[:], []
    assert errors == []


@pytest.mark.parametrize("name", ARGUMENTS)
def test_every_view_draws(lab, name):
    scene = lab.show(f"cn.show(cn.views.{name}(*{ARGUMENTS[name]}))")
    pictures = [pixels(scene, grid) for grid in range(scene.locator(".cn-stage").count())]
    assert all((picture[..., 3] == 255).mean() > 0.05 for picture in pictures)
    assert sum(np.count_nonzero(np.ptp(picture[..., :3], axis=2) > 50) for picture in pictures) > 1000  # in colour
    assert scene.evaluate("(scene) => scene.scrollWidth <= scene.clientWidth")


def test_a_bare_layout_draws_and_a_hover_shows_its_offset(lab):
    scene = lab.show("cn.layout.ColumnMajorInterleaved(4, extent=(8, 16))")
    assert not pixels(scene, grid=1, layer=1).any()
    for row, column in [(0, 0), (5, 9), (7, 15)]:
        hover(scene, (row, column), (8, 16))
        expect_offset(scene, row, column, column // 4 * 32 + row * 4 + column % 4)
        assert pixels(scene, grid=1, layer=1).any()  # it is lit in memory too
    hover(scene, (2, 3), (8, 16), grid=1)
    expect_offset(scene, 0, 7, 2 * 16 + 3)


def test_a_slider_changes_the_picture(lab):
    scene = lab.show("cn.show(cn.views.interleaving())")
    before = pixels(scene, grid=1)
    lab.control("interleave").get_by_role("slider").press("ArrowLeft")
    expect(scene.locator(".cn-title")).to_contain_text("<16>")
    assert not np.array_equal(pixels(scene, grid=1), before)
    hover(scene, (3, 50), (32, 128))
    expect_offset(scene, 3, 50, 50 // 16 * 32 * 16 + 3 * 16 + 50 % 16)


def test_keyboard(lab):
    scene = lab.show("cn.show('(8,16):(1,8)')")
    stage = scene.locator(".cn-stage").first
    for key, row, column in [("Down", 0, 0), ("Down", 1, 0), ("Left", 1, 0), ("Right", 1, 1), ("Up", 0, 1)]:
        stage.press(f"Arrow{key}")
        expect_offset(scene, row, column, row + 8 * column)


def test_zoom_and_pan(lab):
    scene, mouse, shape = lab.show("cn.show('(32,32):(1,32)')"), lab.page.mouse, (32, 32)
    stage, whole = scene.locator(".cn-stage").first, pixels(scene)
    stage.press("+")
    hover(scene, (20, 12), shape)
    expect_offset(scene, 10, 6, 10 + 32 * 6)

    mouse.down()
    mouse.move(*centre(scene, (12, 4), shape), steps=4)
    mouse.up()
    hover(scene, (20, 12), shape)
    expect_offset(scene, 14, 10, 14 + 32 * 10)

    stage.press("0")
    assert np.array_equal(pixels(scene), whole)
    lab.page.keyboard.down("Control")
    mouse.wheel(0, -100)
    lab.page.keyboard.up("Control")
    hover(scene, (0, 0), shape)  # the wheel zooms by e^0.5 about (20.5, 12.5)
    expect_offset(scene, 8, 5, 8 + 32 * 5)


def test_both_themes(lab):
    scene = lab.show("cn.show('(8,16):(1,8)')")
    light = pixels(scene)
    for theme, background, ink in [("dark", "17, 17, 17", "238, 240, 242"), ("light", "255, 255, 255", "27, 31, 36")]:
        lab.set_theme(theme)
        expect(scene).to_have_css("background-color", f"rgb({background})")
        expect(scene).to_have_css("color", f"rgb({ink})")
        assert np.array_equal(pixels(scene), light) == (theme == "light")


def test_bad_text_gives_a_message_and_keeps_the_picture(lab):
    scene = lab.show("cn.show(cn.views.inspector('(8,16):(1,8)'))")
    box, message, before = lab.control("layout").locator("textarea"), scene.get_by_role("alert"), pixels(scene)
    box.fill(f"(8,16):(1,{LABEL}")
    expect(message).to_contain_text(LABEL)
    assert np.array_equal(pixels(scene), before)
    box.fill("(4,8):(9,1)")
    expect(message).to_be_hidden()
    hover(scene, (3, 2), (4, 8))
    expect_offset(scene, 3, 2, 3 * 9 + 2)


def test_a_label_stays_text(lab):
    assert_label_is_text(lab.show("cn.show(examples.labelled())"))
    expect(lab.show(f"cn.show('(4,4):(1,4)', title={LABEL!r})").locator(".cn-title")).to_have_text(LABEL)


def test_play_and_the_step_survive_a_scene_with_fewer(lab):
    title = lab.show("cn.show(examples.counter(), step=199)").locator(".cn-title")
    length = lab.control("length").get_by_role("slider")
    length.press("ArrowLeft")
    expect(title).to_have_text("Step 1 of 2")
    expect(lab.control("step").locator(".widget-readout")).to_have_text("1")
    length.press("ArrowRight")
    expect(title).to_have_text("Step 199 of 201")
    lab.output.locator(".widget-play button").first.click()
    expect(title).to_have_text("Step 200 of 201")


def test_moving_a_slider_leaks_no_nodes_or_listeners(lab):
    title = lab.show("cn.show(examples.counter())").locator(".cn-title")
    slider, tools = lab.control("step").get_by_role("slider"), lab.page.context.new_cdp_session(lab.page)

    def counts():
        tools.send("HeapProfiler.collectGarbage")
        return tools.send("Memory.getDOMCounters")

    before = counts()
    # Each move waits for its picture, or the browser would merge them.
    slider.evaluate(
        """async (slider) => {
            const scene = document.querySelector(".cn-scene"), deadline = Date.now() + 120000;
            for (let step = 1; step <= 200; step++) {
                slider.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }));
                while (!scene.textContent.includes(`Step ${step} of`)) {
                    if (Date.now() > deadline) throw new Error(`Step ${step} was not drawn`);
                    await new Promise((resolve) => setTimeout(resolve));
                }
            }
        }"""
    )
    expect(title).to_have_text("Step 200 of 201")
    after = counts()
    # JupyterLab's own come and go, but a leak would be at least one for each move.
    assert all(after[kind] - before[kind] < 100 for kind in ("nodes", "jsEventListeners")), (before, after)
