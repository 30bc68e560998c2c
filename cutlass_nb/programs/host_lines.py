"""Finds, in a program's call stack, the CUDA function that it called and its own line that made the call."""

import os
import re
import subprocess
from collections.abc import Container, Sequence
from pathlib import Path

import numpy as np

from cutlass_nb.ptx.locations import Location


class HostLines:
    """Turns code addresses in `executable` into function names and source lines, with addr2line.

    A call stack is given as bytes: its 64-bit addresses, innermost first. The user's files are `sources` and those in
    or under their folders.
    """

    def __init__(self, executable: Path, sources: Sequence[str]) -> None:
        self._executable = str(executable)
        self._folders = {Path(source).resolve().parent for source in sources}
        self._frames: dict[int, list[tuple[str, Location | None]]] = {}  # by address: each function inlined there

    def call(self, stack: bytes) -> str:
        """The name of the outermost CUDA function in a call stack, such as "cudaMemcpy", to begin a message with.

        `stack` holds 64-bit addresses, innermost first. If it has no CUDA function, the result is the text "A call".
        """
        names = [name for name, _ in self._read(stack) if re.fullmatch(r"(__)?cu(da|blas)?[A-Z]\w+", name)]
        return re.sub(r"^__|_v2$", "", ["A call", *names][-1])

    def line(self, stack: bytes, kernels: Container[str] = ()) -> Location | None:
        """The innermost line of a call stack that is in the user's own files, or None.

        `kernels` holds kernels' symbols. The host stubs that nvcc makes under those names are skipped, so that a launch
        is placed at its `<<<...>>>`.
        """
        return next((line for name, line in self._read(stack) if line and name not in kernels), None)

    def _read(self, stack: bytes) -> list[tuple[str, Location | None]]:
        addresses = np.frombuffer(stack, np.uint64).tolist()
        if new := [address for address in dict.fromkeys(addresses) if address not in self._frames]:
            command = ["addr2line", "--addresses", "--functions", "--inlines", "-e", self._executable, *map(hex, new)]
            text = os.fsdecode(subprocess.run(command, capture_output=True).stdout)
            for address, listed in zip(new, re.split(r"(?m)^0x\w+\n", text)[1:], strict=True):
                frames = re.findall(r"(.*)\n(.*):(\d*).*\n", listed)
                self._frames[address] = [(name, self._own(path, int(line or 0))) for name, path, line in frames]
        return [frame for address in addresses for frame in self._frames[address]]

    def _own(self, name: str, line: int) -> Location | None:
        path = Path(name).resolve()
        within = [path.relative_to(folder).parts for folder in self._folders if path.is_relative_to(folder)]
        if not line or all("site-packages" in parts for parts in within) or not path.is_file():
            return None
        return Location(
            path.name, line, "".join(path.read_text("utf-8", "replace").split("\n")[line - 1 : line]).strip()
        )
