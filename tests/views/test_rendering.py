import gc
import io
import itertools
import json
import re
import weakref
from xml.etree import ElementTree

import ipywidgets
import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import cutlass_nb as cn
from cutlass_nb.views.colours import Palette
from cutlass_nb.views.explorer import Control, Explorer
from cutlass_nb.views.renderers.figure import SAVED_DPI
from cutlass_nb.views.scene import Axis, Grid, Scene
from tests.views.examples import ARGUMENTS, CODE, LABEL, chequered, counter, labelled, verdicts


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGBA"), int)[..., :3]


def assert_text_is_clear(figure, dpi=SAVED_DPI):
    """No text is cut off, covers other text, or lies on a grid."""
    figure.set_dpi(dpi)
    FigureCanvasAgg(figure).draw()
    boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in figure.texts if text.get_text().strip()]
    for text, box in boxes:
        assert all(figure.bbox.contains(*corner) for corner in box.corners()), text
        assert not any(box.overlaps(image.get_window_extent()) for image in figure.axes[0].images), text
    for (first, one), (second, other) in itertools.combinations(boxes, 2):
        assert not one.overlaps(other), (first, second)


def test_every_view_has_an_example():
    assert sorted(ARGUMENTS) == sorted(cn.views.__all__)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_text_is_clear_in_every_view(name):
    assert_text_is_clear(cn.plot(getattr(cn.views, name)(*ARGUMENTS[name])))


@pytest.mark.parametrize("dpi", [100, SAVED_DPI])
def test_long_text_is_clear_and_whole(dpi):
    grid = Grid("W" * 70, Axis("offset", start=10**12, step=32), Axis("plus", start=10**6), np.ones((2, 32), int))
    palette = Palette("kind", 7, categorical=True, names=["a rather long name"] * 8)
    title = "((2,4),(8,16)):" * 12 + "M" * 100 + "x" * 50 + "(1,2,3):" * 20
    figure = cn.plot(Explorer(lambda: Scene(title, [[grid, grid]], palette, ["m" * 300])))
    assert_text_is_clear(figure, dpi)
    assert title in "".join(text.get_text() for text in figure.texts)


def test_a_caret_stays_under_its_letter():
    grid = Grid("", Axis(), Axis(), np.ones((2, 2), int))
    figure = cn.plot(Explorer(lambda: Scene("", [[grid]], Palette("", 1), ["Wrong:\n  (iii,W\n       ^"])))
    FigureCanvasAgg(figure).draw()
    prose, code, caret = figure.texts[-3:]
    assert [text.get_text() for text in (prose, code, caret)] == ["Wrong:", "  (iii,W", "       ^"]
    assert caret.get_window_extent().x1 == pytest.approx(code.get_window_extent().x1, abs=1)


def test_cells_smaller_than_pixels_are_averaged():
    middle = pixels(cn.plot(chequered())._repr_png_())[200:600, 200:600]
    assert np.abs(middle - Palette("", 1, categorical=True).table.mean(axis=0)).max() < 8


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_stored_picture_is_small_faithful_and_repeatable(theme, tmp_path):
    layout = cn.layout.parse("Sw<3,0,4> o (16,16):(16,1)")
    stored = cn.plot(layout, theme=theme)._repr_png_()
    cn.save(layout, tmp_path / "exact.png", theme=theme)
    exact = (tmp_path / "exact.png").read_bytes()
    errors = np.abs(pixels(stored) - pixels(exact))
    assert errors.mean() < 1
    assert errors.max() < 32
    assert len(stored) < 0.6 * len(exact)
    assert stored == cn.plot(layout, theme=theme)._repr_png_()


@pytest.mark.parametrize("label", [LABEL, LABEL + "$ --> \\frac{"])
def test_a_label_stays_text_in_a_figure(label, tmp_path):
    for kind, start in {"png": b"\x89PNG", "pdf": b"%PDF", "svg": b"<?xml"}.items():
        cn.save(labelled(label), tmp_path / f"picture.{kind}")
        assert (tmp_path / f"picture.{kind}").read_bytes().startswith(start)
    assert not any(re.search(r"\b(b|script)$", node.tag) for node in ElementTree.parse(tmp_path / "picture.svg").iter())

    with matplotlib.rc_context({"svg.fonttype": "none"}):
        cn.save(labelled(label), tmp_path / "all.svg")
        cn.save("(4,4):(1,4)", tmp_path / "title.svg", title=label)
    everywhere, title = (
        list(ElementTree.parse(tmp_path / name).getroot().itertext()) for name in ("all.svg", "title.svg")
    )
    assert sum(label in text for text in everywhere) == 13  # 2 titles, 2 axes, 4 ticks, 3 in the legend, 2 notes
    assert label in title


