"""Builds NPU jobs by hand from primitives, with no lowering or scheduling, and simulates them."""

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.npu.commands import ARENA_REGION, CONSTANTS_REGION, Map, Operation, Transfer, WeightsAt
from ethosuc.npu.generation import BlockRequests, Tiles, WeightRequest, generation_for
from ethosuc.npu.primitives import CHAINED, ChannelScales, Shape, View
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.job import Job
from ethosuc.simulator.memory import Region, Store
from ethosuc.target.resolve import resolve_target


def chained(shape, dtype="int8"):
    return View(CHAINED, DType(dtype), Shape(*shape), 0, 0, 0)


def unit_scales(depth, shift=0):
    return ChannelScales(np.zeros(depth, np.int64), np.ones(depth, np.int64), np.full(depth, shift))


class HandJob:
    def __init__(self, accelerator):
        self.target = resolve_target(accelerator)
        self.generation = generation_for(self.target)
        self.commands = []
        self.constants = bytearray()
        self.arena = bytearray()
        self._maps = []
        self._tables = {}

    def reserve(self, size_bytes):
        address = len(self.arena)
        self.arena += bytes(size_bytes + -size_bytes % 16)
        return address

    def buffer(self, shape, dtype="int8", zero_point=0, bricks=False, wrap_row=None):
        """Return a view of new memory. With `wrap_row`, it is a ring that wraps there."""
        shape, dtype = Shape(*shape), DType(dtype)
        pixel_bytes = shape.depth * dtype.size_bytes
        brick_bytes = 16 * dtype.size_bytes * shape.width * bricks
        row_bytes = brick_bytes * -(-shape.depth // 16) or pixel_bytes * shape.width
        start = self.reserve(row_bytes * shape.height)
        wrap_row = wrap_row or shape.height
        address = start + (shape.height - wrap_row) * row_bytes
        where = (row_bytes, pixel_bytes, brick_bytes, wrap_row, start, 0)
        self._maps.append(Map(ARENA_REGION, address, shape, *where))
        strides = pixel_bytes * shape.width, pixel_bytes
        return View(len(self._maps) - 1, dtype, shape, 0, *strides, zero_point)

    def holding(self, values, zero_point=0):
        view = self.buffer(values.shape, values.dtype.name, zero_point)
        address = self.map(view).address
        self.arena[address : address + values.nbytes] = values.tobytes()
        return view

    def rows(self, view, first, stop):
        """Return a view of some of another's rows."""
        whole = self.map(view)
        shape = whole.shape._replace(height=stop - first)
        if first >= whole.wrap_row:
            address = whole.wrap_address + (first - whole.wrap_row) * whole.stride_y_bytes
            wrap_row = shape.height
        else:
            address = whole.address + first * whole.stride_y_bytes
            wrap_row = min(whole.wrap_row - first, shape.height)
        self._maps.append(whole._replace(address=address, shape=shape, wrap_row=wrap_row))
        return view._replace(buffer=len(self._maps) - 1, shape=shape)

    def map(self, view):
        return self._maps[view.buffer]

    def constant(self, data):
        address = len(self.constants)
        self.constants += data + bytes(-len(data) % 16)
        return address

    def choose(self, *primitives, weights_regions=(CONSTANTS_REGION,)):
        """Return the back end's choices for whole primitives."""
        maps = [[self.map(view) for view in (*each.reads, each.writes)] for each in primitives]
        maps = [own + own[-1:] * (max(map(len, maps)) - len(own)) for own in maps]
        orders = [each.reorder if each.reorder[0] != "-" else "HWC" for each in primitives]
        pieces = [
            [own[-1].shape[order.index(axis)] for axis in "HWC"]
            for own, order in zip(maps, orders, strict=True)
        ]
        tiles = Tiles(
            np.transpose(pieces),
            np.transpose([[each.region for each in own] for own in maps]),
            np.transpose([[int(each.stride_brick_bytes > 0) for each in own] for own in maps]),
            np.array(self.generation.estimate_weights_bytes(primitives)),
        )
        return self.generation.choose_blocks(BlockRequests(primitives, tiles), weights_regions)

    def choice(self, primitive, weights_region=CONSTANTS_REGION):
        """Return one choice, with plain values in its fields, and its block as its style."""
        choices = self.choose(primitive, weights_regions=[weights_region])
        choice = choices._make(field.item() for field in choices)
        return choice._replace(style=choice.style._replace(shape=Shape(*choice[:3])))

    def add(self, primitive, block=None, weights_buffer=None):
        """With `weights_buffer`, an address in the arena, the weights are copied there first."""
        block = block or self.choice(primitive).style
        weights = None
        if primitive.channel_scales is not None:
            channels = range(len(primitive.channel_scales.biases))
            (encoded,) = self.generation.encode_weights([WeightRequest(primitive, channels, block)])
            weights = WeightsAt(encoded, CONSTANTS_REGION, self.constant(encoded.data))
            if weights_buffer is not None:
                copy = Transfer(*weights[1:3], ARENA_REGION, weights_buffer, len(encoded.data))
                self.commands.append(copy)
                weights = WeightsAt(encoded, ARENA_REGION, weights_buffer)
        tables = self.generation.tables(primitive)
        for table in tables:
            if table not in self._tables:
                self._tables[table] = self.constant(table)
        reads = tuple(self.map(view) for view in primitive.reads)
        addresses = tuple(self._tables[table] for table in tables)
        writes = self.map(primitive.writes)
        operation = Operation(
            primitive, block, reads, writes, primitive.padding, weights, addresses
        )
        self.commands.append(operation)
        return primitive.writes

    def emit(self, commands=None):
        return self.generation.emit_jobs([commands or self.commands])[0]

    def run(self, payload=None):
        """Return the arena afterwards."""
        arena, job = bytearray(self.arena), Job(payload or self.emit().payload)
        contents = bytes(self.constants) or bytes(16), arena
        job.run([Region.whole(Store.holding(np.frombuffer(each, np.uint8))) for each in contents])
        if job.assumptions:
            raise StreamError(f"no known stream confirms {job.assumptions}")
        return arena

    def result(self, view):
        """Run the job, and return the values of a view that is packed NHWC."""
        count = int(np.prod(view.shape))
        values = np.frombuffer(self.run(), view.dtype.value, count, self.map(view).address)
        return values.reshape(view.shape)


def commands_of(payload):
    """Yield the byte offset, code and parameter of each command."""
    offset = 32
    while offset < len(payload):
        code, parameter = np.frombuffer(payload, "<u2", 2, offset).tolist()
        yield offset, code, parameter
        offset += 8 if code & 0x4000 else 4
