"""Object files kept on disk, so that the next process need not compile the same text.

It is a direct-mapped cache: the hash of all that decides an object picks one of `SLOTS` files, and
a newcomer takes the place of what was there. A file begins with a hash of its key and its content,
so one that is damaged, or belongs to another text, is simply a miss.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

import platformdirs

FOLDER_VARIABLE = "ADJOINT_EXPLORER_CACHE"
SLOTS = 1024
LARGEST = 128 << 10


def key_of(text: str, *settings: object) -> bytes:
    return hashlib.sha256(f"{settings!r}{text}".encode()).digest()


def fetch(key: bytes) -> bytes | None:
    with contextlib.suppress(OSError), open(_slot(_folder(), key), "rb") as file:
        seal, image = file.read(len(key)), file.read(LARGEST)
        return image if seal == _seal(key, image) else None
    return None


def store(key: bytes, image: bytes) -> None:
    """A full or read-only disk costs only time."""
    if len(image) <= LARGEST:
        with contextlib.suppress(OSError):
            folder = _folder()
            if not folder.is_dir():
                folder.mkdir(0o700, parents=True, exist_ok=True)
            slot = _slot(folder, key)
            scratch = f"{slot}.{os.urandom(8).hex()}"
            try:
                with open(scratch, "xb", opener=_private) as file:
                    file.write(_seal(key, image) + image)
                os.replace(scratch, slot)
            except BaseException:
                os.unlink(scratch)
                raise


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _seal(key: bytes, image: bytes) -> bytes:
    return hashlib.sha256(key + image).digest()


def _folder() -> Path:
    name = os.environ.get(FOLDER_VARIABLE)
    if name == "":
        raise FileNotFoundError("the cache is switched off")
    return Path(name or platformdirs.user_cache_dir("adjoint-explorer", False), "objects")


def _slot(folder: Path, key: bytes) -> str:
    status = folder.stat()
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError("we would run code that another user could have written")
    return os.path.join(folder, f"{int.from_bytes(key) % SLOTS}.o")
