"""Tensors, operators, graphs and models. Everything refers to a tensor by its index in the graph.

Operators have TFLite's names and operand orders, with these additions:

    TABLE        (x, constant of 256 entries) -> y: y = entries[x - minimum of x's type]
    READ_STATE   (state) -> value
    WRITE_STATE  (value) -> state
"""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ethosuc.graph.attributes import Attributes, Calls
from ethosuc.graph.dtype import DType

ABSENT = -1  # An optional operand that was left out.
MOST_BYTES = 2**31 - 1  # Of a tensor or an arena: a plan's offsets are int32, whatever the NPU.
_NARROW = (DType.INT8, DType.UINT8, DType.INT16)


class Quantization(NamedTuple):
    """A real value is scale * (stored - zero point), with one pair or one per index of `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0


class Tensor(NamedTuple):
    name: str
    dtype: DType
    shape: tuple[int, ...]
    quantization: Quantization | None = None
    data: np.ndarray[Any, Any] | None = None  # Read-only, in the tensor's type and shape.
    # Set for a tensor that keeps its contents between inferences. Tensors with the same number,
    # in any graph, are the same bytes. A reset fills int8 with its zero point and others with 0.
    state: int | None = None
    shape_signature: tuple[int, ...] | None = None
    is_dynamic: bool = False  # Its size depends on values, so `shape` is only a placeholder.
    is_scratch: bool = False  # A custom operator's input that nothing writes: its working memory.

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.size_bytes

    @property
    def has_one_scale(self) -> bool:
        """Tell whether the tensor is 8- or 16-bit, with one scale that is positive and finite."""
        scales = self.quantization.scales if self.quantization else ()
        return self.dtype in _NARROW and len(scales) == 1 and 0 < scales[0] < math.inf

    @property
    def scale(self) -> float:
        """Return the tensor's first scale, or 1 for plain numbers."""
        return self.quantization.scales[0] if self.quantization else 1.0

    @property
    def zero_point(self) -> int:
        """Return the tensor's first zero point, or 0 for plain numbers."""
        return self.quantization.zero_points[0] if self.quantization else 0

    @property
    def reach(self) -> int:
        """Return the largest magnitude that an element can have once its zero point is removed."""
        return max(self.zero_point - self.dtype.minimum, self.dtype.maximum - self.zero_point)


class Operator(NamedTuple):
    kind: str  # "CONV_2D", "CUSTOM", ...
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    attributes: Attributes = None
    intermediates: tuple[int, ...] = ()
    # What the file said beyond the above, for writing a CPU operator back unchanged.
    encoding: object = None

    @property
    def calls(self) -> tuple[int, ...]:
        """Return the indices of the graphs that the operator runs."""
        return self.attributes.graphs if isinstance(self.attributes, Calls) else ()


class Graph(NamedTuple):
    name: str
    tensors: tuple[Tensor, ...]
    operators: tuple[Operator, ...]  # In an order in which they can run.
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    witnesses: tuple[int, ...] = ()  # Inner tensors that last as outputs do, for the self-test.


class Signature(NamedTuple):
    key: str
    graph: int
    inputs: tuple[tuple[str, int], ...]  # Name and tensor.
    outputs: tuple[tuple[str, int], ...]


class RowFeed(NamedTuple):
    """Says that the first graph's first input arrives a few rows at a time."""

    source: int  # The tensor whose rows the caller gives.
    axis: int  # Of the rows.


class Model(NamedTuple):
    graphs: tuple[Graph, ...]  # The first is the one that an inference runs.
    signatures: tuple[Signature, ...] = ()
    metadata: tuple[tuple[str, bytes], ...] = ()
    description: str = ""
    is_tosa: bool = False  # Then nothing can stay on the CPU.
    # Where in the user's own model a tensor is computed, by its name, if the file records that.
    locations: Mapping[str, str] = MappingProxyType({})
    row_feed: RowFeed | None = None
