"""Our kernels' sources, with one file spoilt."""

import shutil

import cutlass_nb as cn
from cutlass_nb.kernels import configuration


def read(file):
    return (configuration.CUDA_DIRECTORY / file).read_text()


def deletions(file, pattern, exempt):
    """For each match, its file and line, and the file without it. `exempt` has (file, code) for those to keep."""
    for match in pattern.finditer(text := read(file)):
        if not any(file == where and text.startswith(code, match.start()) for where, code in exempt):
            line = text.count("\n", 0, match.start()) + 1
            yield f"{file}:{line}", text[: match.start()] + ";" + text[match.end() :]


def replace_source(monkeypatch, folder, file, text):
    """Kernels are now compiled from a copy of the sources in `folder`, in which `file` holds `text`."""
    shutil.copytree(configuration.CUDA_DIRECTORY, folder, dirs_exist_ok=True)
    (folder / file).write_text(text)

    def compile_mutant(name, entry, options, arch, backend):
        source = (folder / f"{name}.cu").read_text()
        return cn.Kernel(source, entry, (f"-I{folder}", *options), str(arch), backend)

    monkeypatch.setattr(configuration, "compile_source", compile_mutant)
