"""Run this checkout's compiler on locked wheels: `python -I -S launch.py PATH... -- ENTRY ARGS...`.

Those flags hide the user's environment and packages. A PATH is a folder of packages, or the file
that `bytecode.py` has made for the same folders. ENTRY is a module of `ethosuc.cli`.
"""

import marshal
import os
import sys
from importlib.machinery import ModuleSpec
from mmap import ACCESS_READ, mmap
from types import ModuleType

# By a module's name: the place of its folder in `sys.path`, its file there, and its code's range.
Index = dict[str, tuple[int, str, int, int]]
# Bytecode is the length of the marshalled index in this many bytes, the index, and then the code.
LENGTH_BYTES = 4


class BytecodeImporter:
    """Imports modules from memory, as if from their files, which need not be there.

    Python's importer of zip files will not do, since it cannot find NumPy's extension modules.
    """

    def __init__(self, bytecode: bytes | mmap) -> None:
        code_start = LENGTH_BYTES + int.from_bytes(bytecode[:LENGTH_BYTES])
        self._index: Index = marshal.loads(bytecode[LENGTH_BYTES:code_start])
        self._code = memoryview(bytecode)[code_start:]
        self._folders = list(sys.path)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._index:
            return None
        place, file, *_code = self._index[name]
        origin = os.path.join(self._folders[place], *file.split("/"))
        spec = ModuleSpec(name, self, origin=origin)
        spec.has_location = True
        if file.endswith("/__init__.py"):
            spec.submodule_search_locations = [os.path.dirname(origin)]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes the module in its usual way."""

    def exec_module(self, module: ModuleType) -> None:
        _place, _file, start, stop = self._index[module.__spec__.name]
        exec(marshal.loads(self._code[start:stop]), vars(module))


def add_packages(folders: list[str]) -> None:
    """Put the compiler's sources and these folders after the standard library."""
    # Links stay unresolved, so that nothing outside a sandbox comes into reach.
    checkout = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    sys.path += [os.path.join(checkout, "compiler"), *map(os.path.abspath, folders)]


def main(words: list[str]) -> None:
    divider = words.index("--")
    paths, (entry, *arguments) = words[:divider], words[divider + 1 :]
    add_packages([path for path in paths if not os.path.isfile(path)])
    for path in filter(os.path.isfile, paths):
        with open(path, "rb") as file:  # Mapped, since most of it is never imported.
            sys.meta_path.insert(0, BytecodeImporter(mmap(file.fileno(), 0, access=ACCESS_READ)))
    sys.argv = ["ethosuc", *arguments]
    __import__(f"ethosuc.cli.{entry}", fromlist=["main"]).main()


if __name__ == "__main__":
    main(sys.argv[1:])
