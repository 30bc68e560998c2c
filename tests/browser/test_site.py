"""The static site, with one short lesson run afresh, opened from the disk."""

import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect

import cutlass_nb as cn
from tests.browser.chromium import new_page
from tests.browser.scenes import pixels

pytestmark = pytest.mark.xdist_group("site")

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The build fails on any warning, so this checks the links of every page too."""
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, ROOT / "website/build.py", folder, "01_layouts.ipynb"], check=True)
    return folder


@pytest.fixture
def visit(browser, site):
    errors, requests = [], []

    def go_to(name):
        page.goto(f"{site.as_uri()}/{name}")
        return page

    with new_page(browser, errors) as page:
        page.on("request", lambda request: requests.append(request.url))
        yield go_to
    assert errors == []
    assert [url for url in requests if not url.startswith((site.as_uri(), "data:"))] == []


def test_a_hover_needs_no_kernel(visit):
    page = visit("notebooks/01_layouts.html")
    scene = page.locator(".cn-scene").first
    assert not pixels(scene, layer=1).any()
    scene.locator(".cn-stage").first.hover()
    expect(scene.locator(".cn-readout")).to_contain_text(re.compile(r"row \d+, column \d+"))
    assert pixels(scene, layer=1).any()
    assert page.locator(".cn-scene").count() == page.locator(".cn-view").count()
    assert page.locator(".cn-view img").count() == 0


def test_pictures_follow_the_sites_theme(visit):
    page = visit("notebooks/01_layouts.html")
    expect(page.locator(".cn-scene").first).to_have_css("background-color", "rgb(255, 255, 255)")
    page.locator(".theme-toggle:visible").click()
    expect(page.locator(".cn-scene").first).to_have_css("background-color", "rgb(17, 17, 17)")


def test_without_javascript_a_view_is_its_png(browser, site):
    with new_page(browser, [], java_script_enabled=False) as page:
        page.goto((site / "notebooks/01_layouts.html").as_uri())
        assert page.locator(".cn-view img").first.bounding_box()["height"] > 100


def test_search_finds_a_public_name(visit):
    page = visit("search.html?q=photograph")
    expect(page.locator("#search-results a", has_text="cutlass_nb.photograph")).to_be_visible()


def test_every_public_function_and_class_is_in_the_reference(site):
    for module in (cn, cn.analysis, cn.bench, cn.hardware, cn.kernels, cn.layout, cn.tiling, cn.views):
        text = (site / "api" / f"{module.__name__}.html").read_text()
        names = [name for name in module.__all__ if callable(getattr(module, name))]
        assert [name for name in names if f'id="{module.__name__}.{name}"' not in text] == []


def test_every_page_loads_and_links_only_what_exists(site):
    for page in site.rglob("*.html"):
        for tag, url in re.findall(r'<(\w+)\s[^<>]*?\b(?:src|href)="(?!data:)([^"#?]+)', page.read_text()):
            outside = url.startswith(("http:", "https:", "//"))
            assert tag == "a" if outside else (page.parent / unquote(url)).exists(), f"{page.name}: {url}"
