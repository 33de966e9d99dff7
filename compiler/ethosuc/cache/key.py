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
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        # Editors keep hidden files beside the sources, some of which are dangling links.
        for name in sorted(name for name in files if not name.startswith(".")):
            with open(folder + os.sep + name, "rb", buffering=0) as file:
                data = file.read()
            digest.update(ascii((folder[len(root) :], name, len(data))).encode() + data)
    return digest.hexdigest()


@cache
def _compiler_digest() -> str:
    return folder_digest(os.path.dirname(os.path.dirname(__file__)))
