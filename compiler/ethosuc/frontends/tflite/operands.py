"""An operator's tensors, as the rules that check it ask for them."""

from collections.abc import Sequence
from typing import Any

from ethosuc.frontends.tflite.schema import Encoding
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Operator, Tensor

Shape = tuple[int, ...]


class MisfitError(Exception):
    """An operator's tensors or settings do not fit what it does. The text says how."""


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise MisfitError(complaint)


def axis_within(axis: int, rank: int) -> int:
    """Return an axis counted from the front."""
    require(-rank <= axis < rank, f"it names axis {axis} of a tensor with {rank}")
    return axis % rank


class Operands:
    def __init__(self, operator: Operator, tensors: Sequence[Tensor]) -> None:
        self.kind = operator.kind
        self.attributes: Any = operator.attributes  # Each rule knows its operator's type.
        self.options = operator.encoding.options if isinstance(operator.encoding, Encoding) else {}
        self.inputs = [None if index == ABSENT else tensors[index] for index in operator.inputs]
        self.outputs = [tensors[index] for index in operator.outputs]

    def optional(self, position: int) -> Tensor | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def tensor(self, position: int) -> Tensor:
        tensor = self.optional(position)
        if tensor is None:
            raise MisfitError(f"input {position} is missing")
        return tensor

    def shape(self, position: int = 0, rank: int | None = None) -> Shape:
        shape = self.tensor(position).shape
        if rank is not None and len(shape) != rank:
            raise MisfitError(f"input {position} must have {rank} axes")
        return shape

    def integers(self, position: int, count: int | None = None) -> list[int] | None:
        """Return an operand of sizes or axes, flattened; None if only an inference tells it."""
        tensor = self.tensor(position)
        if tensor.dtype not in (DType.INT32, DType.INT64):
            raise MisfitError(f"input {position} must be int32 or int64")
        if count is not None:
            self.sized(position, count)
        return None if tensor.data is None else list(tensor.data.ravel().tolist())

    def array(self, position: int, *shape: int) -> list[int] | None:
        """As `integers`, for an operand that must have exactly this shape."""
        if self.shape(position) != shape:
            raise MisfitError(f"input {position} must have the shape {list(shape)}")
        return self.integers(position)

    def sized(self, position: int, count: int) -> None:
        """Check the size of an input, if it is there."""
        tensor = self.optional(position)
        if tensor is not None and tensor.elements != count:
            raise MisfitError(f"input {position} must have {count} elements")

    def same_type(self, *positions: int) -> None:
        """Check that these inputs and all outputs have one type."""
        dtype = self.tensor(positions[0]).dtype
        for tensor in (*map(self.tensor, positions), *self.outputs):
            if tensor.dtype is not dtype:
                raise MisfitError(
                    f"{tensor.name!r} must be {dtype.value}, like input {positions[0]}"
                )
