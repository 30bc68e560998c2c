"""Removes the host code of a file, which NVRTC refuses, without changing what its device code means.

A host function loses its body and becomes the declaration of a device function. So its class keeps its layout and its
constants, specialisations and overloads are chosen as under nvcc, and a call from device code fails to link. A whole
declaration is removed only if it cannot be compiled at all, and only where a use of it would then be an error instead
of finding something else of that name. Every line keeps its number.
"""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from cutlass_nb.compiler.declarations import Declaration, declarations, is_balanced
from cutlass_nb.compiler.diagnostics import Diagnostic
from cutlass_nb.syntax import directives, only_code

ADDED_DEVICE = "__attribute__(( device )) "  # what `__device__` expands to, spelt so that we know it for our own

_DEVICE = r"__(?:global|device|constant|managed)__|_DEVICE\b"
_DECLARES_FOR_DEVICE = r"\b(?:struct|class|union|enum|using|typedef|constexpr|virtual|namespace)\b"

Faults = Sequence[tuple[int, Diagnostic]]  # errors, each with its offset in the file


class HostEdit(NamedTuple):
    """The `text` that replaces one `declaration` of host code, and the compiler's `errors` that this cures."""

    declaration: Declaration
    text: str
    errors: list[Diagnostic]
    sets_aside: bool = True  # False if it only makes a `constexpr` function callable from device code

    @property
    def is_host_only(self) -> bool:
        """Whether NVRTC rejected the declaration as host code, and it is not `constexpr`, so no kernel can use it."""
        is_host = any(error.is_host_function or error.is_host_variable for error in self.errors)
        return is_host and "constexpr" not in self.declaration.outline

    @property
    def is_sure(self) -> bool:
        """Whether the edit can be trusted while host functions remain: it is to a function, or to a host variable.

        An error in a host function can confuse the compiler into blaming types and constants that are sound.
        """
        return bool(self.declaration.function) or any(error.is_host_variable for error in self.errors)


