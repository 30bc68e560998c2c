"""What a notation supplies to the parser: the meaning of its names, and how to write a layout in it."""

import difflib
import inspect
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cutlass_nb import dtypes
from cutlass_nb.errors import Error

Function = TypeVar("Function", bound=Callable[..., Any])

_CUDA_VECTOR = re.compile(r"(?:__)?(?:nv_)?u?(char|short|int|float|double|half|bfloat16)([24])")  # int4 has 16 bytes


@dataclass(frozen=True)
class Unknown:
    """A name that no dialect defines. It is an error unless it stands where an element type is expected."""

    name: str
    position: int
    called: bool = False

    @property
    def is_type(self) -> bool:
        try:
            return dtypes.width(self.name) > 0
        except Error:
            return False


@dataclass
class Context:
    """What the caller of `parse` supplied beside the text, and what the text made of it."""

    extent: Any = None
    stride: Any = None
    element_bits: int | None = None
    extent_used: bool = False  # set by a definition that has no extent of its own, such as RowMajor
    element_name: str | None = None  # the unknown type that `element_bits` has stood in for

    def bits(self, element: Any) -> int:
        """The width in bits of an element type. `element_bits` stands in for one unknown type, such as `Element`."""
        name = unqualified(element.name)[:80] if isinstance(element, Unknown) else element
        if isinstance(element, Unknown) and (vector := _CUDA_VECTOR.fullmatch(name)):
            return dtypes.width(vector[1]) * int(vector[2])
        with suppress(Error):
            return dtypes.width(name)
        if not (self.element_bits and isinstance(element, Unknown)):
            raise Error(f"The width of {name!r} is unknown. Write a type such as half_t, or pass element_bits=.")
        if self.element_name not in (None, name):
            raise Error(f"element_bits is the width of {self.element_name!r}. Put 'using {name} = …;' in front.")
        self.element_name = name
        return self.element_bits


@dataclass(frozen=True)
class Definition:
    """The Python function behind a name in the text."""

    function: Callable[..., Any]
    takes_types: bool  # whether its arguments may be `Unknown` names

    def call(self, name: str, template: tuple, values: tuple, named: dict[str, Any], context: Context) -> Any:
        """The value of `name<template>(values, named)`. `Dialect.defines` says how the arguments are passed."""
        name, wanted = unqualified(name), inspect.signature(self.function).parameters
        if "template" not in wanted:
            if template and values and not isinstance(template[0], Unknown) and values != template[: len(values)]:
                raise Error(f"{name} has arguments in both <> and (), and they differ. Give one or the other.")
            values = template + values if template and isinstance(template[0], Unknown) else template or values
        match values:
            case [dict() as named]:  # MLIR's <{vec = 8, ...}>
                values = ()
        offered = {"context": context, "template": template, "name": name}
        return checked_call(name, self.function, values, named | {key: offered[key] for key in offered.keys() & wanted})


@dataclass
class Dialect:
    """One notation. A module of this package makes one, as `DIALECT`, and fills it through the decorators below.

    Parameters
    ----------
    title : str
        Its name in messages.
    rewrites : dict
        Regular expressions and their replacements, which are applied to the text before it is cut into tokens.
    write : callable, optional
        Returns the text of a layout in this notation.
    """

    title: str
    rewrites: dict[str, Any] = field(default_factory=dict)
    write: Callable[[Any], str] | None = None
    definitions: dict[str, Definition] = field(default_factory=dict)
    literals: dict[str, Callable[[str], Any]] = field(default_factory=dict)
    readers: list[Callable[..., Any]] = field(default_factory=list)

    def defines(self, *names: str, types: bool = False) -> Callable[[Function], Function]:
        """Decorates the function that gives the value of `name<...>(...)`.

        Each of `names` is a name without its namespace, or a regular expression for several. The function gets the
        evaluated arguments from `<>` or `()`, whichever the text has. If it has a parameter called `template`, those
        in `<>` go there; `name` gets the name as spelled, and `context` the `Context`. With `types`, an argument may
        be an `Unknown`, such as an element type for `context.bits`.
        """

        def register(function: Function) -> Function:
            self.definitions |= dict.fromkeys(names, Definition(function, types))
            return function

        return register

    def reader(self, function: Function) -> Function:
        """Decorates `function(text, read)`, which is offered the whole text before the grammar sees it.

        It returns the object that the text spells, or None to decline. `read(piece)` evaluates a piece of the text.
        """
        self.readers.append(function)
        return function


class Vocabulary:
    """The definitions of several dialects. Where two define a name, the earlier dialect wins."""

    def __init__(self, dialects: Sequence[Dialect]) -> None:
        self.dialects = dialects
        self.definitions = {name: found for each in dialects[::-1] for name, found in each.definitions.items()}
        self.patterns = [name for name in self.definitions if not name.lstrip(".").isidentifier()]
        self.literals = {pattern: read for each in dialects for pattern, read in each.literals.items()}

    def find(self, name: str) -> Definition | None:
        """The definition of a name, whatever its namespace: `cute::Layout` and `Layout` are one."""
        name = unqualified(name)
        matching = (self.definitions[pattern] for pattern in self.patterns if re.fullmatch(pattern, name))
        return self.definitions.get(name) or next(matching, None)

    def complaint(self, unknown: Unknown) -> str:
        """The error message for a name that has no value, with the known name that is spelled most like it."""
        name = unknown.name[:80]
        if unknown.is_type and not unknown.called:
            return f"{name!r} is a type. If it stands for a number known only at run time, write that number."
        spellings = {known.lower(): known for known in self.definitions if known.isidentifier()}
        nearest = difflib.get_close_matches(unqualified(name).lower(), spellings, 1, 0.6 if unknown.called else 0.85)
        guess = f" Did you mean {spellings[nearest[0]]}?" if nearest and len(name) > 2 else ""
        remedy = f" If it is a constant, replace it with its value, or put '{name} = …;' in front."
        return f"{name!r} is not a known name.{guess}{'' if unknown.called else remedy}"


def checked_call(name: str, function: Callable[..., Any], values: tuple, named: dict[str, Any]) -> Any:
    """Calls a function with arguments from the text. If they do not fit, the error lists the parameters of `name`."""
    signature = inspect.signature(function)
    try:
        signature.bind(*values, **named)
    except TypeError as error:
        wanted = ", ".join(each for each in signature.parameters if each not in ("context", "template", "name"))
        raise Error(f"{name} takes ({wanted}): {error}.") from None
    return function(*values, **named)


def unqualified(name: str) -> str:
    """A name without its namespace or module: `Layout` for `cute::Layout`, `shared` for `#ttg.shared`."""
    return re.split(r"[:.!#\s]", name)[-1]
