"""Folds a convolution that only selects channels into the weights of the one that reads them."""

import numpy as np

from ethosuc.lowering.fusion.uses import Uses, same_elements
from ethosuc.lowering.view import covers
from ethosuc.npu.primitives import Kernel, Op, Primitive, View


def fold_selections(uses: Uses) -> None:
    for position in uses.positions():
        selection = uses.steps[position]
        if isinstance(selection, Primitive) and selects_channels(selection):
            _fold(uses, position, selection)


def selects_channels(step: Primitive) -> bool:
    """Return whether a primitive is a convolution that only chooses among its channels."""
    scales, weights = step.channel_scales, step.weights
    if scales is None or weights is None or scales.shifts[0] or step.op is not Op.CONV:
        return False
    return bool(
        step.kernel == Kernel()
        and not (step.table or step.clamp or step.ifm.zero_point or step.ofm.zero_point)
        and step.ifm.dtype is step.ofm.dtype
        and step.upscale == "none"
        and step.reorder == "HWC"
        and not (scales.biases.any() or scales.shifts.any() or (scales.multipliers != 1).any())
        # Each channel is taken once, and whole.
        and (np.abs(weights).sum(axis=(1, 2, 3)) == 1).all()
        and weights.min() >= 0
        and weights.sum(axis=0).max() == 1
    )


def _fold(uses: Uses, position: int, selection: Primitive) -> None:
    buffer, origin = selection.ofm.buffer, selection.ifm
    assert isinstance(origin, View) and selection.weights is not None
    if len(uses.readers[buffer]) != 1 or not covers(selection.ofm, uses.buffers[buffer]):
        return
    (at,) = uses.readers[buffer]
    reader = uses.steps[at]
    if not isinstance(reader, Primitive) or reader.op is not Op.CONV or reader.weights is None:
        return
    if not isinstance(reader.ifm, View) or not same_elements(reader.ifm, selection.ofm):
        return
    if not uses.is_private(buffer) or not uses.is_settled(origin.buffer):
        return
    outputs, height, width, picked = reader.weights.shape
    added_products = outputs * height * width * (origin.shape.depth - picked)
    if reader.ofm.buffer == origin.buffer or added_products > 2 * origin.shape.depth * picked:
        return
    weights = np.zeros((outputs, height, width, origin.shape.depth), reader.weights.dtype)
    weights[..., selection.weights.reshape(picked, -1).argmax(axis=1)] = reader.weights
    ifm = origin._replace(dtype=reader.ifm.dtype, zero_point=reader.ifm.zero_point)
    uses.remove(position)
    uses.replace(at, reader._replace(ifm=ifm, weights=weights))
