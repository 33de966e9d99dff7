"""Compile Python sources into the one file that `launch.py` imports them from.

A Bazel action then parses no Python, and its sandbox holds tens of files rather than a thousand.
The file records no date and no absolute path. Only the same version of Python can read it.
"""

import argparse
import marshal
import platform
import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path

sys.path.append(str(Path(__file__).absolute().parent))  # `python -I` leaves this folder out.
from launch import BytecodeImporter, Modules, add_packages

sys.path.pop()


def compile_modules(sources: Iterable[Path]) -> Modules:
    """Compile files that lie below the folders of `sys.path`."""
    modules = {}
    for source in sources:
        # A folder of packages may lie inside the standard library's, so the last one counts.
        place = max(n for n, folder in enumerate(sys.path) if source.is_relative_to(folder))
        file = source.relative_to(sys.path[place]).as_posix()
        name = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        code = compile(source.read_bytes(), file, "exec", dont_inherit=True)
        modules[name] = (place, file, marshal.dumps(code))
    return modules


def import_compiler(modules: Modules) -> list[Path]:
    """Return the files of the standard library that every compilation imports."""
    sys.meta_path.insert(0, BytecodeImporter(modules))
    import_module("ethosuc.cli.worker")
    import_module("ethosuc.pipeline")
    specs = [getattr(module, "__spec__", None) for module in sys.modules.values()]
    library = [
        spec for spec in specs if spec and spec.name.split(".")[0] in sys.stdlib_module_names
    ]
    return [Path(spec.origin) for spec in library if isinstance(spec.loader, SourceFileLoader)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, fromfile_prefix_chars="@")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--packages", nargs="*", default=[], help="the folders of packages")
    parser.add_argument("--sources", type=Path, nargs="+", required=True)
    parser.add_argument("--library", action="store_true", help="add the standard library's part")
    given = parser.parse_args()
    add_packages(given.packages)
    try:
        modules = compile_modules(source.absolute() for source in given.sources)
        library = import_compiler(modules)
    except (ImportError, SyntaxError) as error:
        sys.exit(
            f"Python {platform.python_version()} on {sys.platform} {platform.machine()} cannot run "
            "ethosuc with these packages. Check the version, os and cpu that its toolchain or its "
            f"ethosu.python tag states. The cause: {error}"
        )
    if given.library:
        modules |= compile_modules(sorted(library))
    given.output.write_bytes(marshal.dumps(modules))


if __name__ == "__main__":
    main()
