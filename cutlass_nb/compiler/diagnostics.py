"""Reads the log of NVRTC and ptxas, and words a failed compilation so that the likeliest cause comes first."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cutlass_nb.compiler.nvrtc import SOURCE_NAME, NvrtcOutput

_MOST_ERRORS = 10  # later ones are mostly echoes of the first
_MOST_WARNINGS = 3
_MOST_LINES = 12  # of one message; a chain of template instantiations can run to hundreds

_ENTRY = re.compile(r"^\S.*(?:\n(?:[ \t].*|.*: note #.*))*", re.MULTILINE)
_CHATTER = re.compile(
    r"Remark:|ptxas +(info|\.)|.* detected in (the|this) compilation|Compilation terminated|.*aborted due to"
)
_PLACE = re.compile(r"(?P<file>.+?)\((?P<line>\d+)\): ")
_UNCLOSED = re.compile(r'At end of source: error: expected a "\}"\n(.*): note #\S+ to match this "\{"')
_LONG_STEP = re.compile(r'(instantiation|generation|processing)[^"\n]*"([^\n]{80,})(?= at line )')
_HOST_FUNCTION = "this is a host function, which device code cannot call. Put __device__ (or __global__) before it."
_HOST_VARIABLE = "this is a host variable, which device code cannot use. Make it constexpr, or a kernel's parameter."


@dataclass(frozen=True)
class Diagnostic:
    """One error or warning. `text` is all of it: the message, the quoted line, and any chain of instantiations."""

    text: str
    file: str = ""
    line: int = 0

    @property
    def message(self) -> str:
        return self.text.partition("\n")[0]

    @property
    def is_error(self) -> bool:
        return not re.search(r"\b(warning|remark)( #\S+|\s*):", self.message)

    @property
    def is_host_function(self) -> bool:
        """Whether it is NVRTC's objection to a function with no `__device__`, which nvcc would have accepted."""
        return _HOST_FUNCTION in self.message

    @property
    def is_host_variable(self) -> bool:
        return _HOST_VARIABLE in self.message

    def offset_in(self, source: str) -> int | None:
        """The offset in `source` of the character that the compiler's `^` marks.

        It is None if the quoted line is not at that line number of `source`, as after a `#line` directive.
        """
        lines, quoted = source.split("\n"), re.search(r"\n  (.*)\n  (\s*)\^", self.text)
        if not quoted or not 0 < self.line <= len(lines):
            return None
        line = lines[self.line - 1].encode(errors="surrogateescape")
        if re.findall(rb"\w+", line) != re.findall(rb"\w+", quoted[1].encode()):
            return None
        column = len(line[: len(quoted[2])].decode(errors="surrogateescape"))  # the caret's column counts bytes
        return sum(len(each) + 1 for each in lines[: self.line - 1]) + column


def read(log: str) -> list[Diagnostic]:
    """The errors and warnings in a log, in order."""
    log = re.sub(r"(?m)^[ \0]+(?=ptxas)", "", log)
    log = re.sub(r"A function .* JIT mode", _HOST_FUNCTION, log)
    log = re.sub(r"A (namespace scope variable|class static data member) .* JIT mode", _HOST_VARIABLE, log)
    log = _UNCLOSED.sub(r'\1: error: this "{" is never closed: expected a "}" before the end of the source', log)
    log = re.sub(r" at line \d+ of (__nv_name_map|signature-probe)", "", log)
    texts = [text.rstrip() for text in _ENTRY.findall(log) if not _CHATTER.match(text)]
    return [
        Diagnostic(text, place["file"], int(place["line"])) if (place := _PLACE.match(text)) else Diagnostic(text)
        for text in texts
    ]


def errors_in(log: str) -> list[Diagnostic]:
    """The errors in a log, in order."""
    return [each for each in read(log) if each.is_error]


def of_failure(output: NvrtcOutput, source: str) -> list[Diagnostic]:
    """The errors and warnings of a failed NVRTC run on `source`. Those of ptxas get the line of C++, not of PTX."""
    return [_traced(each, source, output.ptx) for each in read(output.log)]


def report(diagnostics: Sequence[Diagnostic]) -> str:
    """Returns the text of a `CompileError`: up to 10 errors, likeliest cause first, and then up to 3 warnings.

    Only one error is kept for each source line. Unclosed comments and braces come first, and the other errors follow
    in the log's order. Warnings that a name is never referenced are left out.
    """
    by_line: dict[object, list[Diagnostic]] = {}
    for each in (each for each in diagnostics if each.is_error):
        by_line.setdefault((each.file, each.line) if each.line else each, []).append(each)
    errors = [min(listed, key=_rank) for listed in by_line.values()]  # a line's other errors are echoes
    errors.sort(key=lambda each: min(_rank(each), 2))
    warnings = [each for each in diagnostics if not each.is_error and "never referenced" not in each.message]
    shown = [_shortened(each.text) for each in errors[:_MOST_ERRORS]]
    if len(errors) > _MOST_ERRORS:
        shown.append(f"There are {len(errors) - _MOST_ERRORS} more errors, which may follow from these.")
    return "\n\n".join(shown + [_shortened(each.text) for each in warnings[:_MOST_WARNINGS]])


def _rank(error: Diagnostic) -> int:
    """A sort key that is lower the likelier an error is to be the cause of the others.

    An unclosed comment or brace comes first, since whatever follows it is misread. An undefined name comes next.
    """
    causes = ("comment unclosed", "is never closed", "is undefined")
    rank = next((rank for rank, words in enumerate(causes) if words in error.message), len(causes))
    return rank + (error.is_host_function or error.is_host_variable)


def _shortened(text: str) -> str:
    """A message without long template arguments, and without its middle lines if it has too many.

    The last lines are kept because they name the source line that began a chain of template instantiations.
    """
    lines = _LONG_STEP.sub(_briefly, text).split("\n")
    return "\n".join(lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 3], " " * 12 + "...", *lines[-2:]])


def _briefly(step: re.Match[str]) -> str:
    """One "instantiation of ..." line of a message, with `<...>` for template arguments, which can fill screens.

    `step` is a regex match of the line: group 1 is the words before "of", and group 2 is what was instantiated.
    """
    name = re.sub(r' \[with .*|"', "", step[2])
    while (shorter := re.sub(r"<[^<>]*>", "\0", name)) != name:
        name = shorter
    return f'{step[1]} of "{name.replace(chr(0), "<...>")[:160]}"'


def _traced(diagnostic: Diagnostic, source: str, ptx: str) -> Diagnostic:
    """A ptxas message with its line of `ptx` replaced by the line of `source` behind it. Others are unchanged."""
    if not (match := re.match(r"ptxas .*?line (\d+);", diagnostic.text)):
        return diagnostic
    file = re.search(rf'\.file\s+(\d+)\s+"[^"]*{SOURCE_NAME}"', ptx)
    before = "\n".join(ptx.splitlines()[: int(match[1])])
    lines = re.findall(rf"(?:\.loc|inlined_at)\s+{file[1]} ([1-9]\d*)", before) if file else []
    if not lines:
        return diagnostic
    line = int(lines[-1])
    message = f"{SOURCE_NAME}({line}): {diagnostic.text[match.end() :].strip()}"
    return replace(diagnostic, text="\n  ".join([message, *source.split("\n")[line - 1 : line]]), line=line)
