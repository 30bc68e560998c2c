"""A reader's copy of the course in a real JupyterLab: saved pictures, links, `%%cuda` cells and exercises."""

import io
import posixpath
import re
from pathlib import Path
from urllib.parse import unquote

import nbformat
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from cutlass_nb.course.pages import copy_to
from tests.browser.lab import IDLE, NOTEBOOK, Lab, server
from tests.browser.scenes import assert_fits
from tests.course.notebooks import NOTEBOOKS, links, prose

pytestmark = pytest.mark.xdist_group("course")

LESSON = "notebooks/04_swizzles.ipynb"
WIDGET = "application/vnd.jupyter.widget-view+json"
ARRIVED = f"""([path, anchor]) => {{
    const page = {NOTEBOOK};
    if (page.context?.path !== path || !page.isRevealed) return false;
    const {{ top, bottom }} = page.node.getBoundingClientRect();
    return !anchor || [...page.node.querySelectorAll("h1, h2, h3, h4")].some((heading) => {{
        const box = heading.getBoundingClientRect(), words = heading.textContent.replace("¶", "");
        return words.replaceAll(" ", "-") === anchor && box.height && box.top >= top - 1 && box.bottom <= bottom;
    }});
}}"""


def saved_views(path):
    """The index of the cell of each view that the notebook file holds."""
    cells = nbformat.read(path, 4).cells
    return [i for i, cell in enumerate(cells) for output in cell.get("outputs", []) if WIDGET in output.get("data", {})]


def run_all(lab):
    lab.page.evaluate(f"{NOTEBOOK}.content.widgets.forEach(({{ model }}) => model.clearExecution?.())")
    lab.command("notebook:run-all-cells")
    done = f"{NOTEBOOK}.content.widgets.every(({{ model }}) => model.type !== 'code' || model.executionCount)"
    lab.page.wait_for_function(f"{done} && {IDLE}", polling=500, timeout=300_000)


@pytest.fixture(scope="module")
def home(browser, tmp_path_factory):
    """The course, after a server on which one lesson was run and saved has ended."""
    home = tmp_path_factory.mktemp("course")
    copy_to(home)
    with server(home) as url, (lab := Lab(browser, url, LESSON)).page:
        run_all(lab)
        lab.page.evaluate(f"{NOTEBOOK}.context.save()")
    return home


@pytest.fixture(scope="module")
def lab(browser, home):
    with (
        server(home, "--LabApp.notebook_starts_kernel=False") as url,
        (lab := Lab(browser, url, "notebooks/index.ipynb", kernel=False)).page,
    ):
        yield lab


@pytest.mark.parametrize("trusted", [False, True])
def test_pictures_survive_a_restart_in_both_themes_with_no_kernel(lab, home, trusted):
    notebook, path = nbformat.read(home / LESSON, 4), LESSON if trusted else "notebooks/untrusted.ipynb"
    if not trusted:
        notebook.cells[0].source += "\n\nAn edit breaks the signature."
        nbformat.write(notebook, home / path)
    assert (home / path).stat().st_size < 10**6
    cells = saved_views(home / path)
    assert len(cells) >= 3
    lab.open(path, kernel=False)
    assert lab.page.evaluate(f"{NOTEBOOK}.model.cells.get({cells[0]}).trusted") == trusted
    for theme, background in [("dark", 17), ("light", 255)]:
        lab.set_theme(theme)
        for cell in cells:
            lab.select(cell)
            pixels = np.asarray(Image.open(io.BytesIO(lab.output.locator("img:visible").first.screenshot())))[..., :3]
            assert np.median(pixels[:8]) == background
            assert np.count_nonzero(np.ptp(pixels, axis=2) > 50) > 1000  # in colour
            expect(lab.output.filter(visible=True)).not_to_contain_text("widget")
    lab.command("application:close-all")


def test_a_reopened_lesson_shows_its_pictures_until_they_are_live_and_they_fit(lab, home):
    cells = saved_views(home / LESSON)
    lab.open(LESSON)
    lab.select(cells[0])
    expect(lab.output.locator("img")).to_be_visible()
    run_all(lab)
    for cell in cells:
        lab.select(cell)
        expect(lab.output.locator(".cn-stage").first).to_be_visible()
        expect(lab.output.locator("img")).to_have_count(0)
        assert_fits(lab.output.locator(".cn-frame").first)

    lab.select(cells[0])
    lab.page.evaluate(f"{NOTEBOOK}.sessionContext.restartKernel()")
    expect(lab.output.locator(".cn-stage").first).to_be_visible()
    expect(lab.page.locator(".cn-control:visible")).to_have_count(0)
    lab.page.evaluate(f"{NOTEBOOK}.context.save()")
    lab.command("application:close-all")


def test_cuda_cells_have_line_numbers_and_colour_without_being_run(lab, home):
    cells = [nbformat.v4.new_code_cell(source) for source in ("%%cuda\n// a remark\nint x;", "7 // 2")]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), home / "cuda.ipynb")
    lab.open("cuda.ipynb", kernel=False)
    cuda, python = (lab.page.locator(".jp-Notebook:visible .cm-editor").nth(i) for i in range(2))
    expect(python).to_be_visible()
    expect(cuda.locator(".cm-lineNumbers .cm-gutterElement:visible")).to_have_text(["1", "2", "3"])
    expect(cuda.locator(".cm-line span", has_text="// a remark")).to_have_css("font-style", "italic")
    expect(python.locator(".cm-lineNumbers")).to_have_count(0)


def test_a_double_click_on_a_hint_opens_only_the_hint_and_diffs_are_coloured(lab, home):
    path = next(path for path in sorted(home.glob("notebooks/*.ipynb")) if "```diff" in path.read_text("utf-8"))
    lab.open(f"notebooks/{path.name}", kernel=False)
    lab.select(next(i for i, cell in enumerate(nbformat.read(path, 4).cells) if "```diff" in cell.source))
    cell = lab.page.locator(".jp-Notebook:visible .jp-Cell.jp-mod-active")
    hint, solution = cell.locator("details").first, cell.locator("details").last
    hint.locator("summary").dblclick()
    expect(hint).to_have_attribute("open", "")
    expect(hint).to_be_visible()
    expect(solution).not_to_have_attribute("open", "")
    expect(cell.locator(".cm-editor")).to_be_hidden()
    solution.locator("summary").click()
    added = solution.locator("code > span", has_text=re.compile(r"^\+")).first
    expect(added).to_have_css("background-color", "rgba(46, 160, 67, 0.25)")


def test_the_lessons_links_open_their_pages_at_their_headings(lab, home):
    """Every link to a heading is followed, and of the links to whole files, one for each kind of file."""
    every = sorted({path.name * link.startswith("#") + link for path in NOTEBOOKS for link in links(prose(path))})
    chosen = {link if "#" in link else Path(link).suffix: link for link in every}.values()
    cell = nbformat.v4.new_markdown_cell(" ".join(f"[{i}]({link})" for i, link in enumerate(chosen)))
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), home / "notebooks/links.ipynb")
    lab.open("notebooks/links.ipynb", kernel=False)
    anchors = lab.page.locator(".jp-Notebook:visible .jp-RenderedMarkdown a[href*='/files/']")
    expect(anchors).to_have_count(len(chosen))
    for link, element in zip(chosen, anchors.element_handles(), strict=True):
        name, _, anchor = unquote(link).partition("#")
        print(link)  # so that a failure shows which
        element.dispatch_event("click")
        lab.page.wait_for_function(ARRIVED, arg=[posixpath.normpath(f"notebooks/{name}"), anchor], polling=50)
