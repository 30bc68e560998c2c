"""PTX text → functions, statements and variables. What a statement means is decided elsewhere."""

import functools
import itertools
import math
import os
import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from cutlass_nb.emulator.types import DTYPES
from cutlass_nb.errors import LaunchError

CARRY = "%carry.flag"  # PTX's implicit carry, as a register whose name no kernel can use


class Location(NamedTuple):
    """A line of the user's source."""

    file: str
    line: int
    text: str
    inlined: tuple["Location", ...] = ()  # the lines of the user's headers that it called, outermost first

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


class Operation(NamedTuple):
    """A statement as it is written."""

    guard: str | None
    opcode: str
    operands: list[str]

    @property
    def name(self) -> str:
        return self.opcode.partition(".")[0]


class Marker(NamedTuple):
    """Anything else in a function's body."""

    kind: str  # loc, open, close, label, declaration or directive
    text: str


Token = Operation | Marker

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"([^"]*)"', re.MULTILINE)
_MODULE_VARIABLE = re.compile(r"^(?:\.(?:extern|visible|weak|common) )*(\.(?:global|const|shared)\b[^;]*);", re.M)
_TOKEN = re.compile(
    r"\.loc\s(?P<loc>[^\n]*)|(?P<open>\{)|(?P<close>\})|(?P<label>[\w$]+)\s*:(?!:)|(?P<statement>[^\s;][^;]*);"
)
_STATEMENT = re.compile(r"(?:@\s*(!?\s*[%\w$]+)\s+)?([\w.:]+)\s*(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|\[[^\]]*\]|[^,]+")
_DECLARATION = re.compile(
    r"\.(?P<space>\w+)(?P<qualifiers>(?:\s*\.\w+(?:\([^)]*\))?(?:\s+\d+)?)+)\s*(?P<names>[^=]+)(?:=(?P<initial>.*))?",
    re.DOTALL,
)
_FUNCTION = re.compile(
    r"\.(?P<kind>entry|func)\s*(?:\((?P<results>[^)]*)\))?\s*(?P<name>[\w$]+)\s*(?:\((?P<parameters>[^)]*)\))?"
    r"(?:\.pragma[^;]*;|[^{;])*(?P<body>\{)?"
)
_SYMBOL = re.compile(r"(?<![\w$%.])[A-Za-z_$%][\w$]*")

# Cooperative groups keep their state for tiles of several warps in the shared memory that the driver reserves.
_RESERVED = {"%reserved_smem_offset_1": ".shared .align 16 .b8 %reserved_smem_offset_1[1024]"}


class Module:
    """The functions of a PTX file, and the declarations of its variables, by name. Bodies are read on demand."""

    def __init__(self, ptx: str, sources: Mapping[str, str]) -> None:
        files = dict(_FILE.findall(ptx))
        self.locator = _Locator(files, sources)
        self.ptx = _COMMENT.sub("", ptx)
        headers = sorted(_FUNCTION.finditer(self.ptx), key=lambda header: bool(header["body"]))
        self.functions = {header["name"]: Function(header) for header in headers}  # a definition beats a declaration
        declared = _MODULE_VARIABLE.findall(self.ptx)
        self.variables = _RESERVED | {symbols(re.split(r"[\[=]", text)[0])[-1]: text for text in declared}


