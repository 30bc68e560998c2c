"""Makes a whole .cu file, written for nvcc, fit for NVRTC: its host code is blanked, and every line keeps its number.

Only what the compiler has objected to is changed, so a source that compiles is left as it is. A function or a class
that device code names is never blanked: the compiler's own error says best what it lacks.
"""

import re
from collections.abc import Iterator, Sequence

from cutlass_nb.runtime import headers

_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*#(?:\\\r?\n|[^\n])*""", re.S | re.M
)
_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include[ \t]*<([^>\n]+)>", re.M)
_DEVICE = r"(?:__(?:global|device|constant|managed)__|_DEVICE\b)"
_HEAD = re.compile(
    r"(?:template\s*<[^{(]*?>\s*)?"
    r"(?:(?:struct|class)\s+(?P<type>\w+)\s*[{:<]|[^=({]*?(?P<function>\w+)\s*(?:<[^<>(]*>\s*)?\()"
)


def only_code(source: str) -> str:
    """With spaces in place of comments and preprocessor lines, and quotes in place of the characters of literals."""
    return _NOT_CODE.sub(lambda match: re.sub(".", '"' if match[0][0] in "\"'" else " ", match[0]), source)


class Pasted:
    def __init__(self, source: str, file: str, flags: Sequence[str]) -> None:
        self.source, self._file, self._flags = source, file, flags
        self.prelude = ""  # the headers that nvcc would have included unasked
        self._left_out: list[str] = []

    def repair(self, log: str) -> bool:
        """Deals with the errors in `log` that nvcc would not have given. Tells whether there were any."""
        before = self.prelude, self.source
        for plain, in_std in re.findall(r'identifier "(\w+)" is undefined|"std" has no member "(\w+)"', log):
            name = plain or f"std::{in_std}"
            if name in headers.IMPLIED and (line := f"#include <{headers.IMPLIED[name]}>\n") not in self.prelude:
                self.prelude += f"{line}#line 1\n"
        if "cannot open source file" in log:
            self.source = _INCLUDE.sub(self._unless_missing, self.source)
        self._blank_host_code(log)
        return before != (self.prelude, self.source)

    @property
    def note(self) -> str:
        """A line to put before the compiler's report, if anything was left out."""
        if not self._left_out:
            return ""
        note = f"Left out, as host code or as headers that were not found: {', '.join(self._left_out)}."
        if any(each.startswith(("<cutlass/", "<cute/")) for each in self._left_out):
            note += " For CUTLASS's headers, pass options=cn.cutlass_options()."
        return note + "\n"

    def _unless_missing(self, include: re.Match[str]) -> str:
        if headers.exists(include[1], self._flags):
            return include[0]
        self._left_out.append(f"<{include[1]}>")
        return ""

    def _blank_host_code(self, log: str) -> None:
        errors = re.findall(rf"^{re.escape(self._file)}\((\d+)\): error: (.*)", log, re.M)
        macros = re.findall(rf"#\s*define\s+(\w+)(?:\\\r?\n|.)*?{_DEVICE}", self.source)
        marked, code = re.compile("|".join([_DEVICE, *(rf"\b{name}\b" for name in macros)])), only_code(self.source)
        items = list(_declarations(code))
        device_code = " ".join(code[item] for item in items if marked.search(code[item]))
        edits = []
        for item in items:
            text, first = code[item], code.count("\n", 0, item.start) + 1
            faults = " ".join(message for line, message in errors if 0 <= int(line) - first <= text.count("\n"))
            if not faults or marked.search(text) or text.startswith((";", "static_assert")):
                continue
            head = _HEAD.match(text)
            name = head and (head["type"] or head["function"])
            # The compiler may not get as far as calling it host code, if it uses what has been left out.
            if not ("JIT mode" in faults or (name and self._left_out) or name == "main" or "<<<" in text):
                continue
            if head and head["function"] and "constexpr" in head[0] and "JIT mode" in faults:
                edits.append((item, self.source[item].replace("constexpr", "__device__ constexpr", 1)))
            elif not (head and re.search(rf"\b{name}\b" + r"\s*[(<]" * bool(head["function"]), device_code)):
                kept = (old if seen.isspace() else " " for old, seen in zip(self.source[item], text, strict=True))
                edits.append((item, "".join(kept)))
                self._left_out.append(f"{name} (line {first})" if name else f"line {first}")
        for item, text in reversed(edits):
            self.source = self.source[: item.start] + text + self.source[item.stop :]


def _declarations(code: str) -> Iterator[slice]:
    """Where each declaration or definition lies that is not within another, namespaces aside."""
    start = depth = 0
    for mark in re.finditer(r"[(){};]", code):
        head = code[start : mark.start()]
        if not depth and (mark[0] == "}" or (mark[0] == "{" and re.search(r'\bnamespace\b|extern\s*"+\s*$', head))):
            start = mark.end()
            continue
        depth += (mark[0] in "({") - (mark[0] in ")}")
        if not depth and mark[0] in "};":
            yield slice(mark.start() - len(head.lstrip()), mark.end())
            start = mark.end()
