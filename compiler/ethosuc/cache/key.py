"""The hash that stands for one compilation."""

import os
from collections.abc import Mapping
from functools import cache
from hashlib import sha256

from ethosuc.options import Options
from ethosuc.target.types import Target


def compilation_key(models: Mapping[str, bytes], target: Target, options: Options) -> str:
    """Hash the models by name, the resolved target, the options and the compiler's own files."""
    sources = [(name, sha256(data).hexdigest()) for name, data in models.items()]
    return sha256(ascii((_compiler_digest(), sources, target, options)).encode()).hexdigest()


def folder_digest(root: str) -> str:
    """Hash the names and contents of the files below `root`, apart from Python's bytecode."""
    digest = sha256()
    folders = [root]
    for folder in folders:
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            # Editors keep hidden files beside the sources, some of which are dangling links.
            if entry.name == "__pycache__" or entry.name.startswith("."):
                continue
            if entry.is_dir():
                folders.append(entry.path)
            else:
                digest.update(os.fsencode(entry.path[len(root) :]) + b"\0")
                digest.update(_file_digest(entry.path))
    return digest.hexdigest()


def _file_digest(path: str) -> bytes:
    # Every cache hit reads hundreds of files, and `open` would double the time that takes.
    digest, descriptor = sha256(), os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        while chunk := os.read(descriptor, 1 << 16):
            digest.update(chunk)
    finally:
        os.close(descriptor)
    return digest.digest()


@cache
def _compiler_digest() -> str:
    return folder_digest(os.path.dirname(os.path.dirname(__file__)))
