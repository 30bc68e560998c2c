"""Run notebooks and store their outputs, leaving out whatever differs from one run to the next.

Each also gets a last cell of links to its neighbours, made from the file names and titles in its folder.
"""

import argparse
import json
import os
from pathlib import Path

import nbformat
from nbclient import NotebookClient

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
INDEX = "index.ipynb"
LINKS_MARK = "<!-- `make notebooks` writes this cell. -->"


def run(notebook: nbformat.NotebookNode, folder: Path) -> None:
    os.environ["CUTLASS_NB_STRICT"] = "1"  # a false claim must stop the run, and not be stored as a note
    client = NotebookClient(notebook, record_timing=False, store_widget_state=False, coalesce_streams=True)
    client.execute(cwd=folder)

    notebook.metadata.pop("widgets", None)
    notebook.metadata.language_info.pop("version", None)
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        for output in cell.get("outputs", []):
            # A widget's view names a model that ends with the kernel. Without it, viewers show the static picture.
            output.get("data", {}).pop(WIDGET_VIEW, None)


def link_to(path: Path) -> str:
    first_cell = json.loads(path.read_bytes())["cells"][0]
    title = "".join(first_cell["source"]).partition("\n")[0].removeprefix("# ")
    return f"[{title}]({path.name})"


def links_of(path: Path) -> str:
    lessons = sorted(path.parent.glob("[0-9][0-9]_*.ipynb"))
    links = [f"[Index]({INDEX})"]
    if path in lessons:
        place = lessons.index(path)
        before, after = lessons[:place][-1:], lessons[place + 1 :][:1]
        links = [f"Previous: {link_to(each)}" for each in before] + links + [f"Next: {link_to(each)}" for each in after]
    return f"{LINKS_MARK}\n\n{' · '.join(links)}"


def refresh(path: Path, links_only: bool) -> None:
    notebook = nbformat.read(path, as_version=4)
    if not links_only:
        run(notebook, path.parent)
    if path.name != INDEX:
        notebook.cells = [cell for cell in notebook.cells if not cell.source.startswith(LINKS_MARK)]
        notebook.cells.append(nbformat.v4.new_markdown_cell(links_of(path), id="links"))

    # The site refreshes several at once, and a neighbour may be reading this one's title.
    draft = path.with_suffix(".draft")
    nbformat.write(notebook, draft)
    draft.replace(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", type=Path, nargs="*")
    parser.add_argument("--links-only", action="store_true", help="run nothing, and keep the stored outputs")
    options = parser.parse_args()
    for path in options.notebooks:
        print(path, flush=True)
        refresh(path, options.links_only)
