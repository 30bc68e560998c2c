"""Compiles a kernel from CUDA C++ source: one NVRTC run gives its PTX and its cubin, which are cached on disk."""

import base64
import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cutlass_nb.compiler import cache, headers, nvrtc, signature, toolkit
from cutlass_nb.compiler.build import Build
from cutlass_nb.compiler.declarations import kernels
from cutlass_nb.compiler.nvrtc import SOURCE_NAME, NvrtcOutput
from cutlass_nb.compiler.pasted import Pasted
from cutlass_nb.compiler.stand_ins import STAND_INS
from cutlass_nb.errors import CompileError, Error
from cutlass_nb.hardware.chips import Architecture

_LONGEST_LOG = 60  # lines; after that, errors are mostly echoes of the first


def compile_kernel(source: str, name: str, options: Sequence[str], arch: Architecture) -> Build:
    """Builds the `__global__` function `name` of `source`, or loads it from the cache. Raises `CompileError`."""
    # A real architecture, not compute_XX, so that ptxas checks inline PTX; and no driver cache, so that it reports.
    flags = [f"-arch={arch}", "-lineinfo", "--ptxas-options=-v", "--no-cache", "--device-int128", *options]
    key = [toolkit.package_version(), source, name, flags, STAND_INS, signature.PROBE]
    entry = _cached(key) or _compile_and_store(key, source, name, flags)
    symbol, probe = entry["symbols"]
    texts = {os.path.abspath(path): Path(path).read_text("utf-8", "replace") for path in entry["headers"]}
    parameters, cubin = signature.parameters(probe, source, name), base64.b64decode(entry["cubin"])
    return Build(symbol, arch, entry["ptx"], cubin, parameters, {SOURCE_NAME: source, **texts}, entry["log"])


def _cached(key: Any) -> Any:
    """The cache's entry for a compilation with the headers as they are on disk, or None.

    `key` leads to the list of headers that the last such compilation read, and their contents lead to the entry.
    """
    entry = cache.load([key, headers.fingerprint(cache.load(key) or ())])
    with contextlib.suppress(Error):  # where there is no NVRTC, any version's work will do
        if entry and entry["nvrtc"] != nvrtc.version():
            return None
    return entry


def _compile_and_store(key: Any, source: str, name: str, flags: list[str]) -> Any:
    pasted = Pasted(source, flags)
    while not (output := _run(pasted, signature.PROBE, flags, signature.expressions(name))).succeeded:
        if pasted.repair(output.log):
            continue
        alone = _run(pasted, "", flags, [])  # a fault in the source reads better without its echoes in the probe
        log = _blame_name(source, name, output.log) if alone.succeeded else alone.log
        lines = [_trace_to_source(line, source, alone.ptx or output.ptx) for line in log.strip().splitlines()]
        raise CompileError(pasted.note + "\n".join(lines[:_LONGEST_LOG]))
    read, cubin = headers.users_own(output.headers), base64.b64encode(output.cubin).decode()
    entry = vars(output) | {"log": pasted.note + output.log, "cubin": cubin, "headers": read, "nvrtc": nvrtc.version()}
    cache.store(key, read)
    cache.store([key, headers.fingerprint(read)], entry)
    return entry


def _run(pasted: Pasted, probe: str, flags: list[str], expressions: list[str]) -> NvrtcOutput:
    return nvrtc.run(pasted.prelude + pasted.source + probe, pasted.headers, flags, expressions)


def _blame_name(source: str, name: str, log: str) -> str:
    """The source compiles alone, so either `name` is no kernel in it or instantiating that template failed."""
    if re.search(r"^(?!__nv_name_map|signature-probe)\S.*\berror\s*:", log, re.M):
        return log
    found = [kernel.name for kernel in kernels(source)]
    return (
        f"The source has no single __global__ function called {name!r}. It defines: {', '.join(found) or 'none'}. "
        "Give a namespace and template arguments as in C++, for example 'demo::scale<float, 4>'."
    )


def _trace_to_source(diagnostic: str, source: str, ptx: str) -> str:
    """ptxas names a line of PTX; add the line of C++ that it came from."""
    if not (match := re.match(r"ptxas .*?line (\d+);", diagnostic)):
        return diagnostic
    file = re.search(rf'\.file\s+(\d+)\s+"[^"]*{SOURCE_NAME}"', ptx)
    before = "\n".join(ptx.splitlines()[: int(match[1])])
    lines = re.findall(rf"(?:\.loc|inlined_at)\s+{file[1]} ([1-9]\d*)", before) if file else []
    if not lines:
        return diagnostic
    quoted = source.splitlines()[int(lines[-1]) - 1 : int(lines[-1])]
    return "\n  ".join([f"{SOURCE_NAME}({lines[-1]}): {diagnostic[match.end() :].strip()}", *quoted])
