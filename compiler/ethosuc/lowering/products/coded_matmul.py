"""A product of two computed matrices as a convolution, on an NPU that has no MATMUL.

Such an NPU's MACs take their second operand only as a stream of weights, so the NPU writes that
stream itself, with a byte for each weight. A byte cannot hold every value less its zero point, so
the value is cut into terms, and each term meets its own copy of the first operand.
"""

import functools
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.elementwise.borders import fill, pad
from ethosuc.lowering.elementwise.expressions import look_up_bytes
from ethosuc.lowering.scales import scales_of_channels
from ethosuc.lowering.view import feature_map
from ethosuc.npu.arrays import ceil_div, round_up
from ethosuc.npu.mlw import plain
from ethosuc.npu.mlw.format import MAX_SLICE_INDICES, codes_of
from ethosuc.npu.primitives import ChannelScales, Kernel, Op, Primitive
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale
from ethosuc.numerics.integer import Integers

# A stream takes a microblock of outputs at a time, and for each of them a run of inputs.
_RUN = 8
# Inputs beyond one slice would make the order depend on the block. So slices become taps instead,
# as many as one sub-kernel has; with more than that, a convolution makes just one microblock.
_SLICE, _MAX_TAPS = 32, 8
# Below these, writing the stream takes longer than multiplying element by element.
_LEAST_ROWS, _LEAST_PRODUCTS = 8, 8192
_AMPLE_STREAM_BYTES = 12288


class _Inputs(NamedTuple):
    """The convolution sums over zeros, since a stream must open with one, and then each term."""

    terms: int
    depth: int  # Of a term, in whole runs.

    @property
    def zeros(self) -> int:
        return _SLICE - self.terms * self.depth % _SLICE

    @property
    def total(self) -> int:
        return self.zeros + self.terms * self.depth


def is_worth_coding(builder: Builder, out: StridedView, b: StridedView) -> bool:
    rows, columns = out.shape[-2:]
    return (
        builder.features.coded_weights
        and min(rows, columns) >= _LEAST_ROWS
        and rows * columns * b.shape[-1] >= _LEAST_PRODUCTS
        and _inputs_for(b).total * builder.features.microblock_depth <= MAX_SLICE_INDICES
    )


