"""Maps PTX's `.loc` directives to lines of the user's source."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePath

Position = tuple[int, ...]  # the file number, line and column of a `.loc`
CallStack = tuple[Position, ...]  # where an instruction came from, through inlined calls, outermost first


_QUOTED_CALLS = 4  # of a long chain, the outermost are quoted, and then the innermost


@dataclass(frozen=True)
class Location:
    """The line of the user's source that an instruction is attributed to in profiles and messages.

    `text` is the line's code. `callers` and `inlined` are the rest of the instruction's call stack, both outermost
    first: the call sites from the kernel down to this line, and the lines of the user's headers inlined below it.
    """

    file: str
    line: int
    text: str
    inlined: tuple["Location", ...] = field(default=(), hash=False)
    callers: tuple["Location", ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def chain(self) -> tuple["Location", ...]:
        """The instruction's call stack as source lines, outermost first: `callers`, this line, and then `inlined`."""
        return *self.callers, Location(self.file, self.line, self.text), *self.inlined

    def quoted(self) -> str:
        """Text to append to a message: "file:line: text" on a new line, then likewise the inlined lines that it called.

        Of more than five inlined lines, only the outermost four and the innermost are given.
        """
        called = (*self.inlined[:_QUOTED_CALLS], *self.inlined[_QUOTED_CALLS:][-1:])
        return f"\n  {self}: {self.text}" + "".join(f"\n    {each}: {each.text}" for each in called)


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

    def locate(self, stack: CallStack, callers: tuple[Location, ...]) -> Location | None:
        """The source line to attribute an instruction to, or None if no part of it is in the user's source.

        `stack` has its `.loc` positions through inlined calls, outermost first. `callers` is the call stack, as source
        lines, at the call of the PTX function that contains the instruction.
        """
        chain = []
        for file, line, *_ in stack:
            name, lines = self._files.get(file, ("", ()))
            if 0 < line <= len(lines):
                chain.append(Location(name, line, lines[line - 1].strip()))
        if not chain:
            return None
        charged = max((i for i, each in enumerate(chain) if each.file == self._main), default=0)
        return replace(chain[charged], inlined=(*chain[charged + 1 :],), callers=(*callers, *chain[:charged]))
