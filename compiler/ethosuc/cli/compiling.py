"""What `compile` and `bundle` do, whichever parser read the command line.

A cache hit runs through here, so the compiler, and with it NumPy, is imported only on a miss.
"""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ethosuc.cache.store import Entry, open_cache
from ethosuc.cli.inputs import load_target, read_model_file
from ethosuc.cli.output import check_files, write_files
from ethosuc.cli.parameters import ACCELERATOR, MEMORY_SYSTEM
from ethosuc.errors import EthosucError
from ethosuc.names import c_identifier
from ethosuc.options import Options
from ethosuc.target.types import Target

_Compiler = Callable[[Mapping[str, bytes], Target, Options], Entry]


def run_compile(model: str, values: Mapping[str, Any]) -> None:
    """Compile a file. `values` has each of `parameters.COMPILE` by name."""
    name = values["name"] or _default_name(model)
    # The model's key is "", which no member of a bundle can have.
    _run(_compile_model, {"": model}, {**values, "name": name})


def run_bundle(members: Sequence[str], values: Mapping[str, Any]) -> None:
    """Compile each `PATH` or `NAME=PATH`. `values` has each of `parameters.BUNDLE` by name."""
    paths: dict[str, str] = {}
    for member in members:
        named = None if os.path.exists(member) else re.fullmatch(r"(\w+)=(.+)", member)
        name, path = named.groups() if named else (_default_name(member), member)
        # Macros are in upper case, and so is many a file system.
        if name.lower() in (taken.lower() for taken in [*paths, values["name"]]):
            raise EthosucError(
                f"the name {name!r} is used twice in the bundle. Give the model another, as in "
                f"{name}_2={path}."
            )
        paths[name] = path
    _run(_compile_bundle, paths, values)


def print_warnings(warnings: Sequence[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def _default_name(path: str) -> str:
    return c_identifier(os.path.splitext(os.path.basename(path))[0])


def _run(compiler: _Compiler, paths: Mapping[str, str], values: Mapping[str, Any]) -> None:
    target = load_target(**{p.name: values[p.name] for p in (ACCELERATOR, *MEMORY_SYSTEM)})
    options = Options(**{key: values[key] for key in Options._fields if values[key] is not None})
    models = {name: read_model_file(path) for name, path in paths.items()}
    if values["no_cache"]:
        entry = compiler(models, target, options)
    else:
        entry = _cached(compiler, models, target, options, values["cache_dir"])

    folder = "output" if values["output_dir"] is None else values["output_dir"]
    if values["check"]:
        check_files(folder, entry.files)
    else:
        write_files(folder, entry.files, [*paths.values(), *values["config"]])
    if entry.dump:
        print(entry.dump)
    print_warnings(entry.warnings)
    if not values["quiet"]:
        verb = "Up to date" if values["check"] else "Written"
        print(f"{entry.summary}\n{verb} in {folder}: {' '.join(entry.files)}")


def _cached(
    compiler: _Compiler,
    models: Mapping[str, bytes],
    target: Target,
    options: Options,
    cache_dir: str | None,
) -> Entry:
    from ethosuc.cache.key import compilation_key

    cache, key = open_cache(cache_dir), compilation_key(models, target, options)
    entry = cache.load(key)
    if entry is None:
        entry = compiler(models, target, options)
        cache.store(key, entry)
    return entry


def _compile_model(models: Mapping[str, bytes], target: Target, options: Options) -> Entry:
    from ethosuc.cli.summary import model_summary
    from ethosuc.pipeline import compile_model

    result = compile_model(models[""], target, options)
    summary = model_summary(options.name, result.compiled)
    return Entry(dict(result.files), result.warnings, summary, result.compiled.dump)


def _compile_bundle(models: Mapping[str, bytes], target: Target, options: Options) -> Entry:
    from ethosuc.cli.summary import bundle_summary
    from ethosuc.pipeline import compile_bundle

    result = compile_bundle(models, target, options)
    summary = bundle_summary(options.name, target, result)
    dumps = [f"model {name}\n{each.dump}" for name, each in result.compiled.items() if each.dump]
    return Entry(dict(result.files), result.warnings, summary, "\n".join(dumps))
