"""A kernel and all that it calls, as one list of statements with only plain branches.

Each call gets its own copy of the callee, so lanes diverge, meet and wait in it as they do anywhere else. A recursive
call jumps back into the copy that it is in, having saved its registers. Arguments, results and callees' local variables
lie on a stack in local memory, and their names stand for registers that hold their addresses.
"""

import itertools
import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from cutlass_nb.emulator.calls import Call, CallGraph, names_across
from cutlass_nb.emulator.frames import separate_local_arrays
from cutlass_nb.emulator.memory import WIDEST_ACCESS, round_up
from cutlass_nb.emulator.parser import (
    CARRY,
    Function,
    Label,
    Module,
    Operation,
    Register,
    Scope,
    Statement,
    Variable,
    declarations,
    symbols,
)
from cutlass_nb.emulator.types import DTYPES, raw
from cutlass_nb.errors import LaunchError

RECURSION_DEPTH = 128
RECURSION_BYTES = 1 << 16  # of a thread's stack; large frames reach this first
NESTED_CALLS = 150
STATEMENTS = 400_000

_LIBRARY = ("vprintf", "__assertfail", "free")  # instructions/library.py has them, as `call.vprintf` and so on
_STACK = "%call.stack"
_TEST = "%call.test"
_WORD = "%call.word"


@dataclass
class Entry:
    """A kernel. `variables` has its parameters first, in order, and then only what it may refer to."""

    cluster: tuple[int, int, int]
    statements: list[Statement] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)


@dataclass
class _Copy:
    """One copy of a function, or of several that call each other. Its strings name labels and registers."""

    starts: dict[str, str]
    end: str
    frame: str  # the address of the running function's part of the stack
    depth: str = ""  # how many recursive calls are under way
    caller: str = ""  # which of `returns` made the latest of them, counting from 1
    returns: list[str] = field(default_factory=list)
    top: int = 0  # bytes of the frame that are in use at the statement being linked
    peak: int = 0  # the most bytes from the frame on that are needed, leaving recursion aside
    step: int = 0  # the most that a recursive call adds to the frame


def link(ptx: str, name: str, sources: Mapping[str, str]) -> Entry:
    module = Module(ptx, sources)
    if name not in module.functions or not module.functions[name].is_kernel:
        known = ", ".join(each.name for each in module.functions.values() if each.is_kernel) or "none"
        raise LaunchError(f"The PTX has no kernel called {name}. Its kernels are: {known}.")
    kernel = module.functions[name]
    kernel.tokens = separate_local_arrays(kernel.tokens)
    return _Linker(module, kernel).entry


