"""A JupyterLab of its own on loopback, with one notebook open, for tests and benchmarks."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat

from tests.browser.chromium import TIMEOUT, new_page

SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
    "docmanager-extension/plugin": {"autosave": False},
}
OPTIONS = [
    *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--expose-app-in-browser"),
    "--LabApp.news_url=",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LanguageServerManager.autodetect=False",
    "--ServerApp.terminals_enabled=False",
]
NOTEBOOK = "window.jupyterapp?.shell.currentWidget"
IDLE = f"{NOTEBOOK}?.sessionContext?.session?.kernel?.status === 'idle'"
CELL = f"{NOTEBOOK}.content.activeCell.model"


class Lab:
    """The notebook has one cell, which is rewritten for each `run`. `errors` collects those of the console."""

    def __init__(self, browser, url, **options):
        self.errors = []
        self.page = new_page(browser, self.errors, **options)
        self.page.goto(url)
        self.page.wait_for_function(f"{IDLE} && !document.querySelector('#jupyterlab-splash')")
        self.page.evaluate("jupyterapp.shell.collapseLeft()")
        self.output = self.page.locator(".jp-Notebook .jp-OutputArea")

    def command(self, name, **arguments):
        """Its promise is dropped, because nothing would time it out."""
        self.page.evaluate("([name, values]) => { jupyterapp.commands.execute(name, values); }", [name, arguments])

    def run(self, code):
        """Returns the cell's outputs, as a notebook file would hold them."""
        self.page.wait_for_function(IDLE)
        self.page.evaluate(f"(code) => {{ {CELL}.sharedModel.setSource(code); {CELL}.clearExecution(); }}", code)
        self.command("notebook:run-cell")
        self.page.wait_for_function(f"{CELL}.executionCount && {IDLE}")
        outputs = self.page.evaluate(f"{CELL}.outputs.toJSON()")
        for output in outputs:
            if output["output_type"] == "error":
                raise RuntimeError("\n".join(output["traceback"]))
        return outputs

    def show(self, code):
        """Runs code that ends in a view, and returns the view's scene once it is drawn."""
        self.run(code)
        scene = self.output.locator(".cn-scene")
        scene.locator("canvas[width]").first.wait_for()
        return scene

    def control(self, name):
        return self.output.locator(f".cn-controls :has(> label:text-is('{name}'))")

    def set_theme(self, theme):
        self.command("apputils:change-theme", theme=f"JupyterLab {theme.title()}")
        self.page.wait_for_function(
            "(name) => document.body.dataset.jpThemeName === name && !document.querySelector('#jupyterlab-splash')",
            arg=f"JupyterLab {theme.title()}",
        )


@contextlib.contextmanager
def opened(browser, **options):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, _server(Path(folder)) as url:
        lab = Lab(browser, url, **options)
        with lab.page:
            lab.run("import cutlass_nb as cn")
            yield lab


@contextlib.contextmanager
def _server(home):
    for name, values in SETTINGS.items():
        path = home / "config/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()], metadata=kernel), home / "views.ipynb")

    token = secrets.token_hex()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JUPYTER")}
    environment |= {f"JUPYTER_{kind.upper()}_DIR": str(home / kind) for kind in ("config", "data", "runtime")}
    environment |= {"JUPYTER_TOKEN": token, "IPYTHONDIR": str(home / "ipython")}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]  # if it is taken meanwhile, the server moves on to another
    command = [sys.executable, "-m", "jupyterlab", f"--port={port}", *OPTIONS]
    with (home / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=home, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        yield f"http://127.0.0.1:{_port(server, home)}/lab/tree/views.ipynb?token={token}"
    finally:
        server.terminate()  # it ends its kernel
        try:
            server.wait(TIMEOUT)
        finally:
            server.kill()


def _port(server, home):
    deadline = time.monotonic() + TIMEOUT
    while server.poll() is None and time.monotonic() < deadline:
        for path in home.glob("runtime/jpserver-*.json"):
            with contextlib.suppress(ValueError, OSError):  # half written, or not listening yet
                port = json.loads(path.read_text())["port"]
                socket.create_connection(("127.0.0.1", port), TIMEOUT).close()
                return port
        time.sleep(0.05)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'log').read_text()}")
