"""CUDA C++ to PTX and a cubin, in one NVRTC compilation that is cached on disk."""

import base64
import functools
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from cutlass_nb.errors import CompileError, Error
from cutlass_nb.hardware.chips import Architecture
from cutlass_nb.runtime import cache, headers, signature
from cutlass_nb.runtime.pasted import Pasted

SOURCE_NAME = "kernel.cu"
_LONGEST_LOG = 60  # lines; after that, errors are mostly echoes of the first


@dataclass(frozen=True)
class Compiled:
    mangled_names: list[str]  # of the kernel, then of the probe that spells out its parameters
    ptx: str
    cubin_base64: str
    log: str  # warnings, and ptxas's report of registers, spills and shared memory

    @property
    def entry(self) -> str:
        return self.mangled_names[0]

    @property
    def cubin(self) -> bytes:
        return base64.b64decode(self.cubin_base64)

    @functools.cached_property
    def parameters(self) -> tuple[signature.Parameter, ...]:
        return signature.read_probe(self.mangled_names[1])

    @functools.cached_property
    def static_shared_bytes(self) -> int:
        return self.reported("bytes smem")

    @functools.cached_property
    def registers(self) -> int:
        return self.reported("registers")

    @functools.cached_property
    def block_limits(self) -> dict[str, tuple[int, ...]]:
        """What the kernel declares: its largest block, "maxntid", its only one, "reqntid", and its cluster."""
        header = self.ptx.partition(f".entry {self.entry}(")[2].partition("{")[0]
        limits = re.findall(r"\.(maxntid|reqntid|reqnctapercluster)\s+([\d, ]+)", header)
        return {name: (*map(int, sizes.split(",")), 1, 1)[:3] for name, sizes in limits}

    def reported(self, what: str) -> int:
        """A figure from ptxas's report on the kernel, by the words that follow it."""
        report = self.log.partition(f"Compiling entry function '{self.entry}'")[2].partition("Compiling entry")[0]
        return int(match[1]) if (match := re.search(rf"(\d+) {what}", report)) else 0


def compile_kernel(source: str, name: str, options: Sequence[str], arch: Architecture) -> Compiled:
    version = nvrtc_version()  # first, because its error is the one that explains macOS
    # A real architecture, not compute_XX, so that ptxas checks inline PTX; and no driver cache, so that it reports.
    flags = [f"-arch={arch}", "-lineinfo", "--ptxas-options=-v", "--no-cache", *options]
    flags += [f"-I{directory}" for directory in headers.cuda_include_directories()]
    included = sorted(headers.user_headers(source, options).items())
    if any(re.search(r"__u?int128", text) for text in [source, *dict(included).values()]):
        flags.append("--device-int128")
    inputs = [source, name, flags, included, headers.STAND_INS, signature.PROBE, version]
    key = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
    if entry := cache.load(key):
        return Compiled(**json.loads(entry))
    compiled = _compile_device_code(source, name, flags)
    cache.store(key, json.dumps(asdict(compiled)).encode())
    return compiled


def _compile_device_code(source: str, name: str, flags: list[str]) -> Compiled:
    pasted = Pasted(source, SOURCE_NAME, flags)
    while True:
        try:
            compiled = _compile_with_probe(pasted, name, flags)
            return replace(compiled, log=pasted.note + compiled.log)
        except CompileError as error:
            if not pasted.repair(str(error)):
                raise CompileError(pasted.note + "\n".join(str(error).splitlines()[:_LONGEST_LOG])) from None


def _compile_with_probe(pasted: Pasted, name: str, flags: list[str]) -> Compiled:
    source, prelude = pasted.source, pasted.prelude
    try:
        return _run_nvrtc(prelude, source + signature.PROBE, flags, [f"&{name}", signature.probe_expression(name)])
    except CompileError as error:
        failure = error
    _run_nvrtc(prelude, source, flags, [])  # a fault in the source reads better without its echoes in the probe
    raise _blame_name(source, name, failure)


def nvrtc_version() -> tuple[int, int]:
    return _nvrtc().nvrtcVersion()[1:]


@functools.cache
def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as cause:
        raise Error(
            f"Kernels need NVRTC, which did not load ({cause}). On Linux, run: pip install 'cuda-bindings==13.0.*' "
            "'cuda-toolkit[nvrtc,cudart,cccl,crt]==13.0.*'. NVIDIA does not make it for macOS."
        ) from cause
    return nvrtc


def _run_nvrtc(prelude: str, source: str, flags: list[str], expressions: list[str]) -> Compiled:
    nvrtc = _nvrtc()
    texts, names = _encoded(list(headers.STAND_INS.values())), _encoded(list(headers.STAND_INS))
    _, program = nvrtc.nvrtcCreateProgram((prelude + source).encode(), SOURCE_NAME.encode(), len(names), texts, names)

    def output(kind: str) -> bytes:
        _, size = getattr(nvrtc, f"nvrtcGet{kind}Size")(program)
        buffer = bytearray(size)
        getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer)
        return bytes(buffer)

    def text(kind: str) -> str:
        return output(kind).rstrip(b"\0").decode(errors="replace")

    try:
        for expression in _encoded(expressions):
            nvrtc.nvrtcAddNameExpression(program, expression)
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), _encoded(flags))
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = (text("ProgramLog") or status.name).splitlines()
            raise CompileError("\n".join(_trace_to_source(line, source, text("PTX")) for line in log).strip())
        mangled = [nvrtc.nvrtcGetLoweredName(program, name)[1].decode() for name in _encoded(expressions)]
        return Compiled(mangled, text("PTX"), base64.b64encode(output("CUBIN")).decode(), text("ProgramLog"))
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _encoded(texts: list[str]) -> list[bytes]:
    return [text.encode() for text in texts]


def _blame_name(source: str, name: str, failure: CompileError) -> CompileError:
    """The source compiles alone, so either `name` is no kernel in it or instantiating that template failed."""
    if re.search(r"^(?!__nv_name_map|signature-probe)\S.*\berror\s*:", str(failure), re.M):
        return failure
    kernels = re.findall(r"__global__[^{;]*?(\w+)\s*\([^(){;]*\)\s*\{", source)
    return CompileError(
        f"The source has no single __global__ function called {name!r}. It defines: {', '.join(kernels) or 'none'}. "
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
