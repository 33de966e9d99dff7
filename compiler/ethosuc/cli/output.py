"""Put a set of files in a folder: all of them, or none."""

import errno
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ethosuc.errors import EthosucError

_Path = str | os.PathLike[str]
_PIECE_BYTES = 1 << 16
_TEXT_SUFFIXES = (".c", ".h", ".json", ".html")


def write_files(folder: _Path, files: Mapping[str, bytes], sources: Sequence[_Path] = ()) -> None:
    """Write the files that differ, so that the others keep their dates and cause no rebuild."""
    new = {os.path.join(folder, name): data for name, data in files.items()}
    for path in filter(os.path.exists, new):
        if any(os.path.exists(source) and os.path.samefile(path, source) for source in sources):
            raise EthosucError(
                f"writing {path} would overwrite its own source. Choose another --output-dir."
            )
    try:
        old = {path: _contents(path) for path, data in new.items() if not _holds(path, data)}
        os.makedirs(folder or os.curdir, exist_ok=True)
        _replace_all({path: new[path] for path in old}, old)
    except OSError as error:
        fix = "Free some space" if error.errno == errno.ENOSPC else "Mend that"
        where = error.filename2 or (error.filename if error.filename in new else folder)
        raise EthosucError(
            f"cannot write {where}: {error.strerror}. {fix}, or choose another --output-dir."
        ) from None


def check_files(folder: _Path, files: Mapping[str, bytes]) -> None:
    """Refuse unless the folder holds these files already."""
    faults = []
    for name, data in files.items():
        path = os.path.join(folder, name)
        found = _contents(path) if os.path.isfile(path) else None
        if found is None:
            faults.append(f"{path} is missing")
        elif name.endswith(_TEXT_SUFFIXES) and found.replace(b"\r\n", b"\n") == data:
            continue  # Git on Windows checks text out with CRLF.
        elif found != data:
            faults.append(f"{path} is stale")
    if faults:
        raise EthosucError(f"{'; '.join(faults)}. Run the same command without --check.")


def _holds(path: str, data: bytes) -> bool:
    """Compare a piece at a time, since a model's C is four times the size of its weights."""
    if not os.path.isfile(path) or os.path.getsize(path) != len(data):
        return False
    with open(path, "rb") as file:
        starts = range(0, len(data), _PIECE_BYTES)
        return all(file.read(_PIECE_BYTES) == data[at : at + _PIECE_BYTES] for at in starts)


def _contents(path: str) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        return None


def _replace_all(new: Mapping[str, bytes], old: Mapping[str, bytes | None]) -> None:
    """Stage every file before the first rename, and undo the renames if a later one fails."""
    staged = {path: f"{path}.{os.urandom(4).hex()}.tmp" for path in new}
    replaced = []
    try:
        for path, data in new.items():
            _write(staged[path], data)
        for path in new:
            os.replace(staged[path], path)
            replaced.append(path)
    except BaseException:
        for path in staged.values():
            with suppress(OSError):
                os.remove(path)
        for path in replaced:
            if (earlier := old[path]) is None:
                os.remove(path)
            else:
                _write(path, earlier)
        raise


def _write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)
