"""The outline of a C++ file: its declarations, their names, and a kernel's parameters. Macros are not expanded."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from cutlass_nb import dtypes
from cutlass_nb.syntax import only_code

_ATTRIBUTE = re.compile(r"\b(?:__\w+__|__declspec|alignas|decltype|noexcept|throw)\s*\(\s*\)|\[\s*\]")
_TEMPLATE = r"(?:template\s*⟨\s*⟩\s*)*"
_CLASS = re.compile(
    rf"{_TEMPLATE}(?:typedef\s+)?(?:struct|class|union)\b[\w\s:]*?(?P<name>\w*)\s*(⟨\s*⟩\s*)?(?:final\s*)?(?::[^({{]*)?\{{"
)
_FUNCTION = re.compile(r"(?P<name>operator\b[^(]*|(?:\w+::)*~?\w+)\s*(?:⟨\s*⟩\s*)?\((?P<parameters>\s*)")
_MACRO_CALL = re.compile(r"[A-Z][A-Z0-9_]+\(\s*\)")
_MACRO_CALLS = re.compile(rf"(?:\s*{_MACRO_CALL.pattern}(?=\s*(?:\Z|(?!const\b|noexcept\b)\w)))+")
_SCOPE = re.compile(r'\bnamespace\b\s*([\w:]*)\s*\{|\bextern\s*"+\s*\{')
_QUALIFIERS = {"const", "volatile", "struct", "enum", "typename", "__restrict", "__restrict__", "__grid_constant__"}


@dataclass(frozen=True)
class Declaration:
    """A C++ declaration or definition, which begins at offset `start` of its file.

    `code` is its text, with comments, directives and the contents of literals blanked by `only_code`. `scope` holds the
    namespaces around it, as in "demo::detail::".
    """

    start: int
    code: str
    scope: str = ""

    @property
    def span(self) -> slice:
        """Where it lies in the file."""
        return slice(self.start, self.start + len(self.code))

    @functools.cached_property
    def outline(self) -> str:
        """`code` with attributes and all that is inside brackets replaced by spaces, to leave only its top level.

        The < > around template parameters or arguments become ⟨ ⟩, to tell them from operators. It has the length of
        `code`, so an offset in one is an offset in the other.
        """
        text = re.sub(r"(?<=operator)\s*(?:\(\)|[^\w\s(]+)|<<|<=", _blank, _hollow(self.code))
        text, count = _ATTRIBUTE.sub(_blank, text), 1
        while count:
            text, count = re.subn(r"<[^<>;{]*>", lambda match: f"⟨{_blank(match)[2:]}⟩", text)
        return text

    @functools.cached_property
    def function(self) -> re.Match[str] | None:
        """If it declares a function, a regex match in `outline` with the groups `name` and `parameters`; else None."""
        head = re.split(r"[{=]|->|(?<!:):(?!:)", self.outline)[0]
        return None if self.is_class else [None, *_FUNCTION.finditer(head)][-1]

    @property
    def is_class(self) -> bool:
        return bool(_CLASS.match(self.outline))

    @property
    def is_template(self) -> bool:
        return bool(re.search(r"\btemplate\b", self.outline))

    @property
    def name(self) -> str:
        """The name that it declares (the last, if it declares several), or "" if it has none."""
        if self.outline.startswith("typedef") and "{" in self.outline:
            return re.findall(r"\w+", self.outline)[-1]
        if match := self.function or _CLASS.match(self.outline):
            return match["name"].strip()
        return ["", *re.findall(r"\w+", re.split(r"[{=]", self.outline)[0])][-1]

    @property
    def is_redeclaration(self) -> bool:
        """Whether this function must have been declared earlier, so that the name survives if this one is removed.

        That is so for one with a qualified name, such as `void A::f() {}`, and for an explicit instantiation.
        """
        assert self.function
        is_qualified = re.search(r"::\s*~?\w*\s*$|::\s*operator", self.outline[: self.function.end("name")])
        return bool(re.match(r"template\s+\w", self.outline) or (is_qualified and not self.specialised))

    @property
    def specialised(self) -> int:
        """For a template's specialisation, the offset in `code` just past its `name<arguments>`; for anything else, 0.

        If the arguments are deduced, as in `template <> void f(int)`, it is the offset just past the `template <>`.
        """
        match = re.match(rf"(?:template\s*⟨\s*⟩)[^{{=(]*?\b{re.escape(self.name)}\s*⟨\s*⟩", self.outline)
        return match.end() if match else self.specifiers * bool(re.match(r"template\s*<\s*>", self.code))

    @property
    def specifiers(self) -> int:
        """The offset in `code` at which a specifier such as `__device__` can be inserted."""
        return len(self.outline) - len(re.sub(r'^(?:template\s*⟨\s*⟩|extern\s*"+|\s)*', "", self.outline))

    @property
    def body(self) -> int:
        """The offset in `code` of a function's body or member initialisers; or of its semicolon, if it has none."""
        assert self.function
        start = re.compile(r"\{|(?<!:):(?!:)|.$").search(self.outline, self.function.end("parameters"))
        return start.start() if start else len(self.code)

    @property
    def members(self) -> list["Declaration"]:
        """The declarations inside this one, which must be a class, struct or union."""
        start, end = self.outline.index("{") + 1, self.outline.rfind("}")
        code = re.sub(r"\b(?:public|protected|private)\s*:(?!:)", _blank, self.code[start:end])
        return list(_split(Declaration(self.start + start, code, self.scope)))

    @property
    def template_parameters(self) -> list[str]:
        """The text of each parameter of a template, such as "int N = 4"."""
        match = re.search(r"\btemplate\s*⟨(\s*)⟩", self.outline)
        return [" ".join(each.code.split()) for each in _listed(self.code[slice(*match.span(1))])] if match else []

    @property
    def parameter_names(self) -> list[str | None]:
        """A function's parameters by name, with None for one that has only a type."""
        assert self.function
        listed = (
            each.outline.partition("=")[0] for each in _listed(self.code[slice(*self.function.span("parameters"))])
        )
        words = [[word for word in re.findall(r"[\w:]+", each) if word not in _QUALIFIERS] for each in listed]
        return [each[-1] if each[1:] and not dtypes.from_cpp(" ".join(each)) else None for each in words]


