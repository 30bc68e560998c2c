"""The `%%cuda` cell magic, which compiles a cell of CUDA C++ and makes each kernel in it a notebook variable.

If the cell fails, those variables become `FailedKernel`s that report the error, so that no stale kernel is launched.
"""

import re
import sys
from typing import Any

from cutlass_nb.compiler.declarations import kernel_names
from cutlass_nb.runtime.cell import FailedKernel, Template, kernels_of
from cutlass_nb.runtime.kernel import Kernel
from cutlass_nb.syntax import only_code


class CudaMagic:
    """Registers `%%cuda` with an IPython `shell`. When such a cell fails, its kernels' names become `FailedKernel`s."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._cell_id: str | None = None  # of the running cell; only Jupyter gives one
        self._origins: dict[str, str | None] = {}  # the id of the cell that defined each name
        shell.register_magic_function(self.cuda, "cell")
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)

    def cuda(self, line: str, cell: str) -> None:
        """%%cuda [-D NAME=VALUE] [-I FOLDER] [--arch sm_80] [--backend emulator] [kernel<arguments>] ...

        Defines each __global__ function of the cell as a cn.Kernel of that name. Other options go to NVRTC.
        """
        source = "\n" + cell  # so that lines are numbered as in the cell
        try:
            found = kernels_of(line, source, warn=lambda text: print(text, file=sys.stderr))
        except BaseException as error:
            self._withdraw(f"%%cuda {line}{source}", error)
            raise
        self._shell.push(found)
        self._origins |= dict.fromkeys(found, self._cell_id)

    def _before_cell(self, info: Any) -> None:
        self._cell_id = getattr(info, "cell_id", None)

    def _after_cell(self, result: Any) -> None:
        """IPython's hook after any cell: if a `%%cuda` cell has failed, replaces its kernels with `FailedKernel`s.

        It is needed because a cell can fail without reaching the magic, as when a comment comes before its `%%cuda`.
        """
        if result is None or result.info is None or result.success:
            return
        text, was_cuda = result.info.raw_cell, self._cell_id and self._cell_id in self._origins.values()
        if re.search(r"(?mi)^\s*%+cuda\b", text) or (was_cuda and result.error_before_exec and "__global__" in text):
            self._withdraw(text, result.error_before_exec or result.error_in_exec)

    def _withdraw(self, text: str, error: BaseException) -> None:
        """Binds the names of a failed cell's kernels to `FailedKernel`s that report `error`.

        Those are the kernels in the cell's `text`, and those that it defined when it last ran.
        """
        namespace = self._shell.user_ns
        code = only_code(text if text.rfind("/*") <= text.rfind("*/") else text.replace("/*", ""))  # if left open
        live = {name for name in self._origins if isinstance(namespace.get(name), Kernel | Template)}
        names = {name for name in live if self._cell_id and self._origins[name] == self._cell_id}
        lead = r"\bvoid\s+|__(?:launch_bounds|cluster_dims)__[^{;]*\b(?=\w+\s*\()|%%cuda.*\s(?:\w+::)*"
        names |= {name for name in live if re.search(rf"(?:{lead}){name}\b", code)}
        count = len(self._shell.history_manager.input_hist_raw) - 1
        first_line = str(error).partition("\n")[0]
        outcome = "was interrupted." if isinstance(error, KeyboardInterrupt) else f"failed: {first_line}"
        for name in names | set(kernel_names(text)):
            cell = f"The %%cuda cell that defines {name}" + f", run as [{count}]," * bool(count)
            namespace[name] = FailedKernel(f"{cell} {outcome}\nRun that cell again, with any mistake mended.")
            self._origins[name] = self._cell_id
