"""`%%cuda` and a profile's widget, in a real JupyterLab."""

import numpy as np
import pytest
from playwright.sync_api import expect

import cutlass_nb as cn
from tests.browser.chromium import new_page
from tests.browser.lab import opened
from tests.browser.scenes import assert_fits
from tests.views.examples import LABEL

pytestmark = pytest.mark.xdist_group("browser")

SOURCE = f"""__global__ void turn(float* x) {{
  __shared__ float tile[32][32];
  tile[threadIdx.y][threadIdx.x] = 1;  // {LABEL}
  __syncthreads();
  x[32 * threadIdx.y + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}}{chr(10) * 50}// the end"""


@pytest.fixture(scope="module")
def lab(browser):
    with opened(browser) as lab:
        lab.run("import numpy as np")
        lab.run(f"%%cuda --backend emulator\n{SOURCE}")
        yield lab
        assert lab.errors == []


def test_lines_open_their_requests(lab):
    title = lab.show("turn.profile(1, (32, 32), (np.zeros(1024, np.float32),))").locator(".cn-title")
    listing = lab.output.locator(".cn-listing")
    assert_fits(lab.output.locator(".cn-frame"))
    store, load = listing.locator(".cn-line[role=button]").all()
    expect(title).to_contain_text("line 6, shared load: block 0, warp 0")
    expect(load).to_have_attribute("aria-pressed", "true")
    expect(store).to_contain_text(LABEL)

    store.click()
    expect(title).to_contain_text("line 4, shared store")
    store.press("ArrowDown")
    expect(title).to_contain_text("32-way")
    lab.page.keyboard.press("Enter")
    expect(title).to_contain_text("line 6, global store")
    lab.control("step").get_by_role("slider").press("End")
    expect(title).to_contain_text("warp 31")
    lab.control("access").locator("select").select_option(index=0)
    expect(store).to_have_attribute("aria-pressed", "true")

    expect(listing).not_to_contain_text("the end")
    listing.locator("summary").last.click()
    expect(listing).to_contain_text("the end")
    for theme, background in [("dark", "17, 17, 17"), ("light", "255, 255, 255")]:
        lab.set_theme(theme)
        expect(listing).to_have_css("background-color", f"rgb({background})")


def test_errors_are_brief_and_name_the_line_of_the_cell(lab):
    with pytest.raises(RuntimeError, match=r"CompileError.*kernel.cu\(3\).*oops") as failure:
        lab.run("%%cuda\n__global__ void k() {\n  oops;\n}")
    assert not any(word in str(failure.value) for word in ("Traceback", ".py", "From line"))
    with pytest.raises(RuntimeError, match=r"LaunchError.*kernel.cu:6.*out of bounds") as failure:
        lab.run("x = np.zeros(8, np.float32)\nturn(1, (32, 32), (x,))")
    assert str(failure.value).endswith("\nFrom line 2 of the cell: turn(1, (32, 32), (x,))")
    assert ".py" not in str(failure.value)


def test_a_saved_page(browser, tmp_path):
    errors, path = [], tmp_path / "profile.html"
    cn.save(cn.Kernel(SOURCE, "turn").profile(1, (32, 32), (np.zeros(1024, np.float32),)), path)
    with new_page(browser, errors) as page:
        page.goto(path.as_uri())
        expect(page.locator(".cn-listing")).to_contain_text(LABEL)
        expect(page.locator(".cn-title")).to_contain_text("32-way")
    assert errors == []
