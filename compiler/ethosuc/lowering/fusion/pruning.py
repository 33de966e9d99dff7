"""Leaves out channels that nothing depends on.

Training with weight decay often leaves a convolution with no weight at all for some of its inputs.
The layers before it then need not compute, store or carry weights for those channels.
"""

from __future__ import annotations

import numpy as np

from ethosuc.lowering.fusion.uses import Uses
from ethosuc.lowering.scales import scales_of_channels
from ethosuc.lowering.tiling import THIN_DEPTH
from ethosuc.lowering.view import covers
from ethosuc.npu.commands import BRICK_DEPTH
from ethosuc.npu.primitives import Op, Primitive, View
from ethosuc.numerics.integer import Integers

_CHANNELWISE = frozenset((Op.DEPTHWISE, Op.MAX_POOL, Op.AVERAGE_POOL, Op.SUM_POOL))


def prune_channels(uses: Uses) -> None:
    # From the end, since a layer with fewer outputs may need fewer inputs too.
    for position in reversed(uses.positions()):
        step = uses.steps[position]
        if isinstance(step, Primitive) and step.op is Op.CONV and step.weights is not None:
            kept = _needed_inputs(step)
            if kept is not None and (path := _producers(uses, position, step)):
                _prune(uses, [(position, step), *path], kept)


def _needed_inputs(step: Primitive) -> Integers | None:
    """Return the channels to keep, in whole bricks or microblocks, unless that is all of them."""
    weights = step.weights
    assert weights is not None
    depth = weights.shape[3]
    # A glance at one output's weights rules out nearly every layer.
    if (
        depth <= THIN_DEPTH
        or np.count_nonzero(weights[0, 0, 0]) > (depth - 1) // THIN_DEPTH * THIN_DEPTH
    ):
        return None
    is_needed = weights.any(axis=(0, 1, 2))
    count = max(int(np.count_nonzero(is_needed)), 1)
    count += -count % (
        BRICK_DEPTH if count > THIN_DEPTH and depth % BRICK_DEPTH == 0 else THIN_DEPTH
    )
    if count >= depth:
        return None
    return np.sort(np.argsort(~is_needed, kind="stable")[:count])


def _producers(uses: Uses, position: int, step: Primitive) -> list[tuple[int, Primitive]]:
    """Return the steps back to the convolution that makes a step's channels, if for it alone."""
    path = []
    while isinstance(step.ifm, View):
        buffer = step.ifm.buffer
        if uses.readers[buffer] != {position} or len(uses.writers[buffer]) != 1:
            break
        (position,) = uses.writers[buffer]
        writer = uses.steps[position]
        if not isinstance(writer, Primitive) or writer.reorder != "HWC" or writer.coded_weights:
            break
        if not (uses.is_private(buffer) and covers(writer.ofm, uses.buffers[buffer])):
            break
        depth = uses.buffers[buffer].shape.depth
        if not (_takes_whole_pixels(step.ifm, depth) and _takes_whole_pixels(writer.ofm, depth)):
            break
        step = writer
        path.append((position, step))
        if step.op is Op.CONV:
            return path
        if step.op not in _CHANNELWISE:
            break
    return []


def _takes_whole_pixels(view: View, depth: int) -> bool:
    pixel_bytes = depth * view.dtype.size_bytes
    return view.shape.depth == depth and not any(distance % pixel_bytes for distance in view[3:6])


def _prune(uses: Uses, path: list[tuple[int, Primitive]], kept: Integers) -> None:
    """Narrow every map on a path from a convolution back to the one before it."""

    def narrowed(view: View) -> View:
        offset, stride_y, stride_x = (n // view.shape.depth * len(kept) for n in view[3:6])
        shape = view.shape._replace(depth=len(kept))
        return View(view.buffer, view.dtype, shape, offset, stride_y, stride_x, view.zero_point)

    for index, (position, step) in enumerate(path):
        assert isinstance(step.ifm, View)
        if index < len(path) - 1:
            step = step._replace(ifm=narrowed(step.ifm))
        weights, scales = step.weights, step.channel_scales
        if index == 0:
            assert weights is not None
            step = step._replace(weights=weights[..., kept])
        else:
            step = step._replace(
                ofm=narrowed(step.ofm),
                weights=None if weights is None else weights[kept],
                channel_scales=scales and scales_of_channels(scales, kept),
            )
            buffer = uses.buffers[step.ofm.buffer]
            uses.buffers[step.ofm.buffer] = buffer._replace(
                shape=buffer.shape._replace(depth=len(kept))
            )
        uses.replace(position, step)
