"""Two of anything, driven as one: a GEMM does to B whatever it does to A."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Zip:
    """Attributes, calls, indexing and iteration go to both members, and give a Zip of the results.

    An argument that is a Zip is split between the members; any other goes to both.
    """

    first: Any
    second: Any

    def __getattr__(self, name: str) -> "Zip":
        if name.startswith("_"):
            raise AttributeError(name)
        return Zip(getattr(self.first, name), getattr(self.second, name))

    def __call__(self, *arguments: Any, **keywords: Any) -> "Zip | None":
        def call(side: str) -> Any:
            named = {name: _member(value, side) for name, value in keywords.items()}
            return getattr(self, side)(*(_member(value, side) for value in arguments), **named)

        first, second = call("first"), call("second")
        return None if first is None and second is None else Zip(first, second)

    def __getitem__(self, index: Any) -> "Zip":
        return Zip(self.first[_member(index, "first")], self.second[_member(index, "second")])

    def __setitem__(self, index: Any, value: Any) -> None:
        for side in ("first", "second"):
            getattr(self, side)[_member(index, side)] = _member(value, side)

    def __iter__(self) -> Iterator["Zip"]:
        """Ends with the shorter member."""
        return map(Zip, self.first, self.second)


def _member(value: Any, side: str) -> Any:
    return getattr(value, side) if isinstance(value, Zip) else value
