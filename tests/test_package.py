"""The package's shape: what is public, what imports what, and how large a folder may grow."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from types import ModuleType

import grimp
import pytest

import cutlass_nb as cn
from tests.release.interface import public_objects

TESTS = Path(__file__).parent
MODULES = sorted(Path(cn.__file__).parent.rglob("*.py"))


def public_names():
    return dict(public_objects())


def import_cycle(package):
    """Modules that import each other in a ring, or None. Imports in functions and under TYPE_CHECKING count."""
    graph = grimp.build_graph(package, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in sorted(graph.modules)}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return " imports ".join(reversed(error.args[1]))


def test_no_import_cycle():
    assert import_cycle("cutlass_nb") is None


@pytest.mark.parametrize("place", ["def later():", "if TYPE_CHECKING:"])
def test_a_hidden_import_cycle_is_found(place, tmp_path, monkeypatch):
    (tmp_path / "ring").mkdir()
    (tmp_path / "ring" / "__init__.py").touch()
    (tmp_path / "ring" / "a.py").write_text("from ring import b")
    (tmp_path / "ring" / "b.py").write_text(f"{place}\n    from ring import a")
    monkeypatch.syspath_prepend(tmp_path)
    assert "ring.b imports ring.a" in import_cycle("ring")


def test_no_folder_has_more_than_twenty_modules():
    assert {folder: n for folder, n in Counter(path.parent for path in MODULES).items() if n > 20} == {}


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for path in MODULES:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(f"{path.parent.name}/{path.name}")
    assert {name: files for name, files in places.items() if len(files) > 1} == {}


def test_import_is_light():
    script = "import sys, cutlass_nb; print(*{'cupy', 'matplotlib', 'cuda', 'ipywidgets'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_public_names_are_the_promised_ones():
    """A new name goes into public_names.txt, and none ever leaves it."""
    assert set(public_names()) == set((TESTS / "public_names.txt").read_text().split())


def test_notebooks_use_public_names_only():
    public, used = set(public_names()), set()
    for notebook in (TESTS.parent / "notebooks").glob("*.ipynb"):
        text = notebook.read_text(encoding="utf-8")
        for first, second in re.findall(r"\bcn\.(\w+)(\.\w+)?", text):
            used.add(f"cn.{first}{second * isinstance(getattr(cn, first, None), ModuleType)}")
        for module, names in re.findall(r"from cutlass_nb([\w.]*) import ([\w, ]+)", text):
            used |= {f"cn{module}.{name.split()[0]}" for name in names.split(",")}
    assert "cn.gemm" in used
    assert used <= public