class _Linker:
    def __init__(self, module: Module, kernel: Function) -> None:
        self.module, self.locator = module, module.locator
        self.graph = CallGraph(module, kernel.name)
        self.entry = Entry(kernel.cluster)
        self.scope: Scope = ChainMap()
        self.root = self.scope.maps[0]
        self.registers: dict[object, Register] = {}  # copies of a function share theirs, since no lane is in two
        self.variables: dict[object, Variable] = {}
        self.labels = (f"%call.label{i}" for i in itertools.count())
        self.nesting = 0
        self.alignment = max([WIDEST_ACCESS, *map(int, re.findall(r"\.local\s+\.align\s+(\d+)", module.ptx))])
        for name, type in ((CARRY, "pred"), (_TEST, "pred"), (_WORD, "b32")):
            self.own_register(name, type)

        for variable in self.parse(kernel.parameters):
            self.root[variable.name] = self.place(variable, None)
        for name in self.graph.symbols[1:]:
            # A function is a constant of no size, so that it has an address.
            for variable in self.parse(module.variables.get(name, f".const .b8 {name}[0]")):
                self.root[name] = self.place(variable, None)

        copy = _Copy({}, next(self.labels), _STACK)
        self.link_body(kernel, copy)
        self.mark(copy.end)
        if copy.peak:
            stack = Variable("the stack", "local", DTYPES["b8"], copy.peak, self.alignment, ())
            self.root[_STACK] = self.place(stack, None)

    def link_body(self, function: Function, copy: _Copy) -> None:
        outer, self.scope = self.scope, ChainMap({}, self.root)
        copy.top, tops = 0, []
        if not function.is_kernel:
            self.mark(copy.starts[function.name])
            for i, variable in enumerate([*self.parse(function.results), *self.parse(function.parameters)]):
                self.scope[variable.name] = self.register((function.name, variable.name), DTYPES["b64"])
                self.emit("mov.b64", variable.name, self.own_register(f"%call.argument{i}", "b64"))
        for position, token in enumerate(function.tokens):
            if isinstance(token, Operation):
                self.link_operation(token, function, position, copy)
            elif token.kind == "loc":
                self.locator.move(token.text)
            elif token.kind == "open":
                self.scope = self.scope.new_child()
                tops.append(copy.top)
            elif token.kind == "close":
                self.scope, copy.top = self.scope.parents, tops.pop()
            elif token.kind == "label":
                self.scope[token.text] = Label(len(self.entry.statements))
            elif token.kind == "declaration":
                self.declare(token.text, function, position, copy)
        self.scope = outer

    def link_operation(self, operation: Operation, function: Function, position: int, copy: _Copy) -> None:
        guard, opcode, operands = operation
        if operation.name in ("call", "brx"):
            after = next(self.labels)
            if guard:
                self.emit("bra", after, guard=guard[1:] if guard.startswith("!") else f"!{guard}")
            if operation.name == "call":
                self.link_call(Call.of(operation), function, position, copy, after)
            else:
                for index, label in enumerate(symbols(function.directives[operands[1]])):
                    self.branch_if("eq.u32", operands[0], index, label)
                self.fail("table")
            self.mark(after)
        elif operation.name == "ret" and not function.is_kernel:
            self.emit("bra", copy.end, guard=guard)
        elif operation.name in ("ld", "st") and ".param" in opcode and self.on_stack(operation, function):
            self.emit(re.sub(r"\.param(::func)?", ".local", opcode), *operands, guard=guard)
        else:
            self.emit(opcode, *operands, guard=guard)

    def on_stack(self, access: Operation, function: Function) -> bool:
        """Whether an access to the parameter space is to a call's arguments, rather than to the kernel's."""
        base = symbols(access.operands[access.name == "ld"])[0]
        return not function.is_kernel or (isinstance(self.scope.get(base), Register) and base in function.passed)

    def link_call(self, call: Call, function: Function, position: int, copy: _Copy, after: str) -> None:
        if call.callee in _LIBRARY and not self.module.functions[call.callee].tokens:
            self.emit(f"call.{call.callee}", *call.results, *call.arguments)
            if call.callee == "__assertfail":
                self.emit("exit")
            return
        for i, name in enumerate([*call.results, *call.arguments]):
            self.emit("mov.b64", self.own_register(f"%call.argument{i}", "b64"), name)
        for target in self.graph.targets(function, call):
            other = next(self.labels)
            if target != call.callee:
                self.branch_if("ne.u64", call.callee, target, other)
            if target in copy.starts:
                self.recurse(target, names_across(function, position), copy)
            else:
                self.inline(target, copy)
            if target == call.callee:
                return
            self.emit("bra", after)
            self.mark(other)
        self.fail("pointer")

    def inline(self, name: str, caller: _Copy) -> None:
        here = self.locator.current
        if not self.module.functions[name].tokens:
            advice = "Pass in an array as a workspace" if name == "malloc" else "Run the kernel on a GPU"
            raise LaunchError(f"The emulator does not support calls to `{name}`. {advice}.{here.quoted()}")
        if self.nesting == NESTED_CALLS or len(self.entry.statements) > STATEMENTS:
            raise LaunchError(
                f"The kernel is too large to emulate: its calls nest over {NESTED_CALLS} deep, or come to over "
                f"{STATEMENTS:,} instructions when inlined. Compile it without -G, or use a GPU.{here.quoted()}"
            )
        cycle = self.graph.cycle(name)
        starts = {member: next(self.labels) for member in cycle or [name]}
        stem = f"%call.{min(starts)}"
        copy = _Copy(starts, next(self.labels), self.own_register(f"{stem}.frame", "b64"))
        base = round_up(caller.top, self.alignment)
        self.emit("add.u64", copy.frame, caller.frame, base)
        if cycle:
            copy.depth, copy.caller = (self.own_register(f"{stem}.{role}", "b32") for role in ("depth", "caller"))
            self.emit("mov.b32", copy.depth, 0)
            self.emit("mov.b32", copy.caller, 0)
            self.emit("bra", starts[name])

        self.nesting += 1
        for member in starts:
            self.link_body(self.module.functions[member], copy)
            self.locator.current = here
        self.nesting -= 1
        self.mark(copy.end)
        for number, label in enumerate(copy.returns, 1):
            self.branch_if("eq.u32", copy.caller, number, label)

        depth = min(RECURSION_DEPTH, RECURSION_BYTES // max(1, copy.step))
        for statement in self.entry.statements if cycle else ():
            statement.operands[:] = [str(depth) if each == f"{copy.end}.limit" else each for each in statement.operands]
        caller.peak = max(caller.peak, base + depth * copy.step + copy.peak)

    def recurse(self, name: str, live: Sequence[str], copy: _Copy) -> None:
        allowed, back, limit = next(self.labels), next(self.labels), f"{copy.end}.limit"
        self.branch_if("lt.u32", copy.depth, limit, allowed)
        self.fail("depth", limit)
        self.mark(allowed)

        saved = [
            (each, held.dtype) for each in (copy.caller, *live) if isinstance(held := self.scope.get(each), Register)
        ]
        slots = [f"[{copy.frame}+{round_up(copy.top, 8) + 8 * i}]" for i in range(len(saved))]
        step = round_up(round_up(copy.top, 8) + 8 * len(saved), self.alignment)
        copy.step = max(copy.step, step)
        copy.returns.append(back)
        for (register, dtype), slot in zip(saved, slots, strict=True):
            if dtype.kind == "b":
                self.emit("selp.b32", _WORD, 1, 0, register)
            self.emit(f"st.local.b{8 * dtype.itemsize}", slot, _WORD if dtype.kind == "b" else register)
        self.emit("mov.b32", copy.caller, len(copy.returns))
        self.emit("add.u32", copy.depth, copy.depth, 1)
        self.emit("add.u64", copy.frame, copy.frame, step)
        self.emit("bra", copy.starts[name])

        self.mark(back)
        self.emit("sub.u64", copy.frame, copy.frame, step)
        self.emit("sub.u32", copy.depth, copy.depth, 1)
        for (register, dtype), slot in zip(saved, slots, strict=True):
            self.emit(f"ld.local.b{8 * dtype.itemsize}", _WORD if dtype.kind == "b" else register, slot)
            if dtype.kind == "b":
                self.emit("setp.ne.u32", register, _WORD, 0)

    def declare(self, text: str, function: Function, position: int, copy: _Copy) -> None:
        for variable in self.parse(text):
            key = (function.name, position, variable.name)
            if variable.space == "reg":
                stem, _, count = variable.name.rstrip(">").partition("<")
                for name in [f"{stem}{i}" for i in range(int(count))] if count else [stem]:
                    self.scope[name] = self.register((key, name), raw(variable.dtype))
            elif variable.space == "param" or (variable.space == "local" and not function.is_kernel):
                offset = round_up(copy.top, self.alignment)
                copy.top = offset + variable.size
                copy.peak = max(copy.peak, copy.top)
                self.scope[variable.name] = self.register(key, DTYPES["b64"])
                self.emit("add.u64", variable.name, copy.frame, offset)
            else:
                self.scope[variable.name] = self.place(variable, key)

    def parse(self, text: str) -> list[Variable]:
        return declarations(text, self.locator.current)

    def place(self, variable: Variable, key: object) -> Variable:
        """A variable with an address of its own. All the copies of a function that declares one see the same."""
        if (key := key or variable) not in self.variables:
            self.variables[key] = variable
            self.entry.variables.append(variable)
        return self.variables[key]

    def register(self, key: object, dtype: np.dtype) -> Register:
        return self.registers.setdefault(key, Register(len(self.registers), dtype))

    def own_register(self, name: str, type: str) -> str:
        self.root[name] = self.register(name, DTYPES[type])
        return name

    def emit(self, opcode: str, *operands: str | int, guard: str | None = None) -> None:
        self.entry.statements.append(Statement(guard, opcode, [*map(str, operands)], self.scope, self.locator.current))

    def mark(self, label: str) -> None:
        self.root[label] = Label(len(self.entry.statements))

    def branch_if(self, comparison: str, a: str, b: str | int, label: str) -> None:
        self.emit(f"setp.{comparison}", _TEST, a, b)
        self.emit("bra", label, guard=_TEST)

    def fail(self, reason: str, *operands: str) -> None:
        self.emit(f"call.{reason}", *operands)
        self.emit("exit")
