"""The inputs, outputs and scales of the Ethos-U85's operations."""

import abc

from ethosuc.graph.dtype import DType
from ethosuc.npu.primitives import Shape
from ethosuc.npu.registers import OFM, TABLE_MEMORY_BYTES, MapRegisters
from ethosuc.npu.u85 import registers as u85
from ethosuc.npu.u85.registers import Register as R
from ethosuc.npu.u85.variants import ADDRESS_BITS
from ethosuc.simulator.decode.common import Decoder, choose, require, signed
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.layout import TABLES_REGION, run_of_bytes
from ethosuc.simulator.rescale import Rescale, Rounding, make_rescale
from ethosuc.simulator.steps import Lookup, Operand, Output

CHAIN_BUFFERS = 3
_STORAGE_BANDS = 1
_ROUNDINGS: dict[int, Rounding] = dict(
    enumerate(("double", "natural", "asymmetric", "symmetric", "truncate", "floor"))
)
_TRANSPOSES = {0: (0, 1, 2), 1: (1, 0, 2), 2: (0, 2, 1), 3: (1, 2, 0), 6: (2, 0, 1), 7: (2, 1, 0)}
# Each kind of table, with the bytes in one of its results.
_TABLES = {
    1: (Lookup("direct", DType.UINT8, None), 1),
    4: (Lookup("direct", DType.INT8, None), 1),
    5: (Lookup("direct", DType.INT8, None), 2),
    7: (Lookup("direct", DType.INT8, None), 4),
    8: (Lookup("interpolated", DType.INT16, None), 2),
    9: (Lookup("interpolated", DType.INT16, None), 4),
    10: (Lookup("tanh", DType.INT16, None), 2),
    11: (Lookup("sigmoid", DType.INT16, None), 2),
}


