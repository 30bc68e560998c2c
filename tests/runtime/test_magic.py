"""After a `%%cuda` cell fails, none of its old kernels can be used."""

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import cutlass_nb as cn
from cutlass_nb.compiler import nvrtc
from cutlass_nb.runtime.magic import CudaMagic

CELL = """%%cuda --backend emulator
__global__ void fill(int* x) { *x = 1; }
template <int N> __global__ void add(int* x) { *x += N; }
"""
USES = ["fill(1, 1, (None,))", "fill.profile(1, 1, (None,))", "fill.ptx", "add[2]", "cn.check('one-too-far', fill)"]


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell.instance(config=Config(HistoryManager={"hist_file": ":memory:"}))
    CudaMagic(shell)
    shell.push({"cn": cn})
    assert shell.run_cell(CELL, store_history=True, cell_id="first").success
    yield shell
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()


@pytest.mark.parametrize(
    ("old", "new", "cell_id"),
    [
        ("= 1;", "= oops;", None),
        ("+= N", "+= oops", None),
        ("= 1; }", "= 1;", None),
        ("__global__", "__global", None),
        ("fill(int* x)", "fill(int* x", None),
        ("void fill", "void __launch_bounds__(32 fill", None),
        ("__global__ void fill", "/* Sets x.\n__global__ void fill", None),
        ("emulator", "", None),
        ("%%cuda", "// Two kernels.\n%%cuda", None),
        ("%%cuda --backend emulator\n", "", "first"),
        ("fill(int* x) { *x = 1;", "renamed(int* x) { oops;", "first"),
    ],
)
def test_every_name_of_a_failed_cell_raises_until_it_compiles(shell, old, new, cell_id):
    assert not shell.run_cell(CELL.replace(old, new), store_history=True, cell_id=cell_id).success
    for use in USES:
        with pytest.raises(cn.CompileError, match=r"The %%cuda cell that defines (fill|add), run as \[2\], failed"):
            shell.ev(use)
    assert shell.run_cell("fill").success
    assert shell.run_cell(CELL, cell_id=cell_id).success
    assert shell.ev("fill.name, add[2].name") == ("fill", "add<2>")


def test_an_interrupted_cell(shell, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(nvrtc, "version", interrupt)
    assert not shell.run_cell(CELL + "__global__ void fresh() {}").success
    for name in ("fill", "fresh"):
        with pytest.raises(cn.CompileError, match="was interrupted"):
            shell.ev(f"{name}.ptx")


def test_other_cells_failures_leave_a_kernel_alone(shell):
    for cell in ("%%cuda\n__global__ void other() { oops; }", "fill(1, 1, ())", f"text = '''{CELL[6:]}'''; 1 / 0"):
        assert not shell.run_cell(cell, cell_id="second").success
    assert shell.ev("fill.name") == "fill"
