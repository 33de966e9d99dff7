"""Compares the results of each layer that has weights, since final outputs can hide a fault.

A compiled file does not say where its inner tensors are, and a compiler may cut a layer into
stripes, reorder or drop its channels, or fuse what follows into it. But each of the layer's sums
must still be rescaled by the layer's own factor, which the source gives and the simulator sees.
So both sides count how often each factor yields each value. Neither order nor place matters.

Where both sides rescale equally many sums by a factor, their counts must be the same. Where they
do not, the compiler has left work out or added some, and a difference would prove nothing.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Model, Operator
from ethosuc.graph.semantics.scales import activation_range
from ethosuc.graph.state import has_state
from ethosuc.graph.text import operator_title
from ethosuc.graph.tosa import Tosa
from ethosuc.simulator.layout import Array
from ethosuc.verify.compiled_file import Key

# The position of each kind's data. Its weights are input 1.
_DATA_INPUTS = {
    "BATCH_MATMUL": 0,
    "CONV_2D": 0,
    "DEPTHWISE_CONV_2D": 0,
    "FULLY_CONNECTED": 0,
    "SVDF": 0,
    "TRANSPOSE_CONV": 2,
}
_SVDF_STATE = 4
_TOSA_SUMS = ("tosa.CONV2D", "tosa.DEPTHWISE_CONV2D", "tosa.MATMUL", "tosa.TRANSPOSE_CONV2D")
_NARROW = (DType.INT8, DType.UINT8, DType.INT16)
_CLAMPS = ("RELU", "RELU6", "RELU_N1_TO_1")

# How far a multiplier may stray from its factor. Kernels derive some in single precision, and
# keep only 15 bits for 16-bit data.
_PRECISION, _INT16_PRECISION = 2.0**-22, 2.0**-14
_VALUE_BITS = 18  # Hold any 16-bit value less its zero point.
_VALUE_OFFSET = 1 << (_VALUE_BITS - 1)


class Layer(NamedTuple):
    title: str
    factors: Array  # From sums to results: one, or one for each channel.
    precision: float
    zero_point: int
    limits: tuple[int, int]  # The least and the greatest stored result.
    history: int = 1  # An SVDF's state holds so many results in a row, of which the last is new.

    def centred(self, stored: Array) -> Array:
        """Return results less their zero point, with a column for each factor."""
        newest = stored.reshape(-1, self.history)[:, -1]
        return newest.reshape(-1, self.factors.size).astype(np.int32) - self.zero_point


class LayerResult(NamedTuple):
    """One layer over all inferences."""

    title: str
    values: int  # How many were compared; 0 if the compiled model was not seen to compute it.
    difference: int  # Some value is at least this many steps off.
    varies: bool  # Whether different inputs gave different values.


def layers_of(model: Model) -> dict[Key, Layer]:
    """Return each layer that sums products and rescales them, by the tensor of its results."""
    layers = {}
    for number, graph in enumerate(model.graphs):
        sums = {each.outputs[0] for each in graph.operators if each.kind in _TOSA_SUMS}
        for operator in graph.operators:
            layer = None
            if operator.kind in _DATA_INPUTS:
                layer = _tflite_layer(graph, operator)
            elif operator.kind == "tosa.RESCALE" and operator.inputs[0] in sums:
                layer = _tosa_layer(graph, operator)
            if layer:
                layers[number, _results(operator)] = layer
    return layers


def _results(operator: Operator) -> int:
    return operator.inputs[_SVDF_STATE] if operator.kind == "SVDF" else operator.outputs[0]


def _tflite_layer(graph: Graph, operator: Operator) -> Layer | None:
    data = graph.tensors[operator.inputs[_DATA_INPUTS[operator.kind]]]
    weights, result = graph.tensors[operator.inputs[1]], graph.tensors[_results(operator)]
    if not (data.has_one_scale and result.has_one_scale and weights.quantization):
        return None
    factors = data.scale * np.array(weights.quantization.scales) / result.scale
    if not result.elements or factors.size not in (1, *result.shape[-1:]):
        return None
    activation = getattr(operator.attributes, "activation", "NONE")
    history = 1
    if operator.kind == "SVDF":
        activation, history = "NONE", graph.tensors[operator.inputs[2]].shape[-1]
    return Layer(
        f"{operator_title(operator)} '{graph.tensors[operator.outputs[0]].name}'",
        factors,
        _INT16_PRECISION if data.dtype is DType.INT16 else _PRECISION,
        result.zero_point,
        activation_range(activation if activation in _CLAMPS else "NONE", result),
        history,
    )


def _tosa_layer(graph: Graph, rescale: Operator) -> Layer | None:
    assert isinstance(rescale.attributes, Tosa)
    settings, result = rescale.attributes.result, graph.tensors[rescale.outputs[0]]
    if result.dtype not in _NARROW or settings.unsigned:
        return None
    factors = np.array([np.ldexp(multiplier, -shift) for multiplier, shift in settings.scales])
    limits = result.dtype.minimum, result.dtype.maximum
    return Layer(f"RESCALE '{result.name}'", factors, _PRECISION, settings.zero_point, limits)


def affected_by(model: Model, titles: Collection[str]) -> set[Key]:
    """Return the tensors of the layers, among others, that may depend on some kinds of operator."""
    # State and calls can carry a value back to any operator.
    if titles and (len(model.graphs) > 1 or has_state(model)):
        return set(layers_of(model))
    affected: set[Key] = set()
    for number, graph in enumerate(model.graphs):
        for operator in graph.operators:
            inputs = {(number, index) for index in operator.inputs}
            if operator_title(operator) in titles or inputs & affected:
                affected.update((number, index) for index in operator.outputs)
    return affected


class Groups:
    """The source's factors, with those too close to tell apart as one group."""

    def __init__(self, by_tensor: Mapping[Key, Layer]) -> None:
        self.layers = by_tensor
        layers = list(by_tensor.values())
        owners = np.repeat(np.arange(len(layers)), [layer.factors.size for layer in layers])
        factors = np.concatenate([layer.factors for layer in layers])
        margins = np.abs(factors) * np.array([layer.precision for layer in layers])[owners]
        order = np.argsort(factors - margins)
        owners = owners[order]
        starts, stops = (factors - margins)[order], (factors + margins)[order]
        firsts = np.flatnonzero(starts > np.r_[-np.inf, np.maximum.accumulate(stops)[:-1]])
        self._starts, self._stops = starts[firsts], np.maximum.reduceat(stops, firsts)
        # Values are compared within the limits that all of a group's layers let through.
        limits = np.array([np.subtract(layer.limits, layer.zero_point) for layer in layers])
        lows, highs = limits[owners].clip(-_VALUE_OFFSET, _VALUE_OFFSET - 1).T
        self._lows = np.maximum.reduceat(lows, firsts)
        self._highs = np.minimum.reduceat(highs, firsts)
        # A fault spreads to later layers, so a group cannot blame any before its last.
        self.last_layers = np.maximum.reduceat(owners, firsts)

    def __len__(self) -> int:
        return len(self._starts)

    def find(self, factors: Array) -> Array:
        """Return each factor's group, or -1 if the source has no such factor."""
        groups = np.searchsorted(self._starts, factors, side="right") - 1
        return np.where(factors <= self._stops[groups], groups, -1)

    def codes(self, factors: Array, values: Array) -> Array:
        """Return one number for each value, which also tells its group. Others are left out."""
        groups = self.find(np.atleast_1d(factors))
        values = values.reshape(-1, groups.size)
        if groups.min() < 0:
            values, groups = values[:, groups >= 0], groups[groups >= 0]
        codes: Array = np.minimum(np.maximum(values, self._lows[groups]), self._highs[groups])
        codes += (groups << _VALUE_BITS) + _VALUE_OFFSET
        return codes.ravel()