class OperandDecoder(Decoder, abc.ABC):
    def stride(self, code: int) -> int:
        stride = self.registers[code]
        if stride >> (ADDRESS_BITS - 1):
            raise StreamError(f"{self.registers.names[code]} is negative")
        return stride

    def tiles(self, which: MapRegisters, shape: Shape) -> list[tuple[int, int, int, int, int]]:
        if self._storage(which) != _STORAGE_BANDS:
            tiles = super().tiles(which, shape)
            if any(left for _, _, left, _, _ in tiles):
                self.assume("tiles 1 and 3")
            return tiles
        self.assume("3x1 tiles")
        first = min(self.registers[which.height0_m1] + 1, shape.height)
        second = max(min(self.registers[which.height1_m1] + 1, shape.height), first)
        bands = (
            (which.base0, 0, first),
            (which.base1, first, second),
            (which.base2, second, shape[0]),
        )
        return [(base, top, 0, end - top, shape.width) for base, top, end in bands if end > top]

    def scale(self, code: int) -> tuple[Rescale, Rounding]:
        value = self.registers[code]
        rounding = choose(_ROUNDINGS, value >> 45, "the rounding mode")
        lift_bits = value >> 38 & 0x1F
        require(lift_bits <= 30, "a scale's dbl field is at most 30")
        if rounding in ("asymmetric", "truncate") or (lift_bits and code == R.OFM_SCALE):
            self.assume("rounding modes 2 and 4, or dbl in OFM_SCALE")
        return make_rescale(value & 0xFFFFFFFF, value >> 32 & 0x3F, rounding, lift_bits), rounding

    def reorder(self) -> tuple[tuple[int, int, int], int | None]:
        precision = self.registers[R.OFM_PRECISION]
        transpose, reverse = precision >> 11 & 7, precision >> 9 & 3
        require(not (transpose and reverse), "an OFM cannot be both transposed and reversed")
        return choose(_TRANSPOSES, transpose, "the transposition"), reverse - 1 if reverse else None

    def stored_input(self, which: MapRegisters, shape: Shape) -> Operand:
        require(self._storage(which) <= _STORAGE_BANDS, "this operation's inputs must be in memory")
        dtype = self.dtype(which)
        zero_point = self._input_zero_point(which, dtype)
        return Operand(dtype, zero_point, self.feature_map(which, shape, dtype))

    def elementwise_input(self, which: MapRegisters, shape: Shape, broadcast: int) -> Operand:
        storage, dtype = self._storage(which), self.dtype(which)
        require(broadcast <= u85.BROADCAST_SCALAR, "a scalar's BROADCAST must be exactly 8")
        require(
            (broadcast == u85.BROADCAST_SCALAR) == (storage == u85.STORAGE_NONE),
            "a scalar needs both BROADCAST 8 and storage 3",
        )
        if storage <= _STORAGE_BANDS:
            return self.stored_input(which, shape)
        zero_point = self._input_zero_point(which, dtype)
        if storage == u85.STORAGE_CHAINED:
            require(shape == self.ofm_shape(), "a chained operand cannot be broadcast")
            return Operand(dtype, zero_point, chain_buffer=self._chain_buffer(which))
        scalar = self.registers[R.OP_SCALAR]
        scalar = signed(scalar, 32) if dtype.signed else scalar
        require(dtype.minimum <= scalar <= dtype.maximum, "OP_SCALAR lies outside its type")
        return Operand(dtype, zero_point, scalar=scalar)

    def output(self, stored_shape: Shape) -> tuple[Operand, Output]:
        dtype, storage = self.dtype(OFM), self._storage(OFM)
        zero_point = self.short(R.OFM_ZERO_POINT, dtype)
        if not (-128 <= zero_point <= 127 if dtype.signed else zero_point in (*range(256), 32768)):
            raise StreamError(f"OFM_ZERO_POINT is {zero_point}, which {dtype.value} cannot have")
        ofm = Operand(dtype, zero_point)
        if storage <= _STORAGE_BANDS:
            ofm = Operand(dtype, zero_point, self.feature_map(OFM, stored_shape, dtype))
        elif storage == u85.STORAGE_CHAINED:
            require(dtype.size_bytes <= 4, "a chained OFM has at most 32 bits")
            ofm = Operand(dtype, zero_point, chain_buffer=self._chain_buffer(OFM))
        activation = self.registers[R.ACTIVATION]
        lookup = self._lookup(activation, dtype) if activation & 0x1F else None
        clamp = None
        if activation & u85.ACTIVATION_NO_CLAMP:
            self.require_set(R.ACTIVATION_MIN, R.ACTIVATION_MAX)
        else:
            clamp = self.clamp(dtype)
        if dtype.size_bytes == 8:
            require(
                not (zero_point or clamp or lookup),
                "a 64-bit OFM has no zero point, clamp or table",
            )
        if lookup and lookup.kind in ("tanh", "sigmoid"):
            require(
                not zero_point and clamp in (None, (dtype.minimum, dtype.maximum)),
                "tanh and sigmoid need zero point 0 and the full int16 clamp",
            )
        return ofm, Output(clamp, lookup)

    def _storage(self, which: MapRegisters) -> int:
        return self.registers[which.precision] >> 14

    def _chain_buffer(self, which: MapRegisters) -> int:
        require(self.registers[which.region] < CHAIN_BUFFERS, "chain buffers are numbered 0 to 2")
        return self.registers[which.region]

    def _input_zero_point(self, which: MapRegisters, dtype: DType) -> int:
        zero_point = self.short(which.zero_point, dtype)
        if dtype.size_bytes == 1:
            allowed = dtype.minimum <= zero_point <= dtype.maximum
        else:
            allowed = zero_point == 0 or (dtype is DType.UINT16 and zero_point == 32768)
        if not allowed:
            name = self.registers.names[which.zero_point]
            raise StreamError(f"{name} is {zero_point}, which {dtype.value} cannot have")
        return zero_point

    def _lookup(self, activation: int, dtype: DType) -> Lookup:
        lookup, result_bytes = choose(_TABLES, activation & 0x1F, "ACTIVATION's table kind")
        require(
            dtype.size_bytes == result_bytes, "the OFM's size is not that of the table's results"
        )
        if lookup.kind == "direct" and result_bytes == 2:
            self.assume("a table from int8 to int16")
        size_bytes = 256 * result_bytes if lookup.kind == "direct" else TABLE_MEMORY_BYTES
        offset = (activation >> 5 & 7) * size_bytes
        require(offset < TABLE_MEMORY_BYTES, "the table's number lies past the table memory")
        return lookup._replace(table=run_of_bytes(TABLES_REGION, offset, size_bytes))
