"""The user's header files: where the compiler looks for them, and so which paths a build depends on."""

import os
import re
from collections.abc import Iterable, Sequence

from cutlass_nb.compiler import toolkit
from cutlass_nb.syntax import directives


def search_path(options: Sequence[str]) -> list[str]:
    """The folders in which an `#include` is looked for before CUDA's: the current one, then those given by `-I`."""
    return ["", *re.findall(r"^(?:-I|--include-path)[=\s]*(.+)", "\n".join(options), re.MULTILINE)]


def users_own(paths: Iterable[str]) -> list[str]:
    """The user's own headers among `paths`, sorted: the files that exist outside CUDA's include folders."""
    cuda = tuple(map(str, toolkit.cuda_include_directories()))
    return sorted({path for path in paths if os.path.isfile(path) and not path.startswith(cuda)})


def included(text: str, tests_too: bool) -> list[str]:
    """The headers that the source `text` includes, each with its brackets or quotation marks, as in "<cstdio>".

    With `tests_too`, those that it only tests for with `__has_include` are listed as well.
    """
    start = r"(?:^include|__has_include\s*\()" if tests_too else "^include"
    return re.findall(rf'{start}\s*(<.+?>|".+?")', "\n".join(directives(text)), re.MULTILINE)


def spellings(path: str, folders: Iterable[str]) -> set[str]:
    """The names by which an `#include` finds `path` in any of `folders`."""
    prefixes = (os.path.join(folder, "") for folder in folders)
    return {path.removeprefix(prefix).lstrip("/") if prefix else path for prefix in prefixes if path.startswith(prefix)}


def watched(files: dict[str, str], read: Sequence[str], options: Sequence[str]) -> list[str]:
    """Every path that can change a compilation's result by being edited, removed or created.

    These are the headers that the compiler `read`, and the other places where it looks for a header that one of
    `files` (the text of the source and of those headers, by path) asks for.
    """
    folders = search_path(options)
    names = {name for path in read for name in spellings(path, folders[1:])}  # a macro may have named it
    paths = {os.path.join(folder, name) for name in names for folder in folders}
    for path, text in files.items():
        for name in included(text, tests_too=True):
            beside = [os.path.dirname(path)] * name.startswith('"')
            paths |= {os.path.join(folder, name[1:-1]) for folder in [*beside, *folders]}
    return sorted({*read, *paths})