class Function:
    def __init__(self, header: re.Match[str]) -> None:
        self.name = header["name"]
        self.is_kernel = header["kind"] == "entry"
        self.results, self.parameters = header["results"] or "", header["parameters"] or ""
        declared = re.search(r"\.reqnctapercluster\s+([\d, ]+)", header[0])
        x, y, z, *_ = *map(int, declared[1].split(",") if declared else ()), 1, 1, 1
        self.cluster = x, y, z
        self._header = header

    @functools.cached_property
    def tokens(self) -> list[Token]:
        """Its body. It has none if it is defined elsewhere."""
        tokens: list[Token] = []
        if not self._header["body"]:
            return tokens
        depth = 0
        for token in _TOKEN.finditer(self._header.string, self._header.end()):
            kind = token.lastgroup or ""
            text = token[kind]
            depth += (kind == "open") - (kind == "close")
            if depth < 0:
                return tokens
            if kind != "statement":
                tokens.append(Marker(kind, text))
            elif not text.startswith("."):
                ((guard, opcode, rest),) = _STATEMENT.findall(text)
                tokens.append(
                    Operation(guard.replace(" ", "") or None, opcode, _OPERAND.findall("".join(rest.split())))
                )
            elif re.match(r"\.(reg|param|shared|local|global|const)\b", text):
                tokens.append(Marker("declaration", text))
            elif re.match(r"\.(branchtargets|calltargets|callprototype)\b", text):
                tokens.append(Marker("directive", text))
        raise LaunchError(f"The PTX ends in the middle of {self.name}.")

    @functools.cached_property
    def directives(self) -> dict[str, str]:
        """Its tables of branch targets and its prototypes for calls, by their labels."""
        markers = [token for token in self.tokens if isinstance(token, Marker)]
        return {label.text: each.text for label, each in itertools.pairwise(markers) if each.kind == "directive"}

    @functools.cached_property
    def passed(self) -> set[str]:
        """The names of the arguments and results of the calls that it makes."""
        texts = [token.text for token in self.tokens if isinstance(token, Marker) and token.text.startswith(".param")]
        return set(symbols(" ".join(texts)))


class _Locator:
    """Follows `.loc` directives, through inlined calls, to the innermost line of the first of `sources`.

    The other sources are headers, by absolute path. Their lines stand alone only where the first called none of them.
    """

    def __init__(self, files: Mapping[str, str], sources: Mapping[str, str]) -> None:
        self.main = next(iter(sources), "PTX")
        paths = {
            n: self.main if PurePath(path).name == self.main else os.path.abspath(path) for n, path in files.items()
        }
        self.files = {
            n: (PurePath(path).name, sources[path].split("\n")) for n, path in paths.items() if path in sources
        }
        self.seen: dict[tuple[str, ...], Location] = {}
        self.current = Location(self.main, 0, "(no line information)")

    def move(self, directive: str) -> None:
        here, _, caller = directive.partition("inlined_at")
        position = tuple(here.split(",")[0].split())
        name, lines = self.files.get(position[0], ("", []))
        line = int(position[1])
        if 0 < line <= len(lines):
            self.current = Location(name, line, lines[line - 1].strip())
            if name != self.main and (outer := self.seen.get(tuple(caller.split()))) and outer.line:
                self.current = outer._replace(inlined=(*outer.inlined, self.current))
        else:
            self.current = self.seen.get(tuple(caller.split()), self.current)
        self.seen[position] = self.current


def symbols(text: str) -> list[str]:
    """The names in some PTX: of registers, labels, variables and functions."""
    return _SYMBOL.findall(text)


def signature(parameters: str) -> list[int]:
    """The size of each parameter in a list."""
    texts = re.findall(r"\.param[^,)]*", parameters)
    return [variable.size for text in texts for variable in declarations(text, Location("PTX", 0, text))]


def declarations(text: str, location: Location) -> list[Variable]:
    """What a declaration, or a list of parameters, declares. A register is a variable in the space "reg"."""
    variables = []
    for declaration in filter(None, map(str.strip, re.split(r",(?=\s*\.param)", text))):
        match = _DECLARATION.fullmatch(declaration)
        types = [word for word in re.findall(r"\w+", match["qualifiers"]) if word in DTYPES] if match else []
        if not match or not types or re.search(r"\.v\d", match["qualifiers"]):
            raise LaunchError(f"The emulator does not support the declaration `{declaration}`.{location.quoted()}")
        dtype = DTYPES[types[0]]
        initial = tuple(re.findall(r"[^\s,{}]+", match["initial"] or ""))
        aligned = re.search(r"\.align\s+(\d+)", match["qualifiers"].partition(".ptr")[0])
        alignment = int(aligned[1]) if aligned else dtype.itemsize
        for declarator in "".join(match["names"].split()).split(","):
            name, *extents = declarator.replace("]", "").split("[")
            count = math.prod(int(extent or len(initial)) for extent in extents)
            variables.append(Variable(name, match["space"], dtype, count * dtype.itemsize, alignment, initial))
    return variables
