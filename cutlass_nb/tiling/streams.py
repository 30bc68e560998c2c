"""Streams: a tile iterator that moves on after each copy, and a transformer for its fragments."""

from collections.abc import Callable, Iterator
from typing import ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from cutlass_nb.errors import Error
from cutlass_nb.tiling.fragments import Copy
from cutlass_nb.tiling.iterators import TileIterator, TileLoadIterator, TileStoreIterator

AnyIterator = TypeVar("AnyIterator", bound=TileIterator)


class TileStream(Generic[AnyIterator]):
    """`iterator` is at the tile that the next `copy` moves."""

    _iterator_type: ClassVar[type[TileIterator]]
    _predicated: ClassVar[bool] = False

    def __init__(self, iterator: AnyIterator, transformer: Callable[..., np.ndarray] | None = None) -> None:
        if not isinstance(iterator, self._iterator_type):
            raise Error(f"{type(self).__name__} needs a {self._iterator_type.__name__}, not {type(iterator).__name__}.")
        if not (transformer is None or callable(transformer)) or isinstance(transformer, type):
            raise Error(f"A transformer is a function of a fragment, such as Convert('float16'), not {transformer!r}.")
        self.iterator: AnyIterator = iterator
        self.transformer = Copy() if transformer is None else transformer

    def _require_whole_tile(self) -> None:
        """Without predicates, a kernel would touch memory that is not the tile's."""
        if not self._predicated and not self.iterator.element_predicates.all():
            raise Error(
                f"The accesses to the tile at {tuple(self.iterator.origin)} of {self.iterator.view} pass an edge. "
                f"Use Predicated{type(self).__name__}."
            )


class TileLoadStream(TileStream[TileLoadIterator]):
    """Loads in two phases, so that a kernel can compute between `copy` and `commit` while the load is in flight."""

    _iterator_type = TileLoadIterator
    fetched: np.ndarray | None = None
    fragment: np.ndarray | None = None

    def copy(self) -> None:
        """Loads a tile into `fetched`, and moves on."""
        self._require_whole_tile()
        self.fetched, self.iterator = self.iterator.load(), self.iterator.advanced()

    def commit(self) -> np.ndarray:
        """Transforms `fetched` into `fragment`, and returns that."""
        if self.fetched is None:
            raise Error("Nothing has been fetched. Call copy() before commit().")
        self.fragment = self.transformer(self.fetched)
        return self.fragment

    def __iter__(self) -> Iterator[np.ndarray]:
        """Copies and commits each tile up to the view's edge."""
        for _ in self.iterator:
            self.copy()
            yield self.commit()


class TileStoreStream(TileStream[TileStoreIterator]):
    """Transforms fragments and stores them, tile after tile."""

    _iterator_type = TileStoreIterator

    def copy(self, fragment: ArrayLike) -> None:
        self._require_whole_tile()
        self.iterator.store(self.transformer(fragment))
        self.iterator = self.iterator.advanced()


class PredicatedTileLoadStream(TileLoadStream):
    """Reads zeros past the view's edges."""

    _predicated = True


class PredicatedTileStoreStream(TileStoreStream):
    """Writes nothing past the view's edges."""

    _predicated = True
