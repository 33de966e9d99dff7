"""Compile Python sources into the one file that `launch.py` imports them from.

A Bazel action then parses no Python, and its sandbox holds tens of files rather than a thousand.
The file records no date and no absolute path. Only the same version of Python can read it.
"""

import argparse
import ast
import marshal
import platform
import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import NamedTuple

sys.path.append(str(Path(__file__).absolute().parent))  # `python -I` leaves this folder out.
from launch import LENGTH_BYTES, BytecodeImporter, Index, add_packages

sys.path.pop()

# These only attach docstrings to NumPy's C functions, which would take a twentieth of an action.
_DOCSTRING_FILES = ("numpy/_core/_add_newdocs.py", "numpy/_core/_add_newdocs_scalars.py")


class Module(NamedTuple):
    place: int  # Of its folder in `sys.path`.
    file: str
    code: bytes


class DropAnnotations(ast.NodeTransformer):
    """Our annotations are only for mypy, but Python would evaluate each one at every start."""

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.annotation = ast.copy_location(ast.Constant(None), node)  # A field must have one.
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.annotation = None
        return node


def compile_module(source: Path) -> Module:
    """Compile a file that lies below a folder of `sys.path`."""
    # A folder of packages may lie inside the standard library's, so the last one counts.
    place = max(n for n, folder in enumerate(sys.path) if source.is_relative_to(folder))
    file = source.relative_to(sys.path[place]).as_posix()
    text = b"" if file in _DOCSTRING_FILES else source.read_bytes()
    program = DropAnnotations().visit(ast.parse(text)) if file.startswith("ethosuc/") else text
    return Module(place, file, marshal.dumps(compile(program, file, "exec", dont_inherit=True)))


def write_modules(path: Path, modules: Iterable[Module]) -> None:
    index: Index = {}
    code = bytearray()
    for module in modules:
        name = module.file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        index[name] = (module.place, module.file, len(code), len(code) + len(module.code))
        code += module.code
    header = marshal.dumps(index)
    path.write_bytes(len(header).to_bytes(LENGTH_BYTES) + header + code)


def library_in_use(bytecode: Path) -> list[Path]:
    """Import the compiler, and return the files of the standard library that this takes."""
    sys.meta_path.insert(0, BytecodeImporter(bytecode.read_bytes()))
    import_module("ethosuc.cli.worker")
    import_module("ethosuc.pipeline")
    specs = [getattr(module, "__spec__", None) for module in sys.modules.values()]
    from_files = [spec for spec in specs if spec and isinstance(spec.loader, SourceFileLoader)]
    return sorted({Path(spec.origin) for spec in from_files if spec.name != "launch"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, fromfile_prefix_chars="@")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--packages", nargs="*", default=[], help="the folders of packages")
    parser.add_argument("--sources", type=Path, nargs="+", required=True)
    given = parser.parse_args()
    add_packages(given.packages)
    try:
        modules = [compile_module(source.absolute()) for source in given.sources]
        write_modules(given.output, modules)
        modules += map(compile_module, library_in_use(given.output))
    except (ImportError, SyntaxError) as error:
        sys.exit(
            f"Python {platform.python_version()} on {sys.platform} {platform.machine()} cannot run "
            "ethosuc with these packages. Check the version, os and cpu that its toolchain or its "
            f"ethosu.python tag states. The cause: {error}"
        )
    write_modules(given.output, modules)


if __name__ == "__main__":
    main()
