"""Makes a whole .cu file, written for nvcc, fit for NVRTC: its host code is blanked, and every line keeps its number.

Only what the compiler has objected to is changed, so a source that compiles is left as it is. A function or a class
that device code names is never blanked: the compiler's own error says best what it lacks.
"""

import os
import re
from collections.abc import Sequence

from cutlass_nb.compiler import headers, toolkit
from cutlass_nb.compiler.declarations import declarations
from cutlass_nb.compiler.nvrtc import SOURCE_NAME
from cutlass_nb.compiler.stand_ins import IMPLIED, STAND_INS
from cutlass_nb.syntax import directives

_DEVICE = r"(?:__(?:global|device|constant|managed)__|_DEVICE\b)"


class Pasted:
    def __init__(self, source: str, options: Sequence[str]) -> None:
        self.source, self._options = source, options
        self.headers = dict(STAND_INS)
        self.prelude = ""  # the headers that nvcc would have included unasked
        self._left_out: list[str] = []

    def repair(self, log: str) -> bool:
        """Deals with the errors in `log` that nvcc would not have given. Tells whether there were any."""
        before = self.prelude, self.source, len(self.headers)
        for plain, in_std in re.findall(r'identifier "(\w+)" is undefined|"std" has no member "(\w+)"', log):
            name = plain or f"std::{in_std}"
            if name in IMPLIED and (line := f"#include <{IMPLIED[name]}>\n") not in self.prelude:
                self.prelude += f"{line}#line 1\n"
        if "cannot open source file" in log:
            self._leave_out_missing_headers()
        self._blank_host_code(log)
        return before != (self.prelude, self.source, len(self.headers))

    @property
    def note(self) -> str:
        """A line to put before the compiler's report, if anything was left out."""
        if not self._left_out:
            return ""
        note = f"Left out, as host code or as headers that were not found: {', '.join(self._left_out)}."
        if any(each.startswith(("<cutlass/", "<cute/")) for each in self._left_out):
            note += " For CUTLASS's headers, pass options=cn.cutlass_options()."
        return note + "\n"

    def _leave_out_missing_headers(self) -> None:
        folders = [*headers.search_path(self._options), *map(str, toolkit.cuda_include_directories())]
        for name in re.findall(r"^include\s*<(.+?)>", "\n".join(directives(self.source)), re.M):
            if name not in self.headers and not any(os.path.isfile(os.path.join(each, name)) for each in folders):
                self.headers[name] = ""
                self._left_out.append(f"<{name}>")

    def _blank_host_code(self, log: str) -> None:
        errors = re.findall(rf"^{SOURCE_NAME}\((\d+)\): error: (.*)", log, re.M)
        macros = re.findall(rf"^define\s+(\w+).*{_DEVICE}", "\n".join(directives(self.source)), re.M)
        marked, items = re.compile("|".join([_DEVICE, *(rf"\b{name}\b" for name in macros)])), declarations(self.source)
        device_code = " ".join(item.code for item in items if marked.search(item.code))
        for item in reversed(items):
            text, first = self.source[item.span], self.source.count("\n", 0, item.start) + 1
            faults = " ".join(message for line, message in errors if 0 <= int(line) - first <= text.count("\n"))
            if not faults or marked.search(item.code) or text.startswith("static_assert"):
                continue
            name = item.name if item.function or item.is_class else None
            # The compiler may not get as far as calling it host code, if it uses what has been left out.
            if not ("JIT mode" in faults or (name and self._left_out) or name == "main" or "<<<" in item.code):
                continue
            if item.function and "constexpr" in item.outline and "JIT mode" in faults:
                text = text.replace("constexpr", "__device__ constexpr", 1)
            elif not (name and re.search(rf"\b{name}\b" + r"\s*[(<]" * bool(item.function), device_code)):
                text = "".join(old if seen.isspace() else " " for old, seen in zip(text, item.code, strict=True))
                self._left_out.append(f"{name} (line {first})" if name else f"line {first}")
            self.source = self.source[: item.start] + text + self.source[item.span.stop :]
