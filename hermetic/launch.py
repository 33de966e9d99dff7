"""Run this checkout's compiler on locked wheels: `python -I -S launch.py PATH... -- ENTRY ARGS...`.

Those flags hide the user's environment and packages. A PATH is a folder of packages, or the file
that `bytecode.py` has made for the same folders. ENTRY is a module of `ethosuc.cli`.
"""

import marshal
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# By a module's name: the place of its folder in `sys.path`, its file there, and its code.
Modules = dict[str, tuple[int, str, bytes]]


class BytecodeImporter:
    """Imports modules from memory, as if from their files, which need not be there.

    Python's importer of zip files will not do, since it cannot find NumPy's extension modules.
    """

    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._folders = list(sys.path)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        place, file, _code = self._modules[name]
        origin = os.path.join(self._folders[place], *file.split("/"))
        spec = ModuleSpec(name, self, origin=origin)
        spec.has_location = True
        if file.endswith("/__init__.py"):
            spec.submodule_search_locations = [os.path.dirname(origin)]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes the module in its usual way."""

    def exec_module(self, module: ModuleType) -> None:
        _place, _file, code = self._modules[module.__spec__.name]
        exec(marshal.loads(code), vars(module))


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
        with open(path, "rb") as file:
            sys.meta_path.insert(0, BytecodeImporter(marshal.loads(file.read())))
    sys.argv = ["ethosuc", *arguments]
    __import__(f"ethosuc.cli.{entry}", fromlist=["main"]).main()


if __name__ == "__main__":
    main(sys.argv[1:])
