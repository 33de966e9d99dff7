"""The kernels of elementwise operators, alone and in chains."""

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.chains import parts_of
from ethosuc.graph.dtype import DType
from ethosuc.outputs.c.kernels import binary, unary
from ethosuc.outputs.c.kernels.costs import conversion_instructions
from ethosuc.outputs.c.kernels.elements import one_loop
from ethosuc.outputs.c.kernels.lanes import SCALAR, TYPE_NAMES
from ethosuc.outputs.c.kernels.loops import Kernel
from ethosuc.outputs.c.kernels.statements import Counted, Lines
from ethosuc.outputs.c.text import single
from ethosuc.outputs.conversions import conversion_of, inverse_of

FORMULAS = unary.FORMULAS | binary.FORMULAS


def _elementwise(node: BoundOperator) -> Lines:
    return one_loop(node, parts_of(node.operator), FORMULAS)


def _conversion(node: BoundOperator) -> Lines:
    """Floats go through the runtime's conversions.h, which has no need to watch for subnormals."""
    conversion = conversion_of(node)
    if conversion is None or not conversion.scale:
        return _elementwise(node)
    x, out, scale = conversion.source, conversion.result, single(conversion.scale)
    if x.dtype == DType.FLOAT32:
        stored = TYPE_NAMES[out.dtype], out.zero_point, scale, *map(single, inverse_of(out))
        call = SCALAR.call("ethosuc_quantize", x.elements, "in0", "out0", *stored)
    else:
        stored = TYPE_NAMES[x.dtype], x.zero_point, scale
        call = SCALAR.call("ethosuc_dequantize", x.elements, "in0", *stored, "out0")
    return [Counted([f"{call};"], conversion_instructions(x, out))]


def _select(node: BoundOperator) -> Lines:
    """The older operator may take one condition for each row."""
    condition, out = node.input(0), node.output()
    if len(condition.shape) == 1 < len(out.shape):
        rows = condition._replace(shape=condition.shape + (1,) * (len(out.shape) - 1))
        node = node._replace(graph=node.graph._replace(tensors=(rows, *node.graph.tensors[1:])))
    return _elementwise(node)


KERNELS: dict[str, Kernel] = {
    **dict.fromkeys([*FORMULAS, "CHAIN"], _elementwise),
    **dict.fromkeys(("QUANTIZE", "DEQUANTIZE"), _conversion),
    "SELECT": _select,
}
