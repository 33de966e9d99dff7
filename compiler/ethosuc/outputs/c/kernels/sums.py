"""The statements that start, extend and store a sum of products.

Where the terms of an integer sum lie in long rows, Helium works along those. Otherwise it makes
four outputs at a time, which also keeps a sum of floats in the reference's order.
"""

from collections.abc import Sequence

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import EIGHT_BIT, QUANTISED, DType
from ethosuc.graph.semantics.scales import product_factor
from ethosuc.graph.semantics.sums import (
    bias_position,
    data_position,
    has_64_bit_sums,
    largest_sum,
    largest_weighted_sum,
    layer_multipliers,
)
from ethosuc.numerics.fixed_point import Scale
from ethosuc.outputs.c.kernels.lanes import SCALAR, Lanes, Place
from ethosuc.outputs.c.kernels.loops import (
    WEIGHTED,
    centred,
    linear,
    need,
    need_types,
    needs_long_sums,
    stored,
)
from ethosuc.outputs.c.kernels.rows import MOST_WIDE_STRIDE, dot_product, wide_dot_product
from ethosuc.outputs.c.kernels.statements import Lines, loop, table
from ethosuc.outputs.c.text import double

TYPES = (DType.FLOAT32, *QUANTISED)
_BIAS_TYPES = {
    **dict.fromkeys(QUANTISED, (DType.INT32,)),
    DType.INT16: (DType.INT32, DType.INT64),
    DType.FLOAT32: (DType.FLOAT32,),
}
_SHORTEST_ROW = 8