@pytest.mark.parametrize("kind", ["png", "svg", "pdf", "html"])
def test_a_lone_surrogate_or_a_control_character_is_replaced(kind, tmp_path):
    text, path = "a\ud800b\udc80c\0", tmp_path / f"picture.{kind}"
    cn.save("(4,4):(1,4)", path, title=text)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        cn.save(labelled(text), path)
    if kind in ("svg", "html"):
        assert "a\ufffdb\ufffdc\ufffd" in path.read_text("utf-8")
    if kind == "svg":
        ElementTree.parse(path)


def test_a_widget_sends_no_lone_surrogate():
    def build(text, choice):
        if choice != "one":
            raise cn.Error(text)
        return labelled(text).build()

    view = cn.show(Explorer(build, {"text": Control(None, "\ud800"), "choice": Control(["one", "\ud800"], "one")}))
    view._handle_custom_msg({"set": {"choice": "\ufffd"}, "press": None}, [])
    assert (view.controls["choice"].value, view.message) == ("\ud800", "\ud800")
    sent = json.dumps([view.get_state(), view._repr_mimebundle_()], default=len, ensure_ascii=False)
    assert "\ufffd".encode() in sent.encode()


def test_a_figure_leads_with_the_verdict_and_the_code():
    figure = cn.plot(verdicts())
    assert [text.get_text() for text in figure.texts[:4]] == ["Size 4 of 64", *CODE.splitlines(), "Sizes"]
    assert_text_is_clear(figure)


def test_a_stored_picture_is_legible_on_a_light_and_on_a_dark_page():
    stored = cn.show("(2,2):(1,2)", title="A title")._repr_mimebundle_()[0]["image/png"]
    title = np.asarray(Image.open(io.BytesIO(stored)).convert("RGBA"))[:48]
    assert (title[..., 3] == 0).mean() > 0.9
    luminance = ((title[title[..., 3] == 255][:, :3] / 255 + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]
    assert 1.05 / (luminance.max() + 0.05) > 4  # WCAG's contrast ratio with white,
    assert (luminance.min() + 0.05) / 0.056 > 4  # and with JupyterLab's dark background


def open_widgets():
    return set(ipywidgets.widget._instances)


def figures():
    gc.collect()
    return weakref.WeakSet(each for each in gc.get_objects() if issubclass(type(each), Figure))


def test_moving_a_slider_leaks_nothing():
    view = cn.show(counter())
    widgets, older_figures, first_scene = open_widgets(), figures(), weakref.ref(view.scene)
    view._repr_mimebundle_()
    for step in range(1, 201):
        view.controls["step"].value = step
    assert view.scene.title == "Step 200 of 201"
    assert open_widgets() == widgets
    assert figures() <= older_figures
    assert first_scene() is None


@pytest.mark.parametrize("explorer", [counter, labelled, cn.views.inspector])
def test_closing_a_view_closes_its_parts(explorer):
    before = open_widgets()
    view = cn.show(explorer())
    assert open_widgets() > before
    view.close()
    view.close()
    assert open_widgets() == before


def test_the_step_survives_a_scene_with_fewer():
    view = cn.show(counter(), step=100)
    step, length = view.controls["step"], view.controls["length"]
    length.value = 2
    assert (step.value, step.options, view.scene.title) == (1, range(2), "Step 1 of 2")
    length.value = 250
    assert (step.value, step.options, view.scene.title) == (100, range(250), "Step 100 of 250")


def test_a_button_may_choose_a_step_that_the_last_scene_lacked():
    view = cn.show(counter(), length=2)
    view.press("Last")
    assert (view.controls["step"].value, view.scene.title) == (249, "Step 249 of 250")


@pytest.mark.parametrize(("name", "value"), [("colour", "bnak"), ("colour", 3), ("layout", 4), ("step", "last")])
def test_a_value_set_from_python_is_refused_if_it_is_no_option(name, value):
    controls = {"colour": Control(["offset", "bank"], "bank"), "layout": Control(None, "")}
    view = cn.show(Explorer(lambda **values: labelled().build(), controls, playable=True))
    before = view.controls[name].value
    with pytest.raises(cn.Error, match=repr(value)):
        view.controls[name].value = value
    assert view.controls[name].value == before


def test_controls_can_be_linked_and_a_number_stays_in_range():
    view, slider = cn.show(counter()), ipywidgets.IntSlider(min=-999, max=999)
    step = view.controls["step"]
    ipywidgets.dlink((slider, "value"), (step, "value"))
    for value, shown in [(7, 7), (999, step.max), (-3, step.min)]:
        slider.value = value
        assert (step.value, view.scene.title, view.canvas.message) == (shown, f"Step {shown} of 201", "")
