"""Describes the public interface as JSON. Run as a script, it prints that of the installed version."""

import contextlib
import dataclasses
import inspect
import io
import json
import re
from types import ModuleType

import numpy as np

import cutlass_nb as cn
from cutlass_nb.cli import main

COMMANDS = ["", "lab", "doctor", "bench", "show"]
OPERATOR = re.compile(r"__(call|getitem|setitem|len|iter|contains|bool|array|add|sub|mul|floordiv)__")
SOURCE = "__global__ void k(int* x) { __shared__ int s[32]; s[0] = threadIdx.x; __syncthreads(); x[0] = s[x[1]]; }"


def public_objects(module=cn, prefix="cn"):
    """Every name in an `__all__`, with its object."""
    for name in module.__all__:
        member = getattr(module, name)
        yield f"{prefix}.{name}", member
        if isinstance(member, ModuleType):
            yield from public_objects(member, f"{prefix}.{name}")


def returned_classes():
    """Classes that have no public name, but whose objects public functions return."""
    profile = cn.Kernel(SOURCE, "k", backend="emulator").profile(1, 32, (np.zeros(32, np.int32),))
    half = np.zeros((64, 64), np.float16)
    examples = {
        "profile.findings[0]": profile.findings[0],
        "profile.lines[0]": profile.lines[0],
        "profile.accesses": profile.accesses,
        "profile.accesses[0]": profile.accesses[0],
        "profile.events[0]": cn.plan(half, half.T, kernel="wgmma", backend="emulator").profile().events[0],
        "cn.tensor_map()": cn.tensor_map(half, (8, 8)),
        "cn.views.swizzle()": cn.views.swizzle(),
    }
    return {name: type(example) for name, example in examples.items()}


def parameters(function):
    """[name, kind, default] for each parameter. A required one has the default None."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [
        [
            each.name,
            each.kind.name,
            None if each.default is each.empty else re.sub(r" at 0x\w+", "", repr(each.default)),
        ]
        for each in found
        if each.name != "self"
    ]


def members(cls):
    """The public attributes of a class's objects: None for data, the parameters for a method."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("cutlass_nb")]
    names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    for base in ours:
        with contextlib.suppress(OSError, TypeError):
            names |= set(re.findall(r"\bself\.(\w+)(?=(?:, self\.\w+)*(?:: [^=\n]+)? = )", inspect.getsource(base)))
    return {
        name: parameters(member) if inspect.isroutine(member := getattr(cls, name, None)) else None
        for name in sorted(names)
        if not name.startswith("_") or OPERATOR.fullmatch(name)
    }


def flags(command):
    """The options in a command's help, and their choices."""
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
    choices = re.findall(r"(--[\w-]+) \{([^}]+)\}", text.getvalue())
    options = re.findall(r"(?<![\w-])--?[a-z][\w-]*", text.getvalue())
    return sorted({*options, *(f"{flag} {choice}" for flag, listed in choices for choice in listed.split(","))})


def describe():
    objects = dict(public_objects()) | returned_classes()
    classes = {name: each for name, each in objects.items() if inspect.isclass(each)}
    calls = {name: parameters(each) for name, each in objects.items() if callable(each) and name[-1].isalnum()}
    attributes = {f"{name}.{key}": value for name, cls in classes.items() for key, value in members(cls).items()}
    return {
        "names": dict.fromkeys(objects) | {k: v for k, v in calls.items() if k.startswith("cn.")} | attributes,
        "constants": {name: each for name, each in objects.items() if isinstance(each, int | str)},
        "subclasses": [[a, b] for a in classes for b in classes if a != b and issubclass(classes[a], classes[b])],
        "flags": {command: flags(command) for command in COMMANDS},
    }


if __name__ == "__main__":
    print(json.dumps(describe()))
