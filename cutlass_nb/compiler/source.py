"""Compiles a kernel from CUDA C++ source: one NVRTC run gives its PTX and its cubin, which are cached on disk."""

import base64
import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cutlass_nb.compiler import cache, diagnostics, headers, nvrtc, signature, toolkit
from cutlass_nb.compiler.build import Build
from cutlass_nb.compiler.declarations import bare_name, kernels
from cutlass_nb.compiler.nvrtc import SOURCE_NAME, NvrtcOutput
from cutlass_nb.compiler.pasted import PastedSource
from cutlass_nb.compiler.stand_ins import STAND_INS
from cutlass_nb.compiler.templates import template_errors
from cutlass_nb.errors import CompileError, Error
from cutlass_nb.hardware.chips import Architecture


def compile_kernel(source: str, name: str, options: Sequence[str], arch: Architecture) -> Build:
    """Builds the `__global__` function `name` of `source`, or loads it from the cache. Raises `CompileError`."""
    entry = _cached_or_compiled(source, name, options, arch)
    symbol, probe = entry["symbols"]
    texts = {os.path.abspath(path): Path(path).read_text("utf-8", "replace") for path in entry["headers"]}
    parameters, cubin = signature.parameters(probe, source, name), base64.b64decode(entry["cubin"])
    return Build(symbol, arch, entry["ptx"], cubin, parameters, {SOURCE_NAME: source, **texts}, entry["log"])


def check_source(source: str, options: Sequence[str], arch: Architecture) -> None:
    """Raises `CompileError` for any mistake in `source` that shows without choosing a kernel, in its templates too."""
    _cached_or_compiled(source, None, options, arch)


def _cached_or_compiled(source: str, name: str | None, options: Sequence[str], arch: Architecture) -> Any:
    """The result of compiling the kernel `name`, from the disk cache if the source and its headers are unchanged.

    It is a dict of "symbols", "ptx", "cubin" (in base64), "log", "headers" (paths) and "nvrtc" (its version). With
    `name` None, no kernel is chosen and the source is only checked.
    """
    for what, text in {"source": source, "kernel's name": name or "", "list of options": " ".join(options)}.items():
        if odd := re.search("[\0\ud800-\udfff]", text):
            line = text.count("\n", 0, odd.start()) + 1
            raise CompileError(f"Line {line} of the {what} has U+{ord(odd[0]):04X}, which is not text. Remove it.")
    # A real architecture, not compute_XX, so that ptxas checks inline PTX; and no driver cache, so that it reports.
    flags = [f"-arch={arch}", "-lineinfo", "--ptxas-options=-v", "--no-cache", "--device-int128", *options]
    key = [toolkit.package_version(), source, name, flags, STAND_INS, signature.PROBE]
    entry = cache.load(key)
    with contextlib.suppress(Error):  # where there is no NVRTC, any version's work will do
        entry = entry if entry and entry["nvrtc"] == nvrtc.version() else None
    if entry:
        return entry

    pasted = PastedSource(source, flags)
    output = _compile(pasted, name)
    read = [path for path in pasted.files if path != SOURCE_NAME]
    entry = {"symbols": output.symbols, "ptx": output.ptx, "cubin": base64.b64encode(output.cubin).decode()}
    entry |= {"log": pasted.note + output.log, "headers": read, "nvrtc": nvrtc.version()}
    cache.store(key, entry, headers.watched(pasted.files, read, flags))
    return entry


def _compile(pasted: PastedSource, name: str | None) -> NvrtcOutput:
    """NVRTC's output for the kernel `name`, or with None for a check of the whole source, templates included.

    After each failure, host code is removed or headers are added, and it tries again. Raises `CompileError` once only
    the source's own mistakes are left.
    """
    source, probe = pasted.files[SOURCE_NAME], (signature.PROBE, signature.expressions(name)) if name else ("", [])
    while not (output := pasted.run(*probe)).succeeded:
        if pasted.repair(diagnostics.errors_in(output.log)):
            continue
        alone = pasted.run() if name else output  # a mistake reads better without its echoes in the probe
        found = diagnostics.of_failure(output if alone.succeeded else alone, source)
        found = [each for each in found if each.file not in ("__nv_name_map", "signature-probe")]
        if name and not any(each.is_error for each in found):
            raise CompileError(_no_such_kernel(source, name))
        raise pasted.error(found)
    pasted.check_headers_left_out()
    if not name and (errors := template_errors(pasted)):
        raise pasted.error(errors)
    return output


def _no_such_kernel(source: str, name: str) -> str:
    found = kernels(source)
    for each in found:
        if each.name == bare_name(name) and each.template_parameters and name.startswith(each.scope):
            return f"{name} does not fit the template {each.name}<{', '.join(each.template_parameters)}>."
    return (
        f"The source has no single __global__ function called {name!r}. "
        f"It defines: {', '.join(each.scope + each.name for each in found) or 'none'}. "
        "Give a namespace and template arguments as in C++, for example 'demo::scale<float, 4>'."
    )
