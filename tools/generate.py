"""Rewrite what is made from the source: the build rules' options and the manual's references.

A test fails while any of it is stale. In a page, only the text between the markers is ours.
"""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import get_args
from unicodedata import ucd_3_2_0

from ethosuc import Options, compile_model, resolve_target
from ethosuc.cli import parameters
from ethosuc.cli.parameters import Parameter
from ethosuc.names import without_accents
from ethosuc.operators.manual import operators_markdown
from ethosuc.options import Emit
from ethosuc.target.board import board_names
from ethosuc.target.types import ACCELERATORS

ROOT = Path(__file__).resolve().parents[1]
NOTICE = "Made from {} by `make generate`. Do not edit."
SAMPLE_MODEL = "examples/model/stripes.tflite"
SECTION = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)

# The size of the fast memory is a fact of the board, so an `ethosu_target` takes it too.
_CACHE_SIZE = [p for p in parameters.OPTIONS if p.name == "arena_cache_size"]
TARGET = [parameters.ACCELERATOR, *parameters.MEMORY_SYSTEM, *_CACHE_SIZE]
OPTIONS = [p for p in parameters.OPTIONS if p not in TARGET]
# A rule's attribute is either a name or a label. The macros take both as `board`.
_BOARD_FILE = Parameter("board_file", "Your own board's .ini file, in place of `board`.", "FILE")
BAZEL_TARGET = [*TARGET, _BOARD_FILE]
# Bazel does its own caching and placing of outputs. CMake handles OUTPUT_DIR itself.
CMAKE_OPTIONS = [*OPTIONS, *(p for p in parameters.DELIVERY if p.name != "output_dir")]


def is_list(parameter: Parameter) -> bool:
    return parameter.repeats or parameter.is_list


def short_name(parameter: Parameter) -> str:
    return "accelerator" if parameter == parameters.ACCELERATOR else parameter.name


def bazel_type(parameter: Parameter) -> str:
    if parameter == _BOARD_FILE:
        return "label"
    if parameter.metavar in (None, "FILE"):
        return "label_list" if parameter.metavar else "bool"
    return "string_list" if is_list(parameter) else "string"


@cache
def extensions_by_format() -> dict[str, list[str]]:
    """Return the extensions of each format's files, which a compilation shows."""
    model, target = (ROOT / SAMPLE_MODEL).read_bytes(), resolve_target("ethos-u55-128")
    results = {name: compile_model(model, target, Options(emit=(name,))) for name in get_args(Emit)}
    return {name: [Path(file).suffix[1:] for file in r.files] for name, r in results.items()}


def bazel_options() -> str:
    def attribute(p: Parameter) -> str:
        extras = {
            "config": "allow_files = True, ",
            "accelerator": 'values = [""] + ACCELERATORS, ',
            "board": 'values = [""] + BOARDS, ',
            "board_file": "allow_single_file = True, ",
        }
        arguments = f"{extras.get(short_name(p), '')}doc = {json.dumps(p.help)}"
        return f'    "{short_name(p)}": attr.{bazel_type(p)}({arguments}),\n'

    accelerators = "".join(f'    "{name}",\n' for name in ACCELERATORS)
    constants = {
        "SWITCHES": [p.name for p in OPTIONS if p.metavar is None],
        "LISTS": [p.name for p in (*TARGET, *OPTIONS) if is_list(p)],
        "DEFAULT_FORMATS": Options().emit,
        "EXTENSIONS": {name: e[0] for name, e in extensions_by_format().items() if name != "c"},
    }
    return (
        f'"""{NOTICE.format("cli/parameters.py")}"""\n\nACCELERATORS = [\n{accelerators}]\n\n'
        f"BOARDS = {json.dumps(board_names())}\n\n"
        f"TARGET_ATTRS = {{\n{''.join(map(attribute, BAZEL_TARGET))}}}\n\n"
        f"OPTION_ATTRS = {{\n{''.join(map(attribute, OPTIONS))}}}\n\n"
    ) + "".join(f"{name} = {json.dumps(value)}\n" for name, value in constants.items())


def bazel_names() -> str:
    """Return the rule for C names in Starlark: its own source, less the annotations."""
    parts = [
        f'"""{NOTICE.format("ethosuc/names.py")}"""',
        'load(":unicode.bzl", "checksum", "without_accents")',
    ]
    for node in ast.parse(read("compiler/ethosuc/names.py")).body:
        match node:
            case ast.FunctionDef(name="c_identifier" | "is_device" | "_is_reserved"):
                node.returns = None
                for argument in node.args.args:
                    argument.annotation = None
                parts.append(ast.unparse(node))
            case ast.Assign():
                parts.append(ast.unparse(node))
    return "\n\n".join(parts) + "\n"


def bazel_accents() -> str:
    """Return the part of Unicode's tables that bears on a C name, since Starlark has none."""
    letters_by_spelling: dict[str, list[str]] = {}
    # Every Python has Unicode 3.2, so the file does not depend on which one makes it.
    for letter in (c for c in map(chr, range(0x80, 0x10000)) if ucd_3_2_0.name(c, None)):
        spelling = without_accents(letter)
        if not spelling or any(map(str.isascii, spelling)):
            letters_by_spelling.setdefault(spelling, []).append(letter)
    table = {spelling: " ".join(letters) for spelling, letters in letters_by_spelling.items()}
    heading = f'"""{NOTICE.format("the Unicode database")}"""'
    return f"{heading}\n\nLETTERS_BY_SPELLING = {json.dumps(table, ensure_ascii=False)}\n"