class Sum:
    """An operator's sums, each of runs of `depth` terms. `c` is the channel of an output."""

    def __init__(
        self, node: BoundOperator, activation: str, depth: int, steps: Sequence[int] = (1, 1)
    ) -> None:
        """`steps` lead from one term of a run to the next, in the data and in the weights."""
        self._node, self._activation, self._depth, self._steps = node, activation, depth, steps
        self._data, self._weights = node.input(data_position(node)), node.input(1)
        data, weights, out = self._data, self._weights, node.output()
        narrow_weights = data.dtype == DType.INT16 and weights.dtype == DType.INT8
        need_types(data, out, *[weights] * (not narrow_weights), among=TYPES)
        if node.has_input(bias_position(node)):
            need_types(node.input(bias_position(node)), among=_BIAS_TYPES[data.dtype])
        self._is_wide = has_64_bit_sums(node)
        self._is_long = data.dtype != DType.FLOAT32 and not self._is_wide and needs_long_sums(node)
        offsets = weights.quantization.zero_points if weights.quantization else (0,)
        self._offsets = offsets if len(set(offsets)) > 1 else ()
        self._scales: Sequence[Scale] = ()
        self._number = DType.FLOAT32  # The type of the sum of products, without its bias.
        if data.dtype != DType.FLOAT32:
            ((multipliers, shifts),) = layer_multipliers([node])
            self._scales = list(map(Scale, multipliers.tolist(), shifts.tolist()))
            need(len(shifts) in (1, out.shape[-1]), "whose weights have scales along another axis")
            need(shifts.min() > 16 * self._is_wide, "that magnifies its sums so much")
            largest = largest_weighted_sum(node) if node.kind in WEIGHTED else largest_sum(node)
            self._number = DType.INT32 if largest < 2**31 else DType.INT64
        self.is_along_rows = depth >= _SHORTEST_ROW and self._has_dot_product()
        if self.is_along_rows and data.dtype == DType.INT16:
            self._number = DType.INT64

    def _has_dot_product(self) -> bool:
        if self._data.dtype in EIGHT_BIT:
            return self._number == DType.INT32 and set(self._steps) == {1}
        has_offsets = self._data.zero_point or self._weights.zero_point or self._offsets
        is_plain = self._data.dtype == DType.INT16 and not has_offsets
        return is_plain and max(self._steps) <= MOST_WIDE_STRIDE

    def tables(self) -> Lines:
        if len(self._scales) <= 1:
            return []
        multipliers, shifts = zip(*self._scales, strict=True)
        offsets = [table("offsets", "int16_t", self._offsets)] if self._offsets else []
        return [
            table("multipliers", "int32_t", multipliers),
            table("shifts", "int8_t", shifts),
            *offsets,
        ]

    def start(self, lanes: Lanes) -> str:
        lanes.require(not self.is_along_rows)
        return lanes.variable(self._number, "sum", 0)

    def add(self, lanes: Lanes, data: Place, weight: Place) -> Lines:
        """Return statements that add the run of products whose first is of these two."""
        dtype, depth = self._data.dtype, self._depth
        if self.is_along_rows and dtype == DType.INT16:
            data, weight = (
                data._replace(stride=self._steps[0]),
                weight._replace(stride=self._steps[1]),
            )
            return [wide_dot_product(depth, data, weight, self._weights.dtype)]
        if self.is_along_rows:
            offset = "offsets[c]" if self._offsets else self._weights.zero_point
            return [dot_product(depth, dtype, data, self._data.zero_point, weight, offset)]
        if depth == 1:
            return [self._add_product(lanes, data, weight)]
        data_step, weight_step = (linear(("k", step)) for step in self._steps)
        return loop(
            [self._add_product(lanes, data.plus(data_step), weight.plus(weight_step))], k=depth
        )

    def _add_product(self, lanes: Lanes, data: Place, weight: Place) -> str:
        x = centred(lanes.factor(self._data.dtype, data), self._data)
        w = lanes.factor(self._weights.dtype, weight)
        if self._offsets:
            w = f"({w} - {lanes.load(DType.INT16, Place('offsets', 'c'))})"
        else:
            w = centred(w, self._weights)
        if self._number == DType.FLOAT32:
            return f"sum += {lanes.call('ethosuc_unfused', f'{x} * {w}')};"
        return f"sum += {'(int64_t)' * (self._number == DType.INT64)}{x} * {w};"

    def store(self, lanes: Lanes, target: Place) -> Lines:
        if not (self._is_wide or self._is_long or self._rounds_once()):
            return self._finish(lanes, "sum", "0", target)
        return lanes.one_by_one(
            "sum", lambda value, lane: self._finish(SCALAR, value, lane, target)
        )

    def _rounds_once(self) -> bool:
        """Only LiteRT has a FULLY_CONNECTED on uint8, and it rounds once, in floating point."""
        return self._node.kind == "FULLY_CONNECTED" and self._data.dtype == DType.UINT8

    def _finish(self, lanes: Lanes, total: str, lane: str, target: Place) -> Lines:
        node, out, bias = self._node, self._node.output(), bias_position(self._node)

        def of_channel(array: str, dtype: DType) -> str:
            return lanes.load(dtype, Place(array, "c").plus(lane))

        if self._is_wide or self._is_long:
            total = f"(int64_t){total}"
        elif self._number == DType.INT64:
            total = f"(int32_t){total}"
        if node.has_input(bias):
            total += f" + {of_channel(f'in{bias}', node.input(bias).dtype)}"
        function = f"ethosuc_rescale{'_wide' * self._is_wide}{'_long' * self._is_long}"
        if self._rounds_once():
            total = f"ethosuc_truncate((float)round(({total}) * {double(product_factor(node))}))"
        elif len(self._scales) == 1:
            total = lanes.call(function, total, *self._scales[0])
        elif self._scales:
            scale = of_channel("multipliers", DType.INT32), of_channel("shifts", DType.INT8)
            total = lanes.call_with_vectors(function, total, *scale)
        is_plain_product = node.kind == "BATCH_MATMUL" and out.dtype == DType.FLOAT32
        result = total if is_plain_product else stored(lanes, total, out, self._activation)
        return lanes.store(out.dtype, target.plus(lane), result)
