"""Which functions a kernel can reach, which of them each call may go to, and what a recursive call must save."""

import functools
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from cutlass_nb.emulator.parser import Function, Module, Operation, Token, signature, symbols


class Call(NamedTuple):
    results: list[str]
    callee: str  # a function, or a register that points to one
    arguments: list[str]
    prototype: str | None

    @classmethod
    def of(cls, operation: Operation) -> "Call":
        operands = operation.operands
        results, callee, *rest = operands if operands[0].startswith("(") else ["()", *operands]
        arguments, *prototype = rest if rest and rest[0].startswith("(") else ["()", *rest]
        return cls(symbols(results), callee, symbols(arguments), next(iter(prototype), None))


class CallGraph:
    def __init__(self, module: Module, kernel: str) -> None:
        self.module = module
        self.symbols = _closure([kernel], self._mentions)  # the functions and variables that the kernel can reach
        pointers = {name for symbol in self.symbols for name in self._mentions(symbol, calls=False)}
        self._pointed_to = [name for name in self.symbols if name in pointers and name in module.functions]
        self._descendants = functools.cache(lambda name: _closure(self._callees(name), self._callees))

    def targets(self, caller: Function, call: Call) -> list[str]:
        """A call through a pointer may go to any function of the right signature whose address is taken."""
        if call.callee in self.module.functions:
            return [call.callee]
        prototype = caller.directives[call.prototype or ""]
        if prototype.startswith(".calltargets"):
            return symbols(prototype)
        results, parameters = re.findall(r"callprototype\s*(\([^)]*\))?\s*_\s*(\([^)]*\))?", prototype)[0]
        wanted, functions = (signature(results), signature(parameters)), self.module.functions
        return [
            name
            for name in self._pointed_to
            if functions[name].tokens
            and not functions[name].is_kernel
            and (signature(functions[name].results), signature(functions[name].parameters)) == wanted
        ]

    def cycle(self, name: str) -> list[str]:
        """The functions that call a function and are called by it, however indirectly. None, unless it recurses."""
        return sorted(other for other in self._descendants(name) if name in self._descendants(other))

    def _callees(self, name: str) -> list[str]:
        function = self.module.functions[name]
        calls = [Call.of(token) for token in function.tokens if isinstance(token, Operation) and token.name == "call"]
        return [target for call in calls for target in self.targets(function, call)]

    def _mentions(self, symbol: str, calls: bool = True) -> list[str]:
        module = self.module
        if symbol in module.variables:
            names = symbols(module.variables[symbol].partition("=")[2])
        else:
            tokens = module.functions[symbol].tokens
            names = _names(t for t in tokens if isinstance(t, Operation) and (calls or t.name != "call"))
        return [name for name in names if name in module.variables or name in module.functions]


def names_across(function: Function, position: int) -> list[str]:
    """The names that may be set before the token at `position` and used after it."""
    tokens = function.tokens
    labels: dict[str, int] = {}
    first = last = position
    back_edges = []
    for i, token in enumerate(tokens):
        if isinstance(token, Operation):
            destinations = symbols(function.directives.get(token.operands[-1], "")) if token.name == "brx" else []
            back_edges += [(labels[name], i) for name in (*token.operands, *destinations) if name in labels]
        elif token.kind == "label":
            labels[token.text] = i
    for _ in back_edges:
        for start, stop in back_edges:
            if start <= last and stop >= first:
                first, last = min(first, start), max(last, stop)
    before = {*symbols(f"{function.results} {function.parameters}"), *_names(tokens[: last + 1])}
    return [name for name in _names(tokens[first + 1 :]) if name in before]


def _names(tokens: Iterable[Token]) -> list[str]:
    texts = (" ".join([t.guard or "", *t.operands]) if isinstance(t, Operation) else t.text for t in tokens)
    return list(dict.fromkeys(symbols(" ".join(texts))))


def _closure(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> list[str]:
    found = list(dict.fromkeys(start))
    seen = set(found)
    for name in found:
        for neighbour in neighbours(name):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)
    return found