def cmake_options() -> str:
    variables = {"ACCELERATORS": list(ACCELERATORS), "DEFAULT_FORMATS": list(Options().emit)}
    variables |= {f"EXTENSIONS_{name}": e for name, e in extensions_by_format().items()}
    for group, members in (("TARGET", TARGET), ("OPTION", CMAKE_OPTIONS)):
        for p in members:
            kind = "SWITCHES" if p.metavar is None else "LISTS" if is_list(p) else "VALUES"
            variables.setdefault(f"{group}_{kind}", []).append(p.name.upper())
    lines = [f'set(_ETHOSUC_{k} "{";".join(v)}" CACHE INTERNAL "")' for k, v in variables.items()]
    return "\n".join([f"# {NOTICE.format('cli/parameters.py')}", *lines, ""])


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def usage(word: str, parameter: Parameter) -> str:
    choices = (parameter.metavar or "").split("|")
    return " or ".join([f"`{word} {choices[0]}".strip() + "`", *(f"`{c}`" for c in choices[1:])])


def compile_options() -> str:
    return table(["Option", "Meaning"], ((usage(p.flag, p), p.help) for p in parameters.COMPILE))


def cmake_reference() -> str:
    parts = []
    for file in ("models.cmake", "tests.cmake"):
        for comment in re.findall(r"#\[\[\n(.*?)\]\]\n", read(f"cmake/{file}"), re.DOTALL):
            signature, _, text = comment.partition("\n\n")
            parts.append(
                f"### {signature.partition('(')[0]}\n\n```text\n{signature}\n```\n\n{text}"
            )
    for title, members in (("Target", TARGET), ("Option", CMAKE_OPTIONS)):
        rows = [(usage(short_name(p).upper(), p).replace(",...", "..."), p.help) for p in members]
        parts.append(f"### {title} keywords\n\n{table(['Keyword', 'Meaning'], rows)}")
    return "\n".join(parts)


def bazel_reference() -> str:
    public = re.findall(r"^(\w+) = _", read("bazel_rules/defs.bzl"), re.MULTILINE)
    found = dict(starlark_definitions())
    titles = {name: name for name in public} | {"_python": "ethosu.python"}
    parts = [f"### {title}\n\n{describe(found[name])}" for name, title in titles.items()]
    for title, members in (("Target", BAZEL_TARGET), ("Option", OPTIONS)):
        rows = [(f"`{short_name(p)}`", bazel_type(p).replace("_", " "), p.help) for p in members]
        parts.append(f"### {title} attributes\n\n{table(['Attribute', 'Type', 'Meaning'], rows)}")
    return "\n".join(parts)


def starlark_definitions() -> Iterator[tuple[str, ast.FunctionDef | ast.Call]]:
    """Starlark's syntax is a subset of Python's."""
    for path in sorted((ROOT / "bazel_rules").rglob("*.bzl")):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            match node:
                case ast.FunctionDef():
                    yield node.name, node
                case ast.Assign(targets=[ast.Name(name)], value=ast.Call() as call):
                    yield name, call


def describe(node: ast.FunctionDef | ast.Call) -> str:
    """Return the Markdown for a macro, or for a rule, provider or tag class."""
    if isinstance(node, ast.FunctionDef):
        text, _, arguments = (ast.get_docstring(node) or "").partition("\n\nArgs:\n")
        rows = re.findall(r"^  (\S+): (.*)", arguments, re.MULTILINE)
    else:
        text = text_of(node)
        (members,) = (k.value for k in node.keywords if k.arg in ("attrs", "fields"))
        dicts = [inner for inner in ast.walk(members) if isinstance(inner, ast.Dict)]
        pairs = [pair for d in dicts for pair in zip(d.keys, d.values, strict=True)]
        rows = [(text_of(key), text_of(value)) for key, value in pairs if key]
    named = [(f"`{name}`", meaning) for name, meaning in rows]
    return f"{text}\n\n{table(['Name', 'Meaning'], named)}" if rows else f"{text}\n"


def text_of(node: ast.expr) -> str:
    """Return the value of a string, a sum of strings, or a call's `doc`."""
    match node:
        case ast.BinOp():
            return text_of(node.left) + text_of(node.right)
        case ast.Call():
            return text_of(next(k.value for k in node.keywords if k.arg == "doc"))
    return str(ast.literal_eval(node))


def read(path: str) -> str:
    return (ROOT / path).read_text(encoding="utf-8")


def generated_files() -> dict[str, str]:
    sections = {f.__name__: f for f in (compile_options, bazel_reference, cmake_reference)}
    pages = {
        page: SECTION.sub(lambda match: match[1] + sections[match[2]]() + match[3], read(page))
        for page in ("docs/bazel.md", "docs/cli.md", "docs/cmake.md")
    }
    return pages | {
        "bazel_rules/private/accents.bzl": bazel_accents(),
        "bazel_rules/private/names.bzl": bazel_names(),
        "bazel_rules/private/options.bzl": bazel_options(),
        "cmake/private/options.cmake": cmake_options(),
        "docs/operators.md": operators_markdown(list(ACCELERATORS.values())),
    }


if __name__ == "__main__":
    for name, text in generated_files().items():
        (ROOT / name).write_text(text, encoding="utf-8", newline="\n")