def convolve_matrices(
    builder: Builder,
    out: StridedView,
    a: StridedView,
    b: StridedView,
    biases: Integers | None,
    scale: Scale = UNIT_SCALE,
    **fields: Any,
) -> None:
    """Write out[m, n] = scale * (biases[n] + the sum over k of a[m, k] * b[n, k])."""
    (rows, columns), inputs = out.shape, _inputs_for(b)
    taps = inputs.total // _SLICE if inputs.total <= _SLICE * _MAX_TAPS else 1
    # The cores take the columns in turn.
    cores, group = builder.features.cores, builder.features.microblock_depth
    # The blocks of an attention all multiply by the same keys and values.
    parts = [_part(b, core, columns, cores) for core in range(cores)]
    shares = [
        builder.once(partial(_in_walking_order, builder, p, inputs), p, "walk") for p in parts
    ]
    zeros, multipliers, shifts = np.array([0, *scale], np.int64)[:, None].repeat(columns, axis=1)
    scales = ChannelScales(
        zeros if biases is None else biases.astype(np.int64), multipliers, shifts
    )
    groups, step = shares[0].shape[0], _groups_at_once(shares[0].shape[0], cores * group, inputs)
    for first in range(0, groups, step):
        channels = slice(first * cores * group, min((first + step) * cores * group, columns))
        parts = [_part(share, first, first + step) for share in shares]
        streams = builder.once(partial(_streams, builder, parts, inputs), b, "streams", first)
        if not first:  # Only now, when what the streams were made from may be dead.
            x = _repeated(builder, a, inputs).reshape((rows, taps, inputs.total // taps))
        convolution = Primitive(
            Op.CONV,
            feature_map(out.slice(1, channels.start, channels.stop - channels.start)),
            feature_map(x.transpose((1, 0, 2))),
            kernel=Kernel(taps, 1),
            channel_scales=scales_of_channels(scales, channels),
            coded_weights=feature_map(streams),
            source=builder.source,
            **fields,
        )
        builder.emit(convolution)


def _inputs_for(b: StridedView) -> _Inputs:
    return _Inputs(ceil_div(b.reach, plain.MAX_MAGNITUDE), round_up(b.shape[-1], _RUN))


def _part(matrix: StridedView, start: int, stop: int, step: int = 1) -> StridedView:
    return matrix.slice(0, start, len(range(matrix.shape[0])[start:stop:step]), step)


def _groups_at_once(groups: int, group_columns: int, inputs: _Inputs) -> int:
    if inputs.total > _SLICE * _MAX_TAPS:
        return 1
    return ceil_div(groups, ceil_div(groups * group_columns * inputs.total, _AMPLE_STREAM_BYTES))


def _repeated(builder: Builder, a: StridedView, inputs: _Inputs) -> StridedView:
    """Return a copy of each row for each term. What lies between them meets only zero weights."""
    rows, depth = a.shape
    repeated = builder.temporary((rows, inputs.total), a.dtype, a.zero_point)
    start = 0
    for term_start in range(inputs.zeros, inputs.total, inputs.depth):
        if start < term_start:
            fill(builder, repeated.slice(1, start, term_start - start), a.zero_point, a)
        builder.copy(repeated.slice(1, term_start, depth), a)
        start = term_start + depth
    if start < inputs.total:
        fill(builder, repeated.slice(1, start, inputs.total - start), a.zero_point, a)
    return repeated


def _streams(builder: Builder, shares: Sequence[StridedView], inputs: _Inputs) -> StridedView:
    """Return each core's stream, end to end."""
    row_weights = builder.features.microblock_depth * inputs.total
    sizes_bytes = [plain.stream_bytes(share.shape[0] * row_weights) for share in shares]
    streams = builder.temporary((sum(sizes_bytes),), DType.UINT8)
    for core, share in enumerate(shares):
        if share.elements:
            stream = streams.slice(0, sum(sizes_bytes[:core]), sizes_bytes[core])
            _write_stream(builder, stream, share, inputs)
    return streams


def _in_walking_order(builder: Builder, b: StridedView, inputs: _Inputs) -> StridedView:
    """Return (microblocks of outputs, runs of inputs, the run of each output in turn)."""
    group, depth = builder.features.microblock_depth, inputs.depth
    groups = ceil_div(b.shape[0], group)
    if b.shape != (groups * group, depth):
        b = pad(builder, b, (0, 0), (groups * group, depth), b.zero_point)
    # One copy puts the runs of all outputs side by side. The rest of the order is only a view.
    runs = builder.pack(b.reshape((groups * group, depth // _RUN, _RUN)).transpose((1, 0, 2)))
    return runs.reshape((depth // _RUN, groups, group * _RUN)).transpose((1, 0, 2))


def _write_stream(
    builder: Builder, stream: StridedView, values: StridedView, inputs: _Inputs
) -> None:
    groups, runs, run_bytes = values.shape
    count = groups * inputs.total // _RUN * run_bytes
    weights = stream.slice(0, plain.LEAD_BYTES, count).reshape(
        (groups, inputs.total // _RUN, run_bytes)
    )
    fill(builder, weights.slice(1, 0, inputs.zeros // _RUN), 0, values.as_type(DType.UINT8))
    # One copy writes both ends. The weights that it covers at the far one are written later.
    opening = plain.opening(count)
    ends = np.frombuffer(opening + plain.ENDING.rjust(len(opening)), np.uint8).reshape(2, -1)
    places = stream.restride(ends.shape, (stream.elements - len(opening), 1))
    builder.copy(places, builder.constant(ends))
    for term, entries in enumerate(_term_codes(values.dtype, values.zero_point)):
        start = inputs.zeros // _RUN + term * runs
        look_up_bytes(builder, weights.slice(1, start, runs), values, entries)


@functools.lru_cache(512)
def _term_codes(dtype: DType, zero_point: int) -> tuple[bytes, ...]:
    """Return, for each term, the byte of the stream that each stored value becomes."""
    rest, tables = np.arange(dtype.minimum, dtype.maximum + 1) - zero_point, []
    while np.count_nonzero(rest):
        term = np.minimum(np.maximum(rest, -plain.MAX_MAGNITUDE), plain.MAX_MAGNITUDE)
        tables.append(codes_of(term).astype(np.uint8).tobytes())
        rest -= term
    return tuple(tables)
