"""Finds an operator's kernel, and makes a C function of its body."""

import re
from typing import NamedTuple

from ethosuc.errors import EthosucError
from ethosuc.graph.model import Graph, Operator
from ethosuc.outputs.c.kernels import (
    binary,
    convolution,
    detection,
    indexing,
    movement,
    normalisation,
    reduction,
    resize,
    svdf,
    unary,
)
from ethosuc.outputs.c.kernels.loops import NoKernelError, need
from ethosuc.outputs.c.text import c_type, indented, qualifier
from ethosuc.outputs.c.user_functions import UserFunctions
from ethosuc.placement.node import Node

_NUMERIC = binary, convolution, normalisation, reduction, resize, svdf, unary
KERNELS = {
    kind: kernel
    for family in (*_NUMERIC, indexing, movement)
    for kind, kernel in family.KERNELS.items()
}


class Function(NamedTuple):
    """A C function, yet to be named. Operators that give equal ones share a definition."""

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


def call_for(operator: Operator, graph: Graph, user_functions: UserFunctions) -> Call:
    node, header = Node(graph, operator), "arithmetic"
    try:
        if operator.kind != "CUSTOM":
            need(operator.kind in KERNELS, "")
            body = KERNELS[operator.kind](node)
        elif detection.is_detection(node):
            body, header = detection.detection(node), "detection"
        else:
            body = user_functions.call(node)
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
