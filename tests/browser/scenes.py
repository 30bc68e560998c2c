"""Reads and points at a drawn scene, as its reader would."""

import base64
import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from cutlass_nb.views.scene import AXIS_MARGIN
from tests.browser.chromium import TIMEOUT
from tests.views.examples import LABEL

OVERHANG = 12  # pixels right of the cells
IN_SIGHT = """(frame) => {
    frame.scrollIntoView();
    const outer = frame.closest(".jp-WindowedPanel-outer").getBoundingClientRect();
    const parts = [...frame.querySelectorAll(".cn-control, .cn-message, .cn-remark, .cn-stage, .cn-readout")];
    const boxes = parts.filter((part) => part.checkVisibility()).map((part) => part.getBoundingClientRect());
    return boxes.length && boxes.every(({ top, bottom, left, right }) =>
        top >= outer.top - 1 && bottom <= outer.bottom && left >= outer.left && right <= outer.right);
}"""

expect.set_options(timeout=TIMEOUT * 1000)


def pixels(scene, grid=0, layer=0):
    """RGBA. Layer 0 holds the cells, and layer 1 the outlines of those that are lit."""
    url = scene.locator(".cn-stage").nth(grid).locator("canvas").nth(layer).evaluate("(canvas) => canvas.toDataURL()")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).convert("RGBA"), int)


def centre(scene, cell, shape, grid=0):
    """Where on the page a cell of an unzoomed grid is."""
    stage, (left, top) = scene.locator(".cn-stage").nth(grid), AXIS_MARGIN
    box, top = stage.bounding_box(), 18 if "cn-compact" in stage.get_attribute("class") else top
    x = box["x"] + left + (cell[1] + 0.5) * (box["width"] - left - OVERHANG) / shape[1]
    return x, box["y"] + top + (cell[0] + 0.5) * (box["height"] - top - 1) / shape[0]


def hover(scene, cell, shape, grid=0):
    scene.locator(".cn-stage").nth(grid).scroll_into_view_if_needed()
    scene.page.mouse.move(*centre(scene, cell, shape, grid))


def expect_offset(scene, row, column, offset):
    expect(scene.locator(".cn-readout")).to_contain_text(f"row {row}, column {column}")
    assert scene.locator(".cn-readout").text_content().endswith(f"= {offset}")


def assert_label_is_text(scene):
    """Of `examples.labelled()`."""
    assert scene.text_content().count(LABEL) == 9  # 2 titles, 2 axes, 3 in the legend, 2 notes
    scene.locator(".cn-stage").press("ArrowDown")
    expect(scene.locator(".cn-readout")).to_have_text(LABEL)
    assert scene.locator("b, script, mjx-container").count() == 0


def assert_fits(frame):
    """With the view scrolled to the top of the notebook, its controls, grids and readout are all wholly in sight."""
    assert frame.page.viewport_size == {"width": 1280, "height": 720}
    frame.page.wait_for_function(IN_SIGHT, arg=frame.element_handle(), polling=100)
