"""What lowering hands to scheduling: for each graph, buffers and the steps that use them."""

from collections.abc import Mapping
from typing import NamedTuple

from ethosuc.graph.model import Operator
from ethosuc.npu.primitives import Primitive, Shape
from ethosuc.placement.types import PlacedModel


class Buffer(NamedTuple):
    """A buffer is some bytes that primitives address through views.

    The shape says where rows and pixels begin. Scheduling can free a buffer row by row, or keep
    only a ring of it, if every view follows those rows.
    """

    name: str
    shape: Shape
    element_bytes: int
    data: bytes | None = None  # The contents of a constant.
    state: int | None = None  # As in `Tensor.state`.
    region: int | None = None  # Its own, if it is the caller's: see `--separate-io`.

    @property
    def size_bytes(self) -> int:
        return self.shape.height * self.shape.width * self.shape.depth * self.element_bytes


class Job(NamedTuple):
    """A job is one run of the NPU.

    Scheduling may reorder its primitives, but two that use the same buffer keep their order if
    either writes it. A primitive's output never overlaps its inputs, except exactly in place.
    """

    primitives: tuple[Primitive, ...]  # Never empty.
    inputs: tuple[int, ...]  # Graph tensors, not constants, with every state that it uses.
    outputs: tuple[int, ...]  # Graph tensors that later steps or the caller read.


class Program(NamedTuple):
    buffers: tuple[Buffer, ...]
    steps: tuple[Job | Operator, ...]  # An operator here runs on the CPU.
    # The packed buffer of each tensor that is seen outside a job: the graph's and the jobs' inputs
    # and outputs, and CPU operators' operands other than constants. No two tensors share one,
    # and no other buffer is used by two steps, unless it is a constant.
    tensor_buffers: Mapping[int, int]


class LoweredModel(NamedTuple):
    placed: PlacedModel
    programs: tuple[Program, ...]  # One for each graph.
