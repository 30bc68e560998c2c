"""Makes a whole .cu file, written for nvcc, fit for NVRTC, which compiles only device code.

Only what the compiler has objected to is changed, so a source that compiles is left as it is. There are three repairs:
headers that only host code needs are left out, host code is removed (see `host_code`), and headers that nvcc would
have included unasked are included. The user's headers are repaired as the source is, in memory.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cutlass_nb.compiler import diagnostics, headers, nvrtc, toolkit
from cutlass_nb.compiler.declarations import bare_name
from cutlass_nb.compiler.diagnostics import Diagnostic
from cutlass_nb.compiler.host_code import ADDED_DEVICE, HostCode, HostEdit
from cutlass_nb.compiler.nvrtc import SOURCE_NAME, NvrtcOutput
from cutlass_nb.compiler.stand_ins import IMPLIED, STAND_INS, from_libcudacxx, is_host_header
from cutlass_nb.errors import CompileError
from cutlass_nb.syntax import directives, only_code


class PastedSource:
    """A .cu file and its headers, with the edits made so far so that NVRTC accepts what nvcc would.

    Call `run` and `repair` in turn, until a run succeeds or nothing more can be repaired.
    """

    def __init__(self, source: str, options: Sequence[str]) -> None:
        self._options = options
        self.files = {SOURCE_NAME: source}  # the unrepaired text of each file that the compiler has read, by path
        self._edited: dict[str, str] = {}  # the text of each edited file, by absolute path or by SOURCE_NAME
        self._prelude = ""
        self._missing: list[str] = []  # headers that are left out, as in "<iostream>"
        self._set_aside: dict[str, list[Diagnostic]] = {}  # by name: the errors that host code had
        self._left_out: list[str] = []

    @property
    def note(self) -> str:
        """A line for the log that lists the host code and missing headers that were left out; "" if none were."""
        if not self._left_out:
            return ""
        note = f"Left out, as host code or as headers that were not found: {', '.join(dict.fromkeys(self._left_out))}."
        if any(each[1:].startswith(("cutlass/", "cute/")) for each in self._missing):
            note += " For CUTLASS's headers, pass options=cn.cutlass_options()."
        return note + "\n"

    def run(self, suffix: str = "", expressions: Sequence[str] = (), options: Sequence[str] = ()) -> NvrtcOutput:
        """Compiles the edited source with NVRTC, with the code `suffix` appended and the extra `options`.

        `expressions` are the C++ names of kernels to instantiate and to look up.
        """
        in_memory = STAND_INS | {name[1:-1]: "" for name in self._missing}
        for path in self.files:
            if path != SOURCE_NAME and (whole := os.path.abspath(path)) in self._edited:
                in_memory |= dict.fromkeys(self._spellings(path), f'#include "{whole}"') | {whole: self._edited[whole]}
        source = self._prelude + self._edited.get(SOURCE_NAME, self.files[SOURCE_NAME]) + suffix
        output = nvrtc.run(source, in_memory, [*self._options, *options], expressions)
        for path in headers.users_own(set(output.headers) - in_memory.keys() - self.files.keys()):
            self.files[path] = Path(path).read_bytes().decode(errors="surrogateescape")
        return output

    def repair(self, errors: Sequence[Diagnostic]) -> bool:
        """Edits the source to cure those `errors` that nvcc would not have given. Returns whether it did."""
        return self._leave_out_headers(errors) or self._imply_headers(errors) or self._set_aside_host_code(errors)

    def error(self, found: Sequence[Diagnostic]) -> CompileError:
        """The `CompileError` that reports the diagnostics `found`, when no edit can cure them.

        Where device code uses host code that was left out, the host code's own error is shown as the cause.
        """
        shown: list[Diagnostic] = []
        for each in found:
            spelt = (name for name in self._set_aside if _mentions(each.message, name))
            causes = [error for name in spelt for error in self._set_aside[name]] * each.is_error
            is_echo = causes and re.search("Unresolved extern function|but not defined", each.message)
            shown += causes if is_echo else [*causes, each]
        has_host_code = self._set_aside or "main" in re.findall(r"\w+", only_code(self.files[SOURCE_NAME]))
        advice = "To compile a whole program as nvcc does, host code and all, use cn.run." * bool(has_host_code)
        return CompileError(f"{diagnostics.report([*map(_as_written, shown)])}\n\n{self.note}{advice}".strip())

    def check_headers_left_out(self) -> None:
        """Raises `CompileError` if leaving out a missing header may have changed which branch an `#if` takes.

        That is so if the header is not known to be host-only, and an `#if` tests a macro that nothing has defined.
        """
        unknown = [name for name in self._missing if not is_host_header(name[1:-1])]
        own = (text for path, text in self.files.items() if "cutlass_library" not in path)
        if unknown and (macro := next(_tested_macros(list(own), self._options), None)):
            raise CompileError(
                f"Cannot open {', '.join(unknown)}, which may define {macro}: an #if tests that macro. Name the "
                "header's folder with -I, or remove its #include."
            )

    def _leave_out_headers(self, errors: Sequence[Diagnostic]) -> bool:
        """Replaces missing headers by empty ones, and returns whether there were any new ones.

        The compiler stops at the first missing header, so all that are known to be host-only are replaced at once.
        """
        absent = re.findall(r'cannot open source file "(.+?)"', "\n".join(each.message for each in errors))
        folders = [*headers.search_path(self._options), *map(str, toolkit.cuda_include_directories())]
        count = len(self._missing)
        for path, text in self.files.items() if absent else ():
            for spelt in headers.included(text, tests_too=False):
                name = spelt[1:-1]
                if not (is_host_header(name) or (name in absent and spelt[0] == "<")) or name in STAND_INS:
                    continue
                found = any(os.path.isfile(os.path.join(each, name)) for each in (os.path.dirname(path), *folders))
                if spelt not in self._missing and (name in absent or not found):
                    self._missing.append(spelt)
        self._left_out += self._missing[count:]
        return len(self._missing) > count

    def _imply_headers(self, errors: Sequence[Diagnostic]) -> bool:
        """Includes the headers that declare undefined names, such as `FLT_MAX`. Returns whether it added any."""
        named = re.findall(r'identifier "(\w+)" is undefined|"std" has no member "(\w+)"', _messages(errors))
        wanted = {IMPLIED.get(plain or f"std::{in_std}") for plain, in_std in named}
        return self._prepend([f"#include <{header}>" for header in sorted(filter(None, wanted))])

    def _prepend(self, lines: Sequence[str]) -> bool:
        """Puts before the source those `lines` that are not there yet, and returns whether there were any."""
        new = [line for line in lines if f"{line}\n" not in self._prelude]
        self._prelude += "".join(f"{line}\n#line 1\n" for line in new)
        return bool(new)

    def _set_aside_host_code(self, errors: Sequence[Diagnostic]) -> bool:
        paths = [path for path in self.files if path == SOURCE_NAME or self._spellings(path)]
        files = {_key(path): self._edited.get(_key(path), self.files[path]) for path in paths}
        host_code = HostCode(files, incomplete=bool(self._left_out))
        edits = {path: host_code.edits(path, [each for each in errors if _key(each.file) == path]) for path in files}
        if any(edit.declaration.function for listed in edits.values() for edit in listed):
            # The compiler can lose its way in a host function, and then blame constants and types that are sound.
            edits = {path: [edit for edit in listed if edit.is_sure] for path, listed in edits.items()}
        of_the_host = {
            error for listed in edits.values() for edit in listed if edit.is_host_only for error in edit.errors
        }
        if self._borrow_from_libcudacxx([each for each in errors if each not in of_the_host]):
            return True
        for path, listed in edits.items():
            self._apply(path, files[path], listed)
        return any(edits.values())

    def _apply(self, path: str, text: str, edits: Sequence[HostEdit]) -> None:
        for item, _, errors, _ in (edit for edit in edits if edit.sets_aside):
            where = "line " if path == SOURCE_NAME else f"{os.path.basename(path)}:"
            line = text.count("\n", 0, item.start) + 1
            self._left_out.append(f"{item.name} ({where}{line})")
            self._set_aside.setdefault(bare_name(item.name), errors)
        for item, new, _, _ in reversed(edits):
            text = self._edited[path] = text[: item.start] + new + text[item.span.stop :]

    def _borrow_from_libcudacxx(self, errors: Sequence[Diagnostic]) -> bool:
        """Declares in `std` the undefined names in `errors` that `cuda::std` has. Returns whether it added any."""
        pattern = r'"std" has no member "(\w+)"'
        if re.search(r"\busing\s+namespace\s+std\b", only_code(self.files[SOURCE_NAME])):
            pattern += r'|identifier "(\w+)" is undefined|error: (\w+) is not a template'
        names = {match[match.lastindex or 0] for match in re.finditer(pattern, _messages(errors))}
        return self._prepend(from_libcudacxx(sorted(names), self._options))

    def _spellings(self, path: str) -> set[str]:
        """The names by which an `#include` can reach the header at `path`; none if one may mean another header."""
        folders = {*headers.search_path(self._options), *map(os.path.dirname, self.files)}
        others = (each for each in self.files if os.path.abspath(each) != os.path.abspath(path))
        own = headers.spellings(path, folders)
        clashes = (each for each in others if os.path.basename(each) == os.path.basename(path))
        return set() if any(own & headers.spellings(each, folders) for each in clashes) else own


def _key(path: str) -> str:
    return path if path in (SOURCE_NAME, "") else os.path.abspath(path)


def _mentions(message: str, name: str) -> bool:
    """Whether a compiler's `message` has `name` in quotation marks, or within a mangled symbol."""
    return any(spelling in message for spelling in (f'"{name}"', f"'{name}'", f"{len(name)}{name}"))


