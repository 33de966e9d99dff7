"""Finds the operators whose result is a function of one tensor, element by element."""

from collections.abc import Callable, Sequence
from typing import Any

from ethosuc.graph.model import ABSENT, Operator, Tensor
from ethosuc.numerics.lookup import Lookup

Evaluate = Callable[[Operator, Sequence[Tensor], Sequence[Any]], Any]


def lookup_of(
    operator: Operator,
    tensors: Sequence[Tensor],
    known: Callable[[int], Lookup[int] | None],
    evaluate: Evaluate,
) -> Lookup[int] | None:
    """Return an elementwise operator's result as a lookup, if its operands allow that.

    Each must be a constant of one value, or a lookup that is `known` by its tensor. All of those
    must have one root, of the result's size. `evaluate` applies the operator to arrays.
    """
    constants, operands = {}, []
    for position, index in enumerate(operator.inputs):
        data = None if index == ABSENT else tensors[index].data
        if (operator.kind, position) == ("tosa.TABLE", 1):
            if data is None:
                return None
            constants[position] = data
        elif data is not None and data.size and (data == data.flat[0]).all():
            constants[position] = data.ravel()[:1]
        elif operand := known(index):
            operands.append(operand)
        else:
            return None
    roots = {operand.root for operand in operands}
    if len(roots) != 1 or tensors[min(roots)].elements != tensors[operator.outputs[0]].elements:
        return None

    def compute(*values: Any) -> Any:
        varying = iter(values)
        inputs = range(len(operator.inputs))
        return evaluate(
            operator, tensors, [constants[n] if n in constants else next(varying) for n in inputs]
        )

    return Lookup(min(roots), compute, operands)
