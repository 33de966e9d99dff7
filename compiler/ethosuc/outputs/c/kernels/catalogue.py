"""Finds an operator's kernel, and makes a C function of its body."""

import importlib
import math
import re
from typing import NamedTuple

from ethosuc.errors import EthosucError
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.chains import chain_of, parts_of
from ethosuc.graph.dtype import QUANTISED
from ethosuc.graph.model import ABSENT, Graph, Operator
from ethosuc.graph.semantics.errata import Remedy, erratum_for
from ethosuc.outputs.c.kernels.costs import instructions_of_call
from ethosuc.outputs.c.kernels.loops import WEIGHTED, Kernel, NoKernelError, need
from ethosuc.outputs.c.kernels.statements import Lines, source_lines
from ethosuc.outputs.c.text import c_type, is_integer, qualifier
from ethosuc.outputs.c.user_functions import UserFunctions

# Each is imported only if those before it lack the kernel, so the commonest come first.
FAMILIES = (
    *("elementwise", "movement", "indexing", "reduction", "normalisation", "convolution"),
    *("resize", "svdf", "volumes"),
)


_MOST_NAMED_KINDS = 3  # In the name of a chain's kernel.
_SCALE_FREE = ("movement", "indexing", "resize")


def kernels_of(family: str) -> dict[str, Kernel]:
    kernels: dict[str, Kernel] = importlib.import_module(f"{__package__}.{family}").KERNELS
    return kernels


class Function(NamedTuple):
    """This C function has no name yet. Operators that give equal ones share a definition."""

    stem: str
    parameters: tuple[str, ...]
    body: tuple[str, ...]
    fails: bool  # Whether it returns a status.
    instructions: int  # An estimate for one call.

    @property
    def computes_floats(self) -> bool:
        """Tell whether its results depend on how strictly the C compiler treats floats."""
        return any("float" in line or "ethosuc_unfused" in line for line in self.body)

    def definition(self, name: str) -> list[str]:
        result = "ethosuc_status" if self.fails else "void"
        heading = f"ETHOSUC_KERNEL {result} {name}({', '.join(self.parameters) or 'void'}) {{"
        ends_open = self.fails and not self.body[-1].startswith("  return ")
        return [heading, *self.body, *["  return ETHOSUC_OK;"] * ends_open, "}"]


class Call(NamedTuple):
    function: Function
    arguments: tuple[tuple[str, int], ...]  # The pointer type and the tensor of each parameter.
    header: str  # Of the runtime, that the function needs.


def _alone(graph: Graph, operator: Operator) -> BoundOperator:
    """Return the operator with just its tensors, less the scales that some floats are left with."""
    inner = [part.outputs[0] for part in parts_of(operator)[:-1]]
    indices = (*operator.inputs, *operator.outputs, *inner)
    tensors = (graph.tensors[index] for index in indices)
    operands = tuple(t if is_integer(t.dtype) else t._replace(quantization=None) for t in tensors)
    places = tuple(ABSENT if index == ABSENT else place for place, index in enumerate(indices))
    if inner:
        place_of = dict(zip(indices, places, strict=True)).__getitem__
        parts = (
            part._replace(inputs=(*map(place_of, part.inputs),), outputs=(place_of(*part.outputs),))
            for part in parts_of(operator)
        )
        operator = chain_of(list(parts))
    else:
        count = len(operator.inputs)
        operator = operator._replace(inputs=places[:count], outputs=places[count:])
    return BoundOperator(graph._replace(tensors=operands), operator)


def _need_scales(node: BoundOperator) -> None:
    for index in node.operator.inputs + node.operator.outputs:
        tensor = node.graph.tensors[index]
        if index != ABSENT and tensor.quantization and tensor.dtype in QUANTISED:
            scales, zero_points, _ = tensor.quantization
            # A channel of weights that are all zero may have a scale of zero.
            usable = all(0 <= scale < math.inf for scale in scales) and any(scales)
            need(usable, f"with a scale of {tensor.scale} on {tensor.name!r}")
            fits = (
                tensor.dtype.minimum <= min(zero_points) <= max(zero_points) <= tensor.dtype.maximum
            )
            need(fits, f"with a zero point of {tensor.zero_point} on {tensor.name!r}")
            per_channel = len(scales) > 1 and (index != 1 or node.kind not in WEIGHTED)
            need(not per_channel, f"with a scale for each channel of {tensor.name!r}")


def _body(node: BoundOperator, user_functions: UserFunctions) -> tuple[Lines, str]:
    """Return the function's body, and the header that it needs."""
    if node.kind == "CUSTOM":
        from ethosuc.outputs.c.kernels.detection import detection, is_detection

        if is_detection(node):
            return detection(node), "detection"
        return user_functions.call(node), "arithmetic"
    # Only a model that came compiled still has such an operator. Our RELU6 and PAD are right.
    erratum = erratum_for(node, only_restating=True)
    if erratum and erratum.remedy not in (Remedy.RELU_FIRST, Remedy.FILLER):
        raise EthosucError(
            f"{node.kind} {node.output().name!r} stays on the CPU, where the reference "
            f"{erratum.fault} ({erratum.case}). Compile the source of this model instead."
        )
    for family in FAMILIES:
        if kernel := kernels_of(family).get(node.kind):
            if family not in _SCALE_FREE:
                for part in parts_of(node.operator):
                    _need_scales(BoundOperator(node.graph, part))
            return kernel(node), "conversions" if family == "elementwise" else "rows"
    raise NoKernelError


def call_for(operator: Operator, graph: Graph, user_functions: UserFunctions) -> Call:
    parts = parts_of(operator)
    if parts[-1].kind == "CUSTOM":  # Detection takes the bytes that its chain would dequantise.
        sources = {part.outputs[0]: part.inputs[0] for part in parts[:-1]}
        operator = parts[-1]._replace(inputs=tuple(sources.get(i, i) for i in parts[-1].inputs))
    node = _alone(graph, operator)
    try:
        statements, header = _body(node, user_functions)
    except NoKernelError as case:
        for part in parts if len(parts) > 1 else ():
            call_for(part, graph, user_functions)  # The part at fault names itself.
        result = f" (it makes {node.output().name!r})" if operator.outputs else ""
        subject = f"{operator.kind} {case}" if str(case) else "it"
        raise EthosucError(
            f"{operator.kind} stays on the CPU{result}, and --runtime direct has no kernel for "
            f"{subject}. Use --runtime tflm, or --emit tflite,json if you need no C."
        ) from None
    body = tuple(source_lines(statements, "  "))
    mentioned = set(re.findall(r"\b(?:in|out)\d+\b|\breturn\b", "\n".join(body)))
    operands = {}
    for role, indices in (("in", operator.inputs), ("out", operator.outputs)):
        for position, index in enumerate(indices):
            if f"{role}{position}" in mentioned:
                tensor = graph.tensors[index]
                pointer = f"{qualifier(role, tensor)}{c_type(tensor.dtype)} *"
                operands[f"{role}{position}"] = pointer, index
    parameters = tuple(pointer + name for name, (pointer, _) in operands.items())
    kinds = list(dict.fromkeys(part.kind for part in parts_of(operator)))
    stem = "_".join(kinds if len(kinds) <= _MOST_NAMED_KINDS else [kinds[0], "to", kinds[-1]])
    work = round(instructions_of_call(statements, len(parameters)))
    function = Function(stem.lower(), parameters, body, "return" in mentioned, work)
    return Call(function, tuple(operands.values()), header)
