"""Passages of the kernels' real source, highlighted, for a notebook to show."""

import html
from dataclasses import dataclass

from cutlass_nb.errors import Error
from cutlass_nb.kernels.configuration import CUDA_DIRECTORY, Configuration
from cutlass_nb.syntax import Tokens, highlighted

# Each is mixed with the page's own ink, which makes it darker on a light theme and lighter on a dark one.
_TINTS = {"comment": "#7d8590", "keyword": "#a45cf0", "cuda": "#1f8bf0", "literal": "#12a06c"}


@dataclass(frozen=True, repr=False)
class Excerpt:
    """Consecutive lines of `file`, from line `first` on. It prints as text, and in colour in a notebook."""

    file: str
    first: int
    lines: tuple[Tokens, ...]

    def __repr__(self) -> str:
        rows = (f"{number:4}  {_text(line)}".rstrip() for number, line in enumerate(self.lines, self.first))
        return "\n".join([self.file, *rows])

    def _repr_html_(self) -> str:
        rows = [
            f'<span style="opacity: 0.65; user-select: none">{number:4}  </span>'
            + "".join(_span(*token) for token in line)
            for number, line in enumerate(self.lines, self.first)
        ]
        body = "\n".join([f"<b>{self.file}</b>", *rows])
        return f'<pre style="white-space: pre; overflow-x: auto; line-height: 1.35; margin: 0">{body}</pre>'


def excerpt(kernel: Configuration | str, start: str, end: str | None = None) -> Excerpt:
    """A passage of a kernel's CUDA source, found by its words so that it survives edits elsewhere in the file.

    Parameters
    ----------
    kernel : str or configuration
        A family's name, one of its configurations, or the file name of a header.
    start : str
        The passage starts at the first line that contains this text.
    end : str, optional
        It ends at the first later line that contains this text. By default it runs to the next blank line, or on to
        the end of any function or block that it has opened.

    Examples
    --------
    >>> cn.kernels.excerpt("common.cuh", "int lane_id")
    common.cuh
      ...  __device__ inline int lane_id() { return threadIdx.x % kWarpSize; }
    """
    file = _file(kernel)
    lines = highlighted((CUDA_DIRECTORY / file).read_text(encoding="utf-8"))
    first = _find(lines, start, 0, file)
    last = _end_of_paragraph(lines, first) if end is None else _find(lines, end, first + 1, file)
    return Excerpt(file, first + 1, tuple(lines[first : last + 1]))


def _file(kernel: Configuration | str) -> str:
    name = str(getattr(kernel, "name", kernel)).strip().lower()
    files = sorted(path.name for path in CUDA_DIRECTORY.glob("*.cu*"))
    for file in (name, f"{name}.cu", f"{name}.cuh"):
        if file in files:
            return file
    raise Error(f"There is no kernel or header called {name!r}. Use one of {', '.join(files)}.")


def _find(lines: list[Tokens], text: str, first: int, file: str) -> int:
    if not isinstance(text, str):
        raise Error(f"A passage's start and end are pieces of its lines, such as '__global__', not {text!r}.")
    for index in range(first, len(lines)):
        if text in _text(lines[index]):
            return index
    after = f" after line {first}" if first else ""
    raise Error(f"No line of {file}{after} contains {text!r}. Copy a piece of one line, with its spaces and capitals.")


def _end_of_paragraph(lines: list[Tokens], first: int) -> int:
    depth = 0
    for index in range(first, len(lines)):
        code = "".join(text for text, ink in lines[index] if ink == "ink")
        depth += code.count("{") - code.count("}")
        if index > first and (depth < 0 or (depth == 0 and not _text(lines[index]).strip())):
            return index - 1
    return len(lines) - 1


def _text(line: Tokens) -> str:
    return "".join(text for text, _ in line)


def _span(text: str, ink: str) -> str:
    if ink not in _TINTS:
        return html.escape(text)
    return f'<span style="color: color-mix(in srgb, {_TINTS[ink]} 70%, currentColor)">{html.escape(text)}</span>'
