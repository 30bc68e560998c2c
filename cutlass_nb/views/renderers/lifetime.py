"""Closes the widgets that a notebook has stopped showing. ipywidgets would keep each alive until the kernel ends.

A view belongs to every cell that created or displayed it. It is closed once all those cells have been run again or
deleted, unless a browser reports that it is still on screen, say in a copy of the cell.
"""

import threading
from typing import Any
from weakref import WeakKeyDictionary

_RUNNING = "the running cell"  # replaced by its id when it ends; the cell that imports us began unobserved


class OpenViews:
    """Tracks the widgets that are open in this Jupyter kernel, each with the ids of the cells that created or displayed
    it.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()  # JupyterLab sends a widget's messages to another thread than the cells'
        self.in_cell = True  # false between cells, when only widgets' callbacks run
        self._cells: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()
        self._prompts: dict[str, int] = {}  # for each cell whose result is a picture, its key in IPython's `Out`

    def follow(self, shell: Any) -> None:
        """Starts to watch the cells that an IPython shell runs."""
        self._shell = shell
        shell.events.register("pre_run_cell", self._start_cell)
        shell.events.register("post_run_cell", self._finish_cell)

    def claim(self, view: Any) -> None:
        """Records that the running cell, if there is one, has created or displayed `view`."""
        with self.lock:
            self._cells.setdefault(view, set()).update([_RUNNING] if self.in_cell else [])

    def close_if_unused(self, view: Any) -> None:
        """Closes the widget `view` if all its cells have been rerun or deleted, and no browser is showing it."""
        with self.lock:
            if not self._cells.get(view) and not view._copies_on_screen:
                view.close()

    def _start_cell(self, info: Any) -> None:
        request = getattr(self._shell, "parent_header", {})
        replaced = {_cell_id(info), *request.get("metadata", {}).get("deletedCells", ())}
        with self.lock:
            self.in_cell = True
            for view, cells in list(self._cells.items()):
                cells -= replaced
                self.close_if_unused(view)
        # IPython's history would keep a replaced picture's arrays and its PNG.
        for prompt in [self._prompts.pop(cell) for cell in replaced & self._prompts.keys()]:
            for names in (self._shell.user_ns, self._shell.user_ns_hidden):
                names.pop(f"_{prompt}", None)
            self._shell.user_ns["_oh"].pop(prompt, None)
            getattr(self._shell.history_manager, "outputs", {}).pop(prompt, None)

    def _finish_cell(self, run: Any) -> None:
        with self.lock:
            self.in_cell = False
            claims = [cells for cells in self._cells.values() if _RUNNING in cells]
            for cells in claims:
                cells.remove(_RUNNING)
                cells.add(_cell_id(run.info))
        if claims and type(run.result).__module__.startswith("cutlass_nb."):
            self._prompts[_cell_id(run.info)] = run.execution_count


def _cell_id(info: Any) -> str:
    """The id of the cell in IPython's `ExecutionInfo`. If the front end sends none, the cell's code stands in."""
    return info.cell_id or info.raw_cell


OPEN_VIEWS = OpenViews()
