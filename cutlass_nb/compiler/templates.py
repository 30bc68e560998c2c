"""Finds the mistakes in kernel templates that no choice of arguments would cure.

NVRTC does not read the body of a template until it is instantiated. So each is instantiated on trial, with guessed
arguments, and only the errors that do not depend on the guess are kept.
"""

import re
from dataclasses import replace
from pathlib import Path

from cutlass_nb.compiler import diagnostics
from cutlass_nb.compiler.declarations import Declaration, declarations, kernels
from cutlass_nb.compiler.diagnostics import Diagnostic
from cutlass_nb.compiler.nvrtc import SOURCE_NAME
from cutlass_nb.compiler.pasted import PastedSource


def template_errors(pasted: PastedSource) -> list[Diagnostic]:
    """The errors in the kernel templates of a source that otherwise compiles."""
    templates = [each for each in kernels(pasted.files[SOURCE_NAME]) if each.is_template and not each.specialised]
    trials = [f"&{each.scope}{each.name}<{_guessed_arguments(each)}>" for each in templates]
    while trials and not (output := pasted.run("", trials, ["--fdevice-syntax-only"])).succeeded:
        errors = [each for each in diagnostics.errors_in(output.log) if _is_certain(each, pasted, output.headers)]
        if not pasted.repair(errors):
            return [replace(each, text=each.text.partition("detected during")[0].rstrip()) for each in errors]
    return []


def _guessed_arguments(template: Declaration) -> str:
    """Arguments for a trial instantiation of `template`, as C++ text: `float` for each type and 32 for each value.

    They stop before the first parameter that has a default or is a pack.
    """
    guesses = []
    for parameter in template.template_parameters:
        if "=" in parameter or "..." in parameter:
            break
        is_type = re.fullmatch(r"(class|typename)\b\s*\w*", parameter)
        value_type = re.sub(r"\s+\w+$", "", parameter)
        guesses.append("float" if is_type else "32" if "auto" in value_type.split() else f"({value_type})32")
    return ", ".join(guesses)


def _is_certain(error: Diagnostic, pasted: PastedSource, headers: list[str]) -> bool:
    """Whether `error`, from instantiating a template with guessed arguments, would arise with any arguments.

    `headers` are the paths of all the headers that the compiler read.
    """
    if error.file not in pasted.files:
        return False
    if "detected during" not in error.text:  # found in reading the template, before the arguments were put in
        return True
    # Argument-dependent lookup may find a function for other types, but only one that is declared somewhere.
    if not (undefined := re.search(r'identifier "(\w+)" is undefined', error.message)):
        return False
    outer = declarations(pasted.files[SOURCE_NAME])
    declared = [*outer, *(member for each in outer if each.is_class for member in each.members)]
    word = re.compile(rf"\b{undefined[1]}\b".encode())
    texts = (path.read_bytes() for path in map(Path, set(headers)) if path.is_file())
    return undefined[1] not in (each.name for each in declared) and not any(map(word.search, texts))
