"""Writing a file so that nobody ever finds half of it."""

import tempfile
from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    """Replaces the file in one step. A write that fails, or that meets another, leaves a whole file and no draft."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as scratch:
        draft = Path(scratch, "draft")
        draft.write_bytes(content)
        draft.replace(path)
