"""Maps PTX's `.loc` directives to lines of the user's source."""

import os
from collections.abc import Mapping
from pathlib import PurePath
from typing import NamedTuple

Position = tuple[int, ...]  # the file number, line and column of a `.loc`
CallStack = tuple[Position, ...]  # where an instruction came from, through inlined calls, outermost first


class Location(NamedTuple):
    """A line of the user's source. `inlined` has the lines of the user's headers that it called, outermost first."""

    file: str
    line: int
    text: str
    inlined: tuple["Location", ...] = ()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def quoted(self) -> str:
        """The line's place and text, on a new indented line, for the end of a message."""
        return f"\n  {self}: {self.text}"


class Locator:
    """Chooses the source line that an instruction is charged to: the innermost one in the main file.

    `files` maps the numbers of PTX's `.file` directives to paths. `sources` has the text of the main file first, and
    then of the user's headers by absolute path. Code in any other file, such as CUDA's headers, is charged to its
    caller.
    """

    def __init__(self, files: Mapping[str, str], sources: Mapping[str, str]) -> None:
        main = next(iter(sources), "PTX")
        paths = {int(n): main if PurePath(path).name == main else os.path.abspath(path) for n, path in files.items()}
        self._main = PurePath(main).name
        self._files = {n: (PurePath(p).name, sources[p].split("\n")) for n, p in paths.items() if p in sources}
        self.nowhere = Location(self._main, 0, "(no line information)")

    def locate(self, stack: CallStack) -> Location | None:
        """The location for a stack of inlined calls, or None if no part of it is in the user's source."""
        location = None
        for file, line, *_ in stack:
            name, lines = self._files.get(file, ("", ()))
            if 0 < line <= len(lines):
                here = Location(name, line, lines[line - 1].strip())
                outer = location if name != self._main else None
                location = outer._replace(inlined=(*outer.inlined, here)) if outer else here
        return location
