"""Atomic writing of files."""

import tempfile
from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    """Writes `content` to `path` atomically, by renaming a temporary file.

    If the write fails or races with another, `path` never holds partial contents, and no temporary file is left.
    """
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as scratch:
        draft = Path(scratch, "draft")
        draft.write_bytes(content)
        draft.replace(path)
