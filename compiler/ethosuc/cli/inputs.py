"""Read the files that a command line names."""

import os
from collections.abc import Sequence

from ethosuc.errors import EthosucError
from ethosuc.target.resolve import resolve_target
from ethosuc.target.stock import STOCK_FILE
from ethosuc.target.types import Target

_MIB = 1 << 20


def read_file(path: str | os.PathLike[str], kind: str, limit_mib: int) -> bytes:
    """Return a file's contents. One past the limit is refused before it is read."""
    too_large = EthosucError(
        f"{path} is over the limit of {limit_mib} MiB. Check that it is the {kind} you meant."
    )
    chunks = []
    try:
        with open(path, "rb", buffering=0) as file:
            size_bytes = os.fstat(file.fileno()).st_size
            room_bytes = limit_mib * _MIB
            if size_bytes > room_bytes:
                raise too_large
            # A pipe has no size, so count what arrives too.
            while chunk := file.read(size_bytes or _MIB):
                chunks.append(chunk)
                room_bytes -= len(chunk)
                if room_bytes < 0:
                    raise too_large
    except OSError as error:
        raise EthosucError(
            f"cannot read the {kind} {path}: {error.strerror}. "
            "Check the path, which is relative to the working folder."
        ) from None
    return b"".join(chunks)


def read_model_file(path: str | os.PathLike[str]) -> bytes:
    return read_file(path, "model", 1024)


def read_configs(paths: Sequence[str]) -> list[tuple[str, bytes]]:
    return [
        (STOCK_FILE, b"")
        if path.replace("\\", "/") == STOCK_FILE
        else (path, read_file(path, "ini file", 1))
        for path in paths
    ]


def is_board_file(board: str) -> bool:
    """Tell a path from a built-in board's name, whatever files happen to exist."""
    return any(character in board for character in "./\\")


def load_target(
    accelerator_config: str | None = None,
    config: Sequence[str] = (),
    system_config: str | None = None,
    memory_mode: str | None = None,
    board: str | None = None,
) -> Target:
    own = (board, read_file(board, "board file", 1)) if board and is_board_file(board) else None
    configs = read_configs(config)
    return resolve_target(accelerator_config, configs, system_config, memory_mode, own or board)
