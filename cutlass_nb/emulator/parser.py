"""PTX text → one kernel's statements and variables. What a statement means is decided elsewhere."""

import math
import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from cutlass_nb.emulator.types import DTYPES, raw
from cutlass_nb.errors import LaunchError

CARRY = "%carry.flag"  # PTX's implicit carry, as a register whose name no kernel can use


class Location(NamedTuple):
    """A line of the user's source."""

    file: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def quoted(self) -> str:
        return f"\n  {self}: {self.text}"


class Register(NamedTuple):
    number: int
    dtype: np.dtype


class Label(NamedTuple):
    position: int  # of the statement that follows it


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    space: str
    dtype: np.dtype
    size: int  # in bytes; 0 for dynamic shared memory
    alignment: int
    initial: tuple[str, ...]


Scope = ChainMap[str, Register | Label | Variable]


class Statement(NamedTuple):
    guard: str | None
    opcode: str
    operands: list[str]
    scope: Scope
    location: Location


@dataclass
class Entry:
    """A kernel. `variables` has its parameters first, in order, and then only what it may refer to."""

    statements: list[Statement] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)


_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"([^"]*)"', re.MULTILINE)
_MODULE_VARIABLE = re.compile(r"^(?:\.(?:extern|visible|weak|common) )*(\.(?:global|const|shared)\b[^;]*);", re.M)
_TOKEN = re.compile(
    r"\.loc\s(?P<loc>[^\n]*)|(?P<open>\{)|(?P<close>\})|(?P<label>[\w$]+)\s*:(?!:)|(?P<statement>[^\s;][^;]*);"
)
_STATEMENT = re.compile(r"(?:@\s*(!?\s*[%\w$]+)\s+)?([\w.:]+)\s*(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|[^,]+")
_DECLARATION = re.compile(
    r"\.(?P<space>\w+)(?P<qualifiers>(?:\s*\.\w+(?:\([^)]*\))?(?:\s+\d+)?)+)\s*(?P<names>[^=]+)(?:=(?P<initial>.*))?",
    re.DOTALL,
)


def parse(ptx: str, name: str, sources: Mapping[str, str]) -> Entry:
    files = {number: PurePath(path).name for number, path in _FILE.findall(ptx)}
    ptx = _COMMENT.sub("", ptx)
    header = re.search(rf"\.entry\s+{re.escape(name)}\s*\(([^)]*)\)[^{{;]*\{{", ptx)
    if not header:
        known = ", ".join(re.findall(r"\.entry\s+([\w$]+)", ptx)) or "none"
        raise LaunchError(f"The PTX has no kernel called {name}. Its kernels are: {known}.")

    parser = _Parser(_Locator(files, sources))
    for parameter in filter(str.strip, header[1].split(",")):
        parser.declare(parameter.strip())
    body = ptx[header.end() : parser.read_body(ptx, header.end())]
    for declaration in _MODULE_VARIABLE.findall(ptx):
        symbol = re.findall(r"[\w$]+", re.split(r"[\[=]", declaration)[0])[-1]
        if symbol not in parser.scope and re.search(rf"(?<![\w$%.]){re.escape(symbol)}(?![\w$])", body):
            parser.declare(declaration)
    return parser.entry


class _Locator:
    """Follows `.loc` directives, through inlined calls, to the innermost line that the user wrote."""

    def __init__(self, files: Mapping[str, str], sources: Mapping[str, str]) -> None:
        lines = {PurePath(name).name: text.split("\n") for name, text in sources.items()}
        self.files = {number: (name, lines[name]) for number, name in files.items() if name in lines}
        self.seen: dict[tuple[str, ...], Location] = {}
        self.current = Location(next(iter(lines), "PTX"), 0, "(no line information)")

    def move(self, directive: str) -> None:
        here, _, caller = directive.partition("inlined_at")
        position = tuple(here.split(",")[0].split())
        name, lines = self.files.get(position[0], ("", []))
        line = int(position[1])
        if 0 < line <= len(lines):
            self.current = Location(name, line, lines[line - 1].strip())
        else:
            self.current = self.seen.get(tuple(caller.split()), self.current)
        self.seen[position] = self.current


class _Parser:
    def __init__(self, locator: _Locator) -> None:
        self.locator = locator
        self.entry = Entry()
        self.scope: Scope = ChainMap()
        self.registers = 0
        self.declare_registers(CARRY, DTYPES["pred"])

    def read_body(self, ptx: str, start: int) -> int:
        """Reads up to the brace that closes the kernel, and returns where that is."""
        for token in _TOKEN.finditer(ptx, start):
            match token.lastgroup:
                case "loc":
                    self.locator.move(token["loc"])
                case "open":
                    self.scope = self.scope.new_child()
                case "close" if len(self.scope.maps) == 1:
                    return token.start()
                case "close":
                    self.scope = self.scope.parents
                case "label":
                    self.scope[token["label"]] = Label(len(self.entry.statements))
                case _:
                    self.read_statement(token["statement"])
        raise LaunchError("The PTX ends in the middle of the kernel.")

    def read_statement(self, text: str) -> None:
        if text.startswith("."):
            if re.match(r"\.(reg|param|shared|local|global|const)\b", text):
                self.declare(text)
            return
        ((guard, opcode, rest),) = _STATEMENT.findall(text)
        operands = _OPERAND.findall("".join(rest.split()))
        statement = Statement(guard.replace(" ", "") or None, opcode, operands, self.scope, self.locator.current)
        self.entry.statements.append(statement)

    def declare(self, text: str) -> None:
        match = _DECLARATION.fullmatch(text)
        types = [word for word in re.findall(r"\w+", match["qualifiers"]) if word in DTYPES] if match else []
        if not match or not types or re.search(r"\.v\d", match["qualifiers"]):
            raise LaunchError(f"The emulator does not support the declaration `{text}`.{self.locator.current.quoted()}")
        dtype = DTYPES[types[0]]
        for name in "".join(match["names"].split()).split(","):
            if match["space"] == "reg":
                self.declare_registers(name, raw(dtype))
            else:
                self.declare_variable(name, dtype, match)

    def declare_registers(self, name: str, dtype: np.dtype) -> None:
        stem, _, count = name.rstrip(">").partition("<")
        for each in [f"{stem}{i}" for i in range(int(count))] if count else [stem]:
            self.scope[each] = Register(self.registers, dtype)
            self.registers += 1

    def declare_variable(self, declarator: str, dtype: np.dtype, match: re.Match[str]) -> None:
        name, *extents = declarator.replace("]", "").split("[")
        initial = tuple(re.findall(r"[^\s,{}]+", match["initial"] or ""))
        count = math.prod(int(extent or len(initial)) for extent in extents)
        aligned = re.search(r"\.align\s+(\d+)", match["qualifiers"].partition(".ptr")[0])
        alignment = int(aligned[1]) if aligned else dtype.itemsize
        variable = Variable(name, match["space"], dtype, count * dtype.itemsize, alignment, initial)
        self.scope[name] = variable
        self.entry.variables.append(variable)
