"""Builds the course and the manual as a static site. Any warning, such as a link that leads nowhere, is an error."""

import argparse
import inspect
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from urllib.parse import unquote

import cutlass_nb
from cutlass_nb.course.pages import FIRST_PAGE, files

HERE = Path(__file__).resolve().parent
LANGUAGES = {".cu": "cuda", ".cuh": "cuda"}
HEADING_LINK = re.compile(r"(\]\((?:[\w./-]+\.(?:ipynb|md))?#)([^)\s]+)")


def stage(source: Path) -> None:
    """Lays out the pages as in a clone, so that their links hold. A link to `x.cu` finds the page `x.cu.md`."""
    for name, path in files().items():
        target = source / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if language := LANGUAGES.get(path.suffix):
            Path(f"{target}.md").write_text(f"# {path.name}\n\n````{language}\n{path.read_text()}````\n")
        elif path.suffix in (".md", ".ipynb"):
            target.write_text(HEADING_LINK.sub(as_slug, path.read_text()))
        else:
            shutil.copy(path, target)

    (source / "api").mkdir()
    public = [getattr(cutlass_nb, name) for name in cutlass_nb.__all__]
    for module in [cutlass_nb, *filter(inspect.ismodule, public)]:
        (source / "api" / f"{module.__name__}.rst").write_text(reference(module))

    sections = {
        "Course": [FIRST_PAGE, *pages(source, "notebooks/*.ipynb")],
        "Manual": ["docs/installing.md", *pages(source, "docs/*.md"), "tests/data/README.md"],
        "API reference": sorted(pages(source, "api/*.rst"), key=lambda name: name.removesuffix(".rst")),
        "CUDA sources": pages(source, "cutlass_nb/**/*.md"),
    }
    readme = source / "README.md"
    contents = "".join(
        "\n".join(["\n```{toctree}", f":caption: {caption}", ":hidden:", *dict.fromkeys(names), "```\n"])
        for caption, names in sections.items()
    )
    (source / "index.md").write_text(readme.read_text() + contents)
    readme.write_text(f"---\norphan: true\nnosearch: true\n---\n{readme.read_text()}")


def as_slug(link: re.Match[str]) -> str:
    """JupyterLab's anchor for a heading keeps its capitals and punctuation, and MyST's does not."""
    return link[1] + re.sub(r"[^\w-]", "", unquote(link[2]).lower())


def pages(source: Path, pattern: str) -> list[str]:
    return sorted(path.relative_to(source).as_posix() for path in source.glob(pattern))


def reference(module: ModuleType) -> str:
    title = module.__name__.replace("cutlass_nb", "cn")
    lines = [title, "=" * len(title), "", f".. automodule:: {module.__name__}", ""]
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.isclass(thing):
            lines += [f".. autoclass:: {name}", "   :members:", "   :undoc-members:", "   :show-inheritance:", ""]
        elif not inspect.ismodule(thing):
            lines += [f".. auto{'function' if inspect.isroutine(inspect.unwrap(thing)) else 'data'}:: {name}", ""]
    return "\n".join(lines)


def execute(notebook: Path) -> None:
    """A stored notebook has only each view's PNG. Run like this, it gets the view's scene too."""
    settings = {"CUTLASS_NB_BACKEND": "emulator", "CUTLASS_NB_STATIC": "1"}
    command = [sys.executable, HERE.parent / ".ci" / "store_outputs.py", notebook]
    if subprocess.run(command, env=os.environ | settings).returncode:
        sys.exit(f"{notebook.name} failed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path, help="the folder to write")
    parser.add_argument("notebooks", type=Path, nargs="*", help="those to run; the others show their stored pictures")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "site")
        stage(source)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(execute, [source / "notebooks" / path.name for path in options.notebooks]))
        sphinx = ["-m", "sphinx", "--quiet", "--fail-on-warning", "-c", HERE, "-d", Path(scratch, "trees")]
        if subprocess.run([sys.executable, *sphinx, source, built]).returncode:
            sys.exit("The site was not written. Mend what is listed above.")
        if (options.site / "searchindex.js").exists():  # an earlier site, which may have pages that are now gone
            shutil.rmtree(options.site)
        shutil.copytree(built, options.site, dirs_exist_ok=True)
    print(f"Open {options.site / 'index.html'}")


if __name__ == "__main__":
    main()