class Histogram(NamedTuple):
    codes: Array  # In rising order.
    counts: Array

    def totals(self, size: int, weights: Array | int = 1) -> Array:
        """Return the sum of the counts in each of so many groups."""
        return np.bincount(self.codes >> _VALUE_BITS, self.counts * weights, size)

    def equals(self, other: "Histogram") -> bool:
        return np.array_equal(self.codes, other.codes) and np.array_equal(self.counts, other.counts)


class Tally:
    """What the layers of one side have given, as a histogram for each inference."""

    def __init__(self, groups: Groups) -> None:
        self.histograms: list[Histogram] = []
        self.groups = groups
        self._pending = [np.zeros(0, np.int64)]

    def add(self, factors: Array, values: Array) -> None:
        """Count rescaled values that have no zero point. The last axis is that of `factors`."""
        self._pending.append(self.groups.codes(factors, values))

    def end_inference(self) -> None:
        # Sorting is most of the work, and takes half as long in 32 bits.
        dtype = np.min_scalar_type(len(self.groups) << _VALUE_BITS)
        codes = np.concatenate(self._pending, dtype=dtype, casting="unsafe")
        distinct, counts = np.unique(codes, return_counts=True)
        self.histograms.append(Histogram(distinct.astype(np.int64), counts))
        del self._pending[1:]

    def agrees_with(self, other: "Tally") -> bool:
        """Tell whether the inferences that both have counted gave the same."""
        pairs = zip(self.histograms, other.histograms, strict=False)
        return all(ours.equals(theirs) for ours, theirs in pairs)


def compare_layers(
    expected: Tally, actual: Tally, excused: Collection[Key]
) -> tuple[LayerResult, ...]:
    """Return a result for each of the source's layers, in its order."""
    groups = expected.groups
    size = len(groups)
    counts = np.array([each.totals(size) for each in expected.histograms])
    comparable = (counts == [each.totals(size) for each in actual.histograms]).all(axis=0)
    comparable &= counts.any(axis=0)
    differences = np.zeros(size, np.int64)
    for wanted, got in zip(expected.histograms, actual.histograms, strict=True):
        _note_differences(differences, _within(wanted, comparable), _within(got, comparable))
    sums = np.array([each.totals(size, each.codes) for each in expected.histograms])
    varies = (sums != sums[0]).any(axis=0)

    results = []
    for number, (key, layer) in enumerate(groups.layers.items()):
        own = groups.find(layer.factors)
        own = np.unique(own[(own >= 0) & comparable[own] & (key not in excused)])
        blamed = own[groups.last_layers[own] == number]
        difference = int(differences[blamed].max(initial=0))
        results.append(
            LayerResult(layer.title, int(counts[:, own].sum()), difference, bool(varies[own].any()))
        )
    return tuple(results)


def _within(histogram: Histogram, groups: Array) -> Histogram:
    kept = groups[histogram.codes >> _VALUE_BITS]
    return Histogram(histogram.codes[kept], histogram.counts[kept])


def _note_differences(differences: Array, wanted: Histogram, got: Histogram) -> None:
    """Pair both sides' values in rising order, which is the pairing that differs least."""
    if wanted.equals(got):
        return
    ends = np.cumsum(wanted.counts), np.cumsum(got.counts)
    ranks = np.concatenate(ends)  # Of the last value in each run of equal ones.
    first, second = (
        side.codes[np.searchsorted(end, ranks)]
        for side, end in zip((wanted, got), ends, strict=True)
    )
    np.maximum.at(differences, first >> _VALUE_BITS, np.abs(first - second))
