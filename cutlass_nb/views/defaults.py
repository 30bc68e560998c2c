"""Which view `cn.show`, `cn.plot` and `cn.save` use for each kind of object.

Classes and views are given by name, so that drawing a layout imports neither the emulator nor the kernels.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from cutlass_nb.errors import Error
from cutlass_nb.views.explorer import Explorer

# A class of this package, and the function in views/pictures that draws it and its subclasses.
_VIEWS = {
    "Conflicts": "conflicts:conflicts_view",
    "DefaultGemm": "gemm.journey:journey",
    "Descriptor": "hopper:descriptor",
    "HalfMma": "gemm.half_mma:half_mma",
    "IgemmEpilogueTraits": "gemm.igemm_epilogue:traits_view",
    "Layout": "layouts:layout",
    "Mma": "fragments:fragments",
    "Profile": "profiles:profile_view",
    "Schedule": "gemm.threadblocks:schedule_view",
    "Solution": "conflicts:solution_view",
    "TensorMap": "hopper:tma_box",
    "TensorMapGeometry": "hopper:tma_box",
    "ThreadMap": "tiles:tiles",
    "TileIterator": "tiles:tiles",
}


def view_of(thing: Any) -> Callable[..., Explorer]:
    """The function that makes an `Explorer` of `thing`. Its other parameters are options that `cn.show` passes on."""
    if isinstance(thing, Explorer):
        return lambda explorer: explorer
    own = [kind.__name__ for kind in type(thing).__mro__ if kind.__module__.startswith("cutlass_nb.")]
    for name in ["Layout"] if isinstance(thing, str) else own:
        if name in _VIEWS:
            return resolve_name(f"cutlass_nb.views.pictures.{_VIEWS[name]}")
    raise Error(f"There is no picture of a {type(thing).__name__}. Pass a layout, or one of the views in cn.views.")