def declarations(source: str) -> list[Declaration]:
    """The declarations of `source`, in order, including those inside namespaces but not the members of classes."""
    return list(_split(Declaration(0, only_code(source))))


def kernels(source: str) -> list[Declaration]:
    """The definitions of `__global__` functions in `source`."""
    return [
        each for each in declarations(source) if each.function and re.search(r"\b__global__\b[^;]*\{", each.outline)
    ]


def kernel_names(source: str) -> list[str]:
    """The name of each `__global__` function. Unlike `kernels`, it works on source with syntax errors."""
    heads = re.findall(r"\b__global__\b[^{;]*", only_code(source))
    return [name for head in heads if (each := Declaration(0, head)).function and (name := each.name).isidentifier()]


def is_balanced(source: str) -> bool:
    """Whether `source` closes as many braces as it opens."""
    code = only_code(source)
    return code.count("{") == code.count("}")


def bare_name(name: str) -> str:
    """A C++ name without its namespaces and template arguments: "scale" for "demo::scale<float, 4>"."""
    return name.partition("<")[0].strip().rpartition("::")[2]


def _split(body: Declaration) -> Iterator[Declaration]:
    """Yields the declarations in `body`, the text of a file or the inside of a namespace or class, in order.

    A nested namespace or `extern "C"` block is replaced by the declarations inside it. A class or a function is one
    declaration, and so is a macro call that has no semicolon.
    """
    hollow, start = _hollow(body.code), 0
    for end in re.finditer(r";|\}(?!\s*[,{])|\Z", hollow):  # a constructor's `: x{1}, y{2} {` goes on
        if macro := _MACRO_CALLS.match(hollow, start, end.end()):  # with no semicolon, it seems to run on
            yield from (
                Declaration(body.start + call.start(), body.code[slice(*call.span())], body.scope)
                for call in _MACRO_CALL.finditer(hollow, *macro.span())
            )
            start = macro.end()
        first = end.end() - len(hollow[start : end.end()].lstrip())
        found = Declaration(body.start + first, body.code[first : end.end()], body.scope)
        if scope := _SCOPE.search(hollow, first, end.end()):
            name = f"{scope[1]}::" if scope[1] else ""
            yield from _split(
                Declaration(body.start + scope.end(), body.code[scope.end() : end.start()], body.scope + name)
            )
        elif end[0] == "}" and not found.function:  # a class or an initialiser runs on to its semicolon
            continue
        elif found.code.strip(";"):
            yield found
        start = end.end()


def _listed(code: str) -> list[Declaration]:
    """Splits `code`, a list of function or template parameters, at the commas that are outside any brackets."""
    items = re.finditer(r"[^,\s][^,]*", Declaration(0, code).outline)
    return [Declaration(0, code[item.start() : item.end()]) for item in items]


def _hollow(code: str) -> str:
    """`code` with spaces in place of all that is inside round, square and curly brackets."""
    pieces, depth = [], 0
    for piece in re.split(r"([][(){}])", code):
        depth -= bool(depth) and piece in (")", "]", "}")
        pieces.append(" " * len(piece) if depth else piece)
        depth += piece in ("(", "[", "{")
    return "".join(pieces)


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])
