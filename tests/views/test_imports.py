import subprocess
import sys

SCRIPT = """
import importlib, pkgutil, sys
before = set(sys.modules)
from cutlass_nb.views import pictures
for module in pkgutil.walk_packages(pictures.__path__, "cutlass_nb.views.pictures."):
    importlib.import_module(module.name)
import cutlass_nb as cn
assert cn.views.inspector("(128,64):(64,1)", "bfloat16").scene().grids and cn.views.swizzle().scene().grids
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""


def test_pictures_need_numpy_only():
    loaded = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split()
    assert {name for name in loaded if not name.startswith(("_", "cython"))} == {"cutlass_nb", "numpy"}
