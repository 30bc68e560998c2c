import subprocess
import sys


def test_import_is_light():
    script = "import sys, cutlass_nb; print(*{'cupy', 'matplotlib', 'cuda', 'ipywidgets'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
