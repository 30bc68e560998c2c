"""The user's header files: where the compiler looks for them, and whether they have changed since it did."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from cutlass_nb.compiler import toolkit


def search_path(options: Sequence[str]) -> list[str]:
    """The folders in which an `#include` is looked for before CUDA's: the current one, then those given by `-I`."""
    return [".", *re.findall(r"^(?:-I|--include-path)[=\s]*(.+)", "\n".join(options), re.MULTILINE)]


def users_own(paths: Iterable[str]) -> list[str]:
    """Those of `paths` that are files, and not CUDA's."""
    cuda = tuple(map(str, toolkit.cuda_include_directories()))
    return sorted({path for path in paths if os.path.isfile(path) and not path.startswith(cuda)})


def fingerprint(paths: Iterable[str]) -> dict[str, str]:
    """The SHA-256 of each of `paths` that exists, by absolute path."""
    files = filter(os.path.isfile, map(os.path.abspath, paths))
    return {path: hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in files}
