"""One operator as the file has it, with the checks that converting it needs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.frontends.flatbuffer import Table, damaged
from ethosuc.graph.attributes import Attributes
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Operator, Tensor
from ethosuc.graph.text import format_tensor

NARROW = (DType.INT8, DType.INT16)
INTEGERS = (*NARROW, DType.INT32)
MOVABLE = (DType.BOOL, *INTEGERS)

_MOST_LISTED = 8


class Entry(NamedTuple):
    kind: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    table: Table | None  # Its attributes.
    tensors: list[Tensor]  # The graph's, to which constants may be added.

    @property
    def output(self) -> Tensor:
        return self.tensors[self.outputs[0]]

    @property
    def settings(self) -> Table:
        if self.table is None:
            raise self.invalid("attributes")
        return self.table

    def operands(self, count: int) -> list[Tensor]:
        """Return the inputs, which must be that many, with one output."""
        self.require(len(self.inputs) == count and len(self.outputs) == 1, "number of operands")
        return [self.tensors[index] for index in self.inputs]

    def require(self, condition: bool, what: str) -> None:
        if not condition:
            raise self.invalid(what)

    def require_types(self, tensors: Sequence[Tensor], allowed: Sequence[DType]) -> None:
        """Require one type for all of `tensors`."""
        dtype = tensors[0].dtype
        self.require(dtype in allowed and all(each.dtype is dtype for each in tensors), "types")

    def require_shape(self, shape: Sequence[int]) -> None:
        if self.output.shape != tuple(shape):
            raise self.invalid(f"output shape: its inputs give {list(shape)}")

    def integers(self, position: int, count: int, what: str) -> list[int]:
        """Return an input that acts as a setting."""
        tensor = self.tensors[self.inputs[position]]
        if tensor.data is None:
            raise self.cannot_run(
                f"Its {what} must be constant.", "Export the model without the dynamic extension."
            )
        self.require(tensor.data.size == count and tensor.dtype is not DType.BOOL, what)
        values: list[int] = tensor.data.ravel().tolist()
        return values

    def zero_point(self, position: int, of: Tensor, unsigned: bool = False) -> int:
        """Only 8-bit tensors may have any zero point."""
        (value,) = self.integers(position, 1, "zero point")
        self.require(self.tensors[self.inputs[position]].dtype is of.dtype, "zero point")
        if unsigned:
            value %= 256**of.dtype.size_bytes
        self.require(
            of.dtype is DType.INT8 or value == 0 or value == 2**15 * unsigned, "zero point"
        )
        return value

    def numbers(self, slot: int, count: int, what: str, least: int) -> tuple[int, ...]:
        values = self.settings.numbers(slot, "i")
        self.require(len(values) == count and min(values, default=least) >= least, what)
        return values

    def axis(self, of: Tensor) -> int:
        axis: int = self.settings.scalar(0, "i")
        self.require(0 <= axis < len(of.shape), "axis")
        return axis

    def constant(self, values: object, dtype: DType = DType.INT32) -> int:
        """Add a tensor for an operand that TFLite's form of the operator has."""
        data = np.array(values, dtype.value)
        self.tensors.append(Tensor(f"{self.output.name}/setting", dtype, data.shape, data=data))
        return len(self.tensors) - 1

    def as_kind(self, kind: str, *inputs: int, attributes: Attributes = None) -> Operator:
        return Operator(kind, inputs, self.outputs, attributes)

    def as_tosa(self, input_count: int, attributes: Attributes) -> Operator:
        return Operator(f"tosa.{self.kind}", self.inputs[:input_count], self.outputs, attributes)

    def invalid(self, what: str) -> EthosucError:
        return damaged(f"{self.kind} has the wrong {what}\n{self._listing()}")

    def cannot_run(self, constraint: str, remedy: str) -> EthosucError:
        return EthosucError(
            f"tosa.{self.kind} cannot run on the NPU. {constraint}\n{self._listing()}\n{remedy}"
        )

    def _listing(self) -> str:
        return "\n".join(
            f"    {role} {position}: {format_tensor(self.tensors[index])}"
            for role, indices in (("input", self.inputs), ("output", self.outputs))
            for position, index in enumerate(indices[:_MOST_LISTED])
        )


Converter = Callable[[Entry], Operator]
