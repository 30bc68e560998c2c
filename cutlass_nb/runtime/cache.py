"""A disk cache of byte strings that any number of processes may share.

An entry is its payload's SHA-256 followed by the payload, and appears by an atomic rename. So a reader sees a whole
entry or none, and a damaged entry is only a miss. A cache that cannot be written is no error either.
"""

import contextlib
import hashlib
import os
from pathlib import Path

import platformdirs

from cutlass_nb.files import write_whole

_DIGEST_BYTES = hashlib.sha256().digest_size


def directory() -> Path:
    return Path(os.environ.get("CUTLASS_NB_CACHE") or platformdirs.user_cache_dir("cutlass_nb")).expanduser()


def load(key: str) -> bytes | None:
    try:
        entry = (directory() / key).read_bytes()
    except OSError:
        return None
    digest, payload = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
    return payload if digest == _digest(key, payload) else None


def store(key: str, payload: bytes) -> None:
    with contextlib.suppress(OSError):
        directory().mkdir(parents=True, exist_ok=True)
        write_whole(directory() / key, _digest(key, payload) + payload)


def _digest(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
