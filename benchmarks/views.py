"""A layout's view and the inspector in a real JupyterLab, memory over re-runs, and `cn.plot` beside tensor-layouts."""

import importlib.metadata
import statistics
import tempfile
from pathlib import Path

import tensor_layouts.viz
from _turns import best_seconds
from PIL import Image

import cutlass_nb as cn
from tests.browser import chromium, lab, scenes

PLOTTED, HOVERED_FRAMES, RERUNS = 128, 240, 200
KERNEL_MEMORY = """import ipywidgets, psutil
print(len(ipywidgets.widget._instances), psutil.Process().memory_info().rss >> 20)"""
COLOURS = ["bank", "vector", "thread", "row", "column", "offset"]

# Milliseconds from choosing a colour until the frame after the one that shows it.
CHANGE = """async (menu, colour) => {
    const frame = () => new Promise(requestAnimationFrame), old = document.querySelector(".cn-stage");
    const start = performance.now();
    menu.value = colour;
    menu.dispatchEvent(new Event("change", { bubbles: true }));
    while (old.isConnected) {
        if (await frame() - start > 60000) throw new Error("The picture did not change");
    }
    await frame();
    return performance.now() - start;
}"""
# Milliseconds from pasting a text until the frame after the one that shows its fix, which must hold `expected`.
PASTE = """async (box, [text, expected]) => {
    const frame = () => new Promise(requestAnimationFrame), start = performance.now();
    box.value = text;
    box.dispatchEvent(new Event("input", { bubbles: true }));
    while (!document.querySelector(".cn-remark-code")?.textContent.includes(expected)) {
        if (await frame() - start > 60000) throw new Error("The fix did not appear");
    }
    await frame();
    return performance.now() - start;
}"""
# Frames a second, and how many different readouts were shown, with the pointer on another cell in every frame.
HOVER = """async (stage, frames) => {
    const frame = () => new Promise(requestAnimationFrame), readouts = new Set();
    const { x, y, width, height } = stage.getBoundingClientRect(), start = await frame();
    let end;
    for (let i = 0; i < frames; i++) {
        const [clientX, clientY] = [x + width * (0.2 + 0.7 * i / frames), y + height * (0.2 + 0.7 * (i % 16) / 16)];
        stage.dispatchEvent(new PointerEvent("pointermove", { clientX, clientY }));
        readouts.add(document.querySelector(".cn-readout").textContent);
        end = await frame();
    }
    return [1000 * frames / (end - start), readouts.size];
}"""


def time_widget(notebook: lab.Lab, side: int) -> None:
    scene = notebook.show(f"cn.show('Sw<3,3,3> o ({side},{side}):({side},1)')")
    stage, menu, changes = scene.locator(".cn-stage").first, notebook.control("colour").locator("select"), []
    for colour in 2 * COLOURS:
        before = scene.locator(".cn-legend").text_content()
        changes.append(menu.evaluate(CHANGE, colour))
        assert scene.locator(".cn-legend").text_content() != before
    rate, readouts = stage.evaluate(HOVER, HOVERED_FRAMES)
    assert readouts == HOVERED_FRAMES
    assert scenes.pixels(scene, grid=1, layer=1).any()
    print(f"{side}×{side} in JupyterLab: a change takes {statistics.median(changes):.0f} ms", end=" ")
    print(f"(slowest of {len(changes)}: {max(changes):.0f} ms); hover runs at {rate:.1f} frames a second")


def time_inspector(notebook: lab.Lab) -> None:
    notebook.show("cn.views.inspector()")
    box, pastes = notebook.control("layout").locator("textarea"), []
    for number in range(12):  # each text is new, so that no cache holds its answer
        text = f"using Tile{number} = Layout<Shape<_128, _64, _4>, Stride<_64, _1, _8192>>;"
        pastes.append(box.evaluate(PASTE, [text, f"using Tile{number} = ComposedLayout<Swizzle<3, 3, 3>"]))
    print(f"The inspector, from pasting a 128×64×4 tile to its verdict on screen: {statistics.median(pastes):.0f} ms")
    print(f"  (median of {len(pastes)}; fastest {min(pastes):.0f} ms, slowest {max(pastes):.0f} ms)")


def measure_reruns(notebook: lab.Lab, side: int) -> None:
    """The code that measures runs in the same cell, so it should find no widget open."""
    tools = notebook.page.context.new_cdp_session(notebook.page)
    for run in range(1, RERUNS + 1):
        notebook.show(f"cn.show('Sw<3,3,3> o ({side},{side}):({side},1)')")
        if run in (10, RERUNS // 2, RERUNS):
            widgets, resident = notebook.run(KERNEL_MEMORY)[0]["text"].split()
            tools.send("HeapProfiler.collectGarbage")
            heap = tools.send("Runtime.getHeapUsage")
            browser = (heap["usedSize"] + heap["backingStorageSize"]) >> 20
            print(
                f"{side}×{side}, run {run}: {widgets} widgets left open, kernel {resident} MiB, browser {browser} MiB"
            )


def time_plot(folder: Path) -> None:
    shape, stride = (PLOTTED, PLOTTED), (PLOTTED, 1)
    ours, theirs = folder / "ours.png", folder / "theirs.png"
    [our_time] = best_seconds(lambda: cn.plot(f"{shape}:{stride}").savefig(ours, dpi=150))
    their_layout = tensor_layouts.Layout(shape, stride)
    [their_time] = best_seconds(lambda: tensor_layouts.viz.draw_layout(their_layout, theirs, dpi=150), rounds=1)
    sizes = ["×".join(map(str, Image.open(path).size)) for path in (ours, theirs)]
    print(f"cn.plot of {PLOTTED}×{PLOTTED} to PNG ({sizes[0]} pixels): {our_time * 1e3:.0f} ms")
    version = importlib.metadata.version("tensor-layouts")
    print(f"  tensor-layouts {version}, once ({sizes[1]} pixels): {their_time:.1f} s, {their_time / our_time:.0f}×")


with chromium.launched() as browser, lab.opened(browser) as notebook:
    time_inspector(notebook)
    for side in (256, 1024):
        time_widget(notebook, side)
    measure_reruns(notebook, 256)
with tempfile.TemporaryDirectory() as folder:
    time_plot(Path(folder))
