import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import cutlass_nb as cn

TESTS = Path(__file__).parent


def public_names(module=cn, prefix="cn"):
    for name in module.__all__:
        yield f"{prefix}.{name}"
        if isinstance(member := getattr(module, name), ModuleType):
            yield from public_names(member, f"{prefix}.{name}")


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