def _messages(errors: Sequence[Diagnostic]) -> str:
    return "\n".join(each.message for each in errors)


def _as_written(diagnostic: Diagnostic) -> Diagnostic:
    """The diagnostic with its quoted line as the user wrote it, without any `__device__` that we inserted.

    The `^` under such a line is dropped too, since it would point at the wrong column.
    """
    if ADDED_DEVICE not in diagnostic.text:
        return diagnostic
    return replace(diagnostic, text=re.sub(r"\n\s*\^", "", diagnostic.text.replace(ADDED_DEVICE, "")))


def _tested_macros(texts: Sequence[str], options: Sequence[str]) -> Iterator[str]:
    """The macros that an `#if` in the files' `texts` tests before a `#define`, or a `-D` in `options`, has set them.

    Include guards, and names that start with an underscore or with CUDA, are left out.
    """
    settled = {"defined", *re.findall(r"(?:-D|--define-macro)[=\s]*(\w+)", " ".join(options))}
    lines = re.sub(
        r"(?m)^ifndef\s+(\w+)\ndefine\s+\1$", "", "\n".join(line for text in texts for line in directives(text))
    )
    for kind, rest in re.findall(r"(?m)^(define|(?:el)?if(?:n?def)?)\b(.*)", lines):
        names = re.findall(r"\b[A-Za-z]\w*", rest.partition("__has_include")[0])
        if kind == "define":
            settled.update(names[:1])
        else:
            yield from (name for name in names if name not in settled and not name.startswith("CUDA"))
