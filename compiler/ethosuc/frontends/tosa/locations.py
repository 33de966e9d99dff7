"""Where in the user's own model each operator of a TOSA file came from, if that is recorded."""

import json
import re

from ethosuc.frontends.flatbuffer import root_table

# Slots of TOSA's schema.
_REGIONS = _BLOCKS = _OPERATORS = 1
_OUTPUTS, _LOCATION, _TEXT = 4, 5, 0

_FRAME = re.compile(r'File "([^"]*)", line (\d+)')
_LIBRARY_FOLDERS = frozenset(("executorch", "torch", "torchao"))
_MLIR_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"(:\d+)?')


def locations_of(data: bytes) -> dict[str, str]:
    """Return a short text for each operator that has a location, by the name of its result."""
    locations = {}
    for region in root_table(data).tables(_REGIONS):
        for block in region.tables(_BLOCKS):
            operators = block.columns(_OPERATORS)
            rows = operators.rows_with(_LOCATION)
            texts = operators.tables(_LOCATION, rows).texts(_TEXT) if rows else []
            for row, text in zip(rows, texts, strict=True):
                if location := _from_executorch(text) if text[:1] == "{" else _from_mlir(text):
                    locations.update(dict.fromkeys(operators[row].texts(_OUTPUTS), location))
    return locations


def _from_mlir(text: str) -> str:
    """Return the first name, or file and line, of a location such as `loc("dense/MatMul")`."""
    if not text.startswith("loc("):
        return text
    found = _MLIR_STRING.search(text)
    return "".join(found.groups("")) if found else ""


def _from_executorch(text: str) -> str:
    """Return the innermost module and the user's line, from the JSON of ExecuTorch's debug mode."""
    try:
        origin = json.loads(text)["torch_info"]
        parts = _module(origin.get("nn_module_stack")), _line(origin.get("stack_trace"))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ""  # A location is only a comment, and never a reason to refuse a model.
    return " at ".join(filter(None, parts))


def _module(stack: object) -> str:
    if not isinstance(stack, dict) or not stack:  # A sentence stands in for one that is unknown.
        return ""
    path, module_class = list(stack.values())[-1]
    class_name = module_class.rpartition(".")[2]
    return f"{path} ({class_name})" if path else str(class_name)


def _line(trace: object) -> str:
    frames = _FRAME.findall("\n".join(trace)) if isinstance(trace, list) else []
    for path, line in reversed(frames):
        *folders, name = re.split(r"[/\\]", path)
        if _LIBRARY_FOLDERS.isdisjoint(folders[-4:]):
            return f"{name}:{line}"
    return ""
