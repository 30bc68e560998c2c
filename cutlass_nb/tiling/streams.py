"""CUTLASS 1.x's streams: a tile iterator that advances after each copy, with a function that transforms fragments."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from cutlass_nb.errors import Error
from cutlass_nb.tiling.fragments import Copy
from cutlass_nb.tiling.iterators import TileIterator, TileLoadIterator, TileStoreIterator


class TileStream:
    """Base class of the load and store streams. `iterator` is always at the tile that the next `copy` will move.

    `transformer` is a function that is applied to each fragment, such as `Convert("float16")`. By default the values
    are left unchanged.
    """

    _iterator_type: ClassVar[type[TileIterator]]
    _predicated: ClassVar[bool] = False

    def __init__(self, iterator: TileIterator, transformer: Callable[..., np.ndarray] | None = None) -> None:
        if not isinstance(iterator, self._iterator_type):
            raise Error(f"{type(self).__name__} needs a {self._iterator_type.__name__}, not {type(iterator).__name__}.")
        if not (transformer is None or callable(transformer)) or isinstance(transformer, type):
            raise Error(f"A transformer is a function of a fragment, such as Convert('float16'), not {transformer!r}.")
        self.iterator: Any = iterator
        self.transformer = Copy() if transformer is None else transformer

    def _require_whole_tile(self) -> None:
        """Refuses a partial tile in a stream without predicates, since a kernel would access memory out of bounds."""
        if not self._predicated and not self.iterator.element_predicates.all():
            raise Error(
                f"The accesses to the tile at {tuple(self.iterator.origin)} of {self.iterator.view} pass an edge. "
                f"Use Predicated{type(self).__name__}."
            )


class TileLoadStream(TileStream):
    """Loads a matrix tile by tile, in two phases, so that a kernel can compute while a load is in flight.

    `copy` fetches a tile and `commit` transforms it; a `for` loop does both. A tile that crosses the matrix's edge
    raises an error.

    Parameters
    ----------
    iterator : TileLoadIterator
        The iterator for the first tile.
    transformer : callable, optional
        A function that is applied to each fragment, such as `Convert("float16")`.

    Examples
    --------
    >>> view = cn.tiling.TensorView.of(np.arange(8).reshape(-1, 2))
    >>> iterator = cn.tiling.TileLoadIterator(view, cn.tiling.TileTraitsStandard((2, 2), threads=4))
    >>> [fragment.ravel().tolist() for fragment in cn.tiling.TileLoadStream(iterator)]
    [[0, 1, 2, 3], [4, 5, 6, 7]]
    """

    _iterator_type = TileLoadIterator
    fetched: np.ndarray | None = None
    fragment: np.ndarray | None = None

    def copy(self) -> None:
        """Loads the current tile into `fetched`, and advances the iterator."""
        self._require_whole_tile()
        self.fetched, self.iterator = self.iterator.load(), self.iterator.advanced()

    def commit(self) -> np.ndarray:
        """Applies the transformer to `fetched`, keeps the result as `fragment`, and returns it."""
        if self.fetched is None:
            raise Error("Nothing has been fetched. Call copy() before commit().")
        self.fragment = self.transformer(self.fetched)
        return self.fragment

    def __iter__(self) -> Iterator[np.ndarray]:
        """Loads each remaining tile up to the matrix's edge, and yields its transformed [thread, value] fragment."""
        for _ in self.iterator:
            self.copy()
            yield self.commit()


class TileStoreStream(TileStream):
    """Transforms fragments and stores them to a matrix, tile after tile. A tile that crosses its edge raises.

    Parameters
    ----------
    iterator : TileStoreIterator
        The iterator for the first tile.
    transformer : callable, optional
        A function that is applied to each fragment, such as `Convert("float16")`.

    Examples
    --------
    >>> view = cn.tiling.TensorView.of(np.arange(8).reshape(-1, 2))
    >>> iterator = cn.tiling.TileStoreIterator(view, cn.tiling.TileTraitsStandard((2, 2), threads=4))
    >>> cn.tiling.TileStoreStream(iterator, np.negative).copy(np.ones((4, 1)))
    >>> view.read().ravel().tolist()
    [-1, -1, -1, -1, 4, 5, 6, 7]
    """

    _iterator_type = TileStoreIterator

    def copy(self, fragment: ArrayLike) -> None:
        """Transforms a [thread, value] fragment, stores it to the current tile, and advances the iterator."""
        self._require_whole_tile()
        self.iterator.store(self.transformer(fragment))
        self.iterator = self.iterator.advanced()


class PredicatedTileLoadStream(TileLoadStream):
    """A `TileLoadStream` that accepts partial tiles, and reads zeros outside the matrix.

    Parameters
    ----------
    iterator : TileLoadIterator
        The iterator for the first tile.
    transformer : callable, optional
        A function that is applied to each fragment, such as `Convert("float16")`.

    Examples
    --------
    >>> view = cn.tiling.TensorView.of(np.arange(6).reshape(-1, 2))
    >>> iterator = cn.tiling.TileLoadIterator(view, cn.tiling.TileTraitsStandard((2, 2), threads=4))
    >>> [fragment.ravel().tolist() for fragment in cn.tiling.PredicatedTileLoadStream(iterator)]
    [[0, 1, 2, 3], [4, 5, 0, 0]]
    """

    _predicated = True


class PredicatedTileStoreStream(TileStoreStream):
    """A `TileStoreStream` that accepts partial tiles, and writes nothing outside the matrix.

    Parameters
    ----------
    iterator : TileStoreIterator
        The iterator for the first tile.
    transformer : callable, optional
        A function that is applied to each fragment, such as `Convert("float16")`.

    Examples
    --------
    >>> view = cn.tiling.TensorView.of(np.arange(2).reshape(-1, 2))
    >>> iterator = cn.tiling.TileStoreIterator(view, cn.tiling.TileTraitsStandard((2, 2), threads=4))
    >>> cn.tiling.PredicatedTileStoreStream(iterator).copy([[5], [6], [7], [8]])
    >>> view.read().tolist()
    [[5, 6]]
    """

    _predicated = True
