"""CUTLASS 1.x's zipped iterators and fragments: a pair driven as one, since a GEMM does to B whatever it does to A."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Zip:
    """A pair of objects that are used as one. Attributes, calls, indexing and loops go to both, and give a `Zip`.

    An argument that is itself a `Zip` is split between the two members; any other argument goes to both.

    Parameters
    ----------
    first, second : object
        The two members, such as the load streams of A and B.

    Examples
    --------
    >>> cn.tiling.Zip("a b", "c-d").split(cn.tiling.Zip(" ", "-"))
    Zip(first=['a', 'b'], second=['c', 'd'])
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
        """Yields pairs of the members' items, until the shorter member ends."""
        return map(Zip, self.first, self.second)


def _member(value: Any, side: str) -> Any:
    """The argument for the member `side` ("first" or "second"): that side of `value` if a `Zip`, else all of it."""
    return getattr(value, side) if isinstance(value, Zip) else value
