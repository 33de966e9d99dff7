"""Finds an operator's kernel, and makes a C function of its body."""

from __future__ import annotations

import importlib
import math
import re
from typing import NamedTuple

from ethosuc.errors import EthosucError
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED
from ethosuc.graph.model import ABSENT, Graph, Operator
from ethosuc.graph.semantics.errata import Remedy, erratum_for
from ethosuc.outputs.c.kernels.loops import WEIGHTED, Kernel, Lines, NoKernelError, need
from ethosuc.outputs.c.text import c_type, indented, is_integer, qualifier
from ethosuc.outputs.c.user_functions import UserFunctions
from ethosuc.outputs.conversions import conversion_of

# Each is imported only if those before it lack the kernel, so the commonest come first.
FAMILIES = (
    *("unary", "binary", "movement", "indexing", "reduction", "normalisation", "convolution"),
    *("resize", "svdf", "volumes"),
)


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

    def definition(self, name: str) -> list[str]:
        result = "ethosuc_status" if self.fails else "void"
        heading = f"ETHOSUC_KERNEL {result} {name}({', '.join(self.parameters) or 'void'}) {{"
        ends_open = self.fails and not self.body[-1].startswith("return ")
        return [heading, *indented([*self.body, *["return ETHOSUC_OK;"] * ends_open]), "}"]


class Call(NamedTuple):
    function: Function
    arguments: tuple[tuple[str, int], ...]  # The pointer type and the tensor of each parameter.
    header: str  # Of the runtime, that the function needs.


def _alone(graph: Graph, operator: Operator) -> BoundOperator:
    """Return the operator with just its tensors, less the scales that some floats are left with."""
    indices = operator.inputs + operator.outputs
    tensors = (graph.tensors[index] for index in indices)
    operands = tuple(t if is_integer(t.dtype) else t._replace(quantization=None) for t in tensors)
    places = tuple(ABSENT if index == ABSENT else place for place, index in enumerate(indices))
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
                _need_scales(node)
            return kernel(node), "conversions" if conversion_of(node) else "arithmetic"
    raise NoKernelError


def call_for(operator: Operator, graph: Graph, user_functions: UserFunctions) -> Call:
    node = _alone(graph, operator)
    try:
        body, header = _body(node, user_functions)
    except NoKernelError as case:
        result = f" (it makes {node.output().name!r})" if operator.outputs else ""
        subject = f"{operator.kind} {case}" if str(case) else "it"
        raise EthosucError(
            f"{operator.kind} stays on the CPU{result}, and --runtime direct has no kernel for "
            f"{subject}. Use --runtime tflm, or --emit tflite,json if you need no C."
        ) from None
    mentioned = set(re.findall(r"\b(?:in|out)\d+\b|\breturn\b", "\n".join(body)))
    operands = {}
    for role, indices in (("in", operator.inputs), ("out", operator.outputs)):
        for position, index in enumerate(indices):
            if f"{role}{position}" in mentioned:
                tensor = graph.tensors[index]
                pointer = f"{qualifier(role, tensor)}{c_type(tensor.dtype)} *"
                operands[f"{role}{position}"] = pointer, index
    parameters = tuple(pointer + name for name, (pointer, _) in operands.items())
    function = Function(operator.kind.lower(), parameters, tuple(body), "return" in mentioned)
    return Call(function, tuple(operands.values()), header)
