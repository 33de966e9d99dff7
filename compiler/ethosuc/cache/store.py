"""A folder of entries, one file each, that any number of processes may share without locks.

An entry appears by a rename, so it is whole or absent, and carries a checksum against later
damage. The cache only ever saves time: no fault of the folder reaches the caller.
"""

import marshal
import os
import re
import sys
from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

from ethosuc.errors import EthosucError
from ethosuc.options import parse_size

DEFAULT_SIZE = "1G"

# The folder may hold other people's files too. The suffix marks an entry still being written.
_OUR_FILE = r"[0-9a-f]{64}\.ethosuc(\.[0-9a-f]+)?"
_CHECKSUM_BYTES = 4


class Entry(NamedTuple):
    """All that a compilation writes and says."""

    files: dict[str, bytes]
    warnings: tuple[str, ...]
    summary: str
    dump: str = ""


class StoredFile(NamedTuple):
    used_ns: int
    size_bytes: int
    path: str


class Cache(NamedTuple):
    folder: str
    limit_bytes: int

    def load(self, key: str) -> Entry | None:
        """Return the entry, or None if it is absent or damaged."""
        try:
            with open(self._path(key), "rb", buffering=0) as file:
                data = memoryview(file.read())
        except OSError:
            return None
        body = data[_CHECKSUM_BYTES:]
        if data[:_CHECKSUM_BYTES] != _checksum(key, body):
            return None
        with suppress(OSError):
            os.utime(self._path(key))  # Eviction goes by last use.
        return Entry(*marshal.loads(body))

    def store(self, key: str, entry: Entry) -> None:
        """Keep the entry if there is room, at the cost of those least recently used."""
        # Python has `marshal` loaded already, and every supported release reads version 4.
        body = marshal.dumps(tuple(entry), 4)
        if len(body) + _CHECKSUM_BYTES > self.limit_bytes:
            return
        partial = f"{self._path(key)}.{os.urandom(8).hex()}"
        try:
            os.makedirs(self.folder, exist_ok=True)
            with open(partial, "wb") as file:
                file.write(_checksum(key, body))
                file.write(body)
            os.replace(partial, self._path(key))
            self.shrink(self.limit_bytes)
        except OSError:
            with suppress(OSError):
                os.remove(partial)

    def files(self) -> list[StoredFile]:
        """List the entries, and what killed writers left behind, most recently used first."""
        found = []
        for name in os.listdir(self.folder) if os.path.isdir(self.folder) else ():
            if re.fullmatch(_OUR_FILE, name):
                path = os.path.join(self.folder, name)
                with suppress(FileNotFoundError):  # Another process has just evicted it.
                    status = os.stat(path)
                    found.append(StoredFile(status.st_mtime_ns, status.st_size, path))
        return sorted(found, reverse=True)

    def shrink(self, limit_bytes: int) -> None:
        """Remove the least recently used files until the rest fit. A limit of 0 removes all."""
        total_bytes = 0
        for file in self.files():
            total_bytes += max(file.size_bytes, 1)
            if total_bytes > limit_bytes:
                with suppress(FileNotFoundError):
                    os.remove(file.path)

    def _path(self, key: str) -> str:
        return os.path.join(self.folder, f"{key}.ethosuc")


def open_cache(folder: str | None = None) -> Cache:
    """Return the cache in `folder`, else in `ETHOSUC_CACHE_DIR`, else in the user's own."""
    try:
        limit_bytes = parse_size(os.environ.get("ETHOSUC_CACHE_SIZE") or DEFAULT_SIZE)
    except EthosucError as error:
        raise EthosucError(f"ETHOSUC_CACHE_SIZE: {error}") from None
    folder = folder or os.environ.get("ETHOSUC_CACHE_DIR") or os.path.join(_user_cache(), "ethosuc")
    return Cache(folder, limit_bytes)


def _user_cache() -> str:
    variable, default = {
        "win32": ("LOCALAPPDATA", "~/AppData/Local"),
        "darwin": ("XDG_CACHE_HOME", "~/Library/Caches"),
    }.get(sys.platform, ("XDG_CACHE_HOME", "~/.cache"))
    return os.environ.get(variable) or os.path.expanduser(default)


def _checksum(key: str, body: bytes | memoryview) -> bytes:
    """The key takes part, so that an entry under the wrong name counts as damaged."""
    return crc32(body, crc32(key.encode())).to_bytes(_CHECKSUM_BYTES, "little")