class HostCode:
    """Finds the edits that remove host code from `files`, the text of a source and its headers by path.

    `incomplete` is true if a missing header or a host declaration has already been removed. Host code that used it may
    then fail with some other error, such as an undefined name, before NVRTC reports it as host code.
    """

    def __init__(self, files: Mapping[str, str], incomplete: bool) -> None:
        self._files, self._incomplete = files, incomplete
        self._declarations = {path: declarations(text) for path, text in files.items()}
        definitions = (re.match(r"define\s+(\w+)(.*)", line) for text in files.values() for line in directives(text))
        self._macros: dict[str, str] = {}
        for name, text in (match.groups() for match in definitions if match):
            self._macros[name] = f"{self._macros.get(name, '')} {text}"

    def edits(self, path: str, errors: Sequence[Diagnostic]) -> list[HostEdit]:
        """The edits, in source order, that remove the host code behind the compiler's `errors` in the file `path`."""
        text = self._files[path]
        faults = [(offset, error) for error in errors if (offset := error.offset_in(text)) is not None]
        # After a stray or missing brace, the rest of a kernel can pass for host code.
        return list(self._edits(text, self._declarations[path], faults, None)) if is_balanced(text) else []

    def _edits(
        self, source: str, items: Sequence[Declaration], faults: Faults, owner: Declaration | None
    ) -> Iterator[HostEdit]:
        for item in items:
            own = [(offset - item.start, error) for offset, error in faults if item.start <= offset < item.span.stop]
            errors, text = [error for _, error in own], source[item.span]
            if not own or item.code.startswith("static_assert"):
                continue
            if item.is_class and (inner := list(self._edits(source, item.members, faults, item))):
                yield from inner
            elif self._is_device(item) or "has no storage class" in errors[0].message:
                continue  # the second is a misspelt `__global__`, or a statement outside any function
            elif item.function and (item.code.endswith("}") or not any(error.is_host_variable for error in errors)):
                yield from self._function_edit(item, text, own, owner)
            elif self._is_removable(item, own, owner):
                yield HostEdit(item, _blanked(item, text), errors)

    def _function_edit(
        self, item: Declaration, text: str, faults: Faults, owner: Declaration | None
    ) -> Iterator[HostEdit]:
        """Yields the edit for the function `item`, if it is host code that can safely be changed.

        The edit makes it a device function if it is `constexpr`, or drops its body, or removes it. `text` is its
        source, `faults` are its errors with their offsets in `text`, and `owner` is its class, if it is a member.
        """
        assert item.function
        errors, name, (parameters, end) = [error for _, error in faults], item.name, item.function.span("parameters")
        # If the first parameter's type is unknown, the compiler takes the function for a variable.
        is_host = any(
            error.is_host_function or error.is_host_variable for offset, error in faults if offset < item.body
        )
        was_edited = ADDED_DEVICE in text
        if not (is_host or was_edited or self._incomplete or name == "main" or "<<<" in item.code):
            return
        if name in self._macros and item.code.startswith(name):  # a macro's expansion goes whole, or stays whole
            if not re.search(_DECLARES_FOR_DEVICE, self._expanded(item.code)):
                yield HostEdit(item, _blanked(item, text), errors)
            return

        marked = text[: item.specifiers] + ADDED_DEVICE + text[item.specifiers :]
        unknown = [offset for offset, error in faults if offset < item.body and not error.is_host_function]
        if is_host and "constexpr" in item.outline and not unknown and not was_edited:
            yield HostEdit(item, marked, errors, sets_aside=False)
        elif name == "main" or item.is_redeclaration or (not owner and name in self._kernel_names):
            yield HostEdit(item, _blanked(item, text), errors)
        elif not (unknown or was_edited):
            head = marked[: item.body + len(ADDED_DEVICE)]
            yield HostEdit(item, head + ";" + _blanked(item, text)[item.body + 1 :], errors)
        elif "virtual" not in item.outline and not any("but not defined" in error.message for error in errors):
            # Device code cannot call a function that takes a host's type, but a trait can detect one that returns it.
            is_named = self._is_named_as_member(name) if owner else self._is_called(name)
            if any(parameters <= offset < end for offset in unknown) or not is_named:
                yield HostEdit(item, _blanked(item, text), errors)

    def _is_removable(self, item: Declaration, faults: Faults, owner: Declaration | None) -> bool:
        """Whether `item`, a class, variable, alias or using-declaration, can be removed with no effect on device code.

        `faults` are its errors with their offsets in it, and `owner` is its class, if it is a member.
        """
        is_variable, name = any(error.is_host_variable for _, error in faults), item.name
        if not (is_variable or self._incomplete) or not name:
            return False
        if owner:  # a data member never can, since it fixes the layout of the class
            is_static = re.match(r"(?:\w+\s+)*(?:using|typedef|static|friend)\b", item.outline)
            is_used = len(re.findall(rf"\b{name}\b", owner.code)) != 1 or self._is_named_as_member(name)
            return bool(is_static) and not is_used
        if item.specialised:  # the primary template would take its place, unless it names a type that is absent
            return any(offset < item.specialised for offset, _ in faults if not is_variable)
        outer = (each for listed in self._declarations.values() for each in listed if each.scope != item.scope)
        if any(each.name == name and item.scope.startswith(each.scope) for each in outer):
            return False
        if re.fullmatch(r"using\b[^=]*", item.outline):
            return not self._is_called(name)
        return is_variable or ("enum" not in item.outline.split() and not re.search(rf"\b{name}\b", self._device_code))

    def _is_device(self, item: Declaration) -> bool:
        return bool(re.search(_DEVICE, item.code if item.is_class else self._expanded(item.outline)))

    def _expanded(self, code: str) -> str:
        """`code`, followed by the definitions of the macros that it uses, however indirectly."""
        used: set[str] = set()
        while names := set(re.findall(r"\w+", code)) & self._macros.keys() - used:
            used |= names
            code += "".join(self._macros[name] for name in names)
        return code

    def _is_called(self, name: str) -> bool:
        return bool(re.search(rf"\b{re.escape(name)}\s*[(<]", self._device_code))

    def _is_named_as_member(self, name: str) -> bool:
        return bool(re.search(rf"(?:\.|::|->)\s*(?:template\s+)?{re.escape(name)}\b", self._all_code))

    @functools.cached_property
    def _device_items(self) -> list[Declaration]:
        return [each for listed in self._declarations.values() for each in listed if self._is_device(each)]

    @functools.cached_property
    def _device_code(self) -> str:
        """The text of all declarations marked `__device__`, `__global__` or the like, for searching for uses of a name.

        A function's text starts after its own name, so that its definition does not count as a use.
        """
        return " ".join(each.code[each.function.end("name") if each.function else 0 :] for each in self._device_items)

    @functools.cached_property
    def _kernel_names(self) -> set[str]:
        return {each.name for each in self._device_items if "__global__" in each.outline}

    @functools.cached_property
    def _all_code(self) -> str:
        return " ".join([*map(only_code, self._files.values()), *self._macros.values()])


def _blanked(item: Declaration, text: str) -> str:
    """The declaration's `text` with spaces for its code. Line ends, comments and directives stay."""
    return "".join(old if code.isspace() else " " for old, code in zip(text, item.code, strict=True))
