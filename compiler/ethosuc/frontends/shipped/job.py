"""An NPU job that stands alone: its runtime gives it regions, and copies tensors in and out."""

import itertools
import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from ethosuc.frontends.flatbuffer import damaged
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import MOST_BYTES, Quantization

# The regions of Vela's `--separate-io-regions` and `--separate-persistent-region`.
INPUTS_REGION, OUTPUTS_REGION, PERSISTENT_REGION = 3, 4, 5
SCRATCH_REGION, FAST_SCRATCH_REGION = 1, 2

_MOST_AXES = 16
_WRITABLE_REGIONS = range(1, 8)
_SIGNED_TYPES = {1: DType.INT8, 2: DType.INT16, 4: DType.INT32, 8: DType.INT64}


class RawTensor(NamedTuple):
    """An input, an output or a variable, which lies densely at an offset in a region."""

    dtype: DType
    shape: tuple[int, ...]
    region: int
    offset: int
    quantization: Quantization | None = None
    is_typed: bool = False  # Otherwise the file gives only the sizes of the elements and axes.
    first_value: bytes | None = None  # Of a variable, if the file has one.

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.size_bytes

    @property
    def place(self) -> slice:
        return slice(self.offset, self.offset + self.size_bytes)


class RawJob(NamedTuple):
    payload: bytes
    weights: bytes
    scratch_bytes: int
    fast_bytes: int | None  # None if the file does not say.
    inputs: tuple[RawTensor, ...]
    outputs: tuple[RawTensor, ...]
    variables: tuple[RawTensor, ...] = ()
    # What the file records of its making, with the keys of a compiled .tflite's own record.
    provenance: Mapping[str, Any] = MappingProxyType({})

    @property
    def region_bytes(self) -> dict[int, int]:
        """The size of each region that the job may write."""
        sizes = {SCRATCH_REGION: self.scratch_bytes, FAST_SCRATCH_REGION: self.fast_bytes or 0}
        for tensor in (*self.inputs, *self.outputs, *self.variables):
            if tensor.region > FAST_SCRATCH_REGION:
                end = tensor.place.stop + -tensor.place.stop % 16
                sizes[tensor.region] = max(sizes.get(tensor.region, 0), end)
        return sizes


def packed_offsets(sizes_bytes: Sequence[int]) -> list[int]:
    """Return where tensors start that lie one after another in a region, each on 16 bytes."""
    return [0, *itertools.accumulate(size + -size % 16 for size in sizes_bytes)][:-1]


def is_possible_shape(shape: Sequence[int]) -> bool:
    if len(shape) > _MOST_AXES or min(shape, default=0) < 0:
        return False
    return math.prod(filter(None, shape)) <= MOST_BYTES


def untyped_tensor(axes: list[int], element_bytes: int, region: int, offset: int) -> RawTensor:
    """Return a tensor from the numbers that both formats store, which pad a shape with ones.

    One of those is kept in front, as the batch.
    """
    if element_bytes not in _SIGNED_TYPES or not is_possible_shape(axes):
        raise damaged(f"a tensor has the shape {axes[:16]} and elements of {element_bytes} bytes")
    first = next((axis for axis, size in enumerate(axes) if size != 1), len(axes))
    return RawTensor(_SIGNED_TYPES[element_bytes], tuple(axes[max(first - 1, 0) :]), region, offset)


def checked(job: RawJob) -> RawJob:
    """Return the job, having checked that its tensors lie within regions of a possible size.

    NumPy stores an empty string as one zero, so that stands for no weights.
    """
    sizes = job.region_bytes
    if min(sizes.values()) < 0 or sum(sizes.values()) > MOST_BYTES:
        raise damaged(f"its regions have {', '.join(f'{size:,}' for size in sizes.values())} bytes")
    for tensor in (*job.inputs, *job.outputs, *job.variables):
        is_inside = 0 <= tensor.offset <= tensor.place.stop <= sizes.get(tensor.region, 0)
        if tensor.region not in _WRITABLE_REGIONS or not is_inside:
            raise damaged(
                f"a tensor of {tensor.size_bytes:,} bytes at offset {tensor.offset:,} does not fit "
                f"region {tensor.region}"
            )
    return job._replace(weights=b"") if job.weights == b"\0" else job
