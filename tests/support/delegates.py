"""Runs a compiled delegate in the simulator, as ExecuTorch's Ethos-U runtime would on a board."""

import io
import math
import struct
from typing import NamedTuple

import numpy as np

from ethosuc.frontends.read import read_model
from ethosuc.simulator.job import Job
from ethosuc.simulator.memory import Region, Store
from ethosuc.verify.tosa_reference import run_tosa_reference

FAST_BYTES = 384 * 1024  # What the runtime's examples reserve.
SCRATCH_REGION, PERSISTENT_REGION = 1, 5
_BLOCK_HEADER = struct.Struct("<16sI12x")
_EDGE = struct.Struct("<9i")  # Six sizes, the element's size, the offset and the region.


class Edge(NamedTuple):
    size_bytes: int
    offset: int
    region: int


class Delegate(NamedTuple):
    commands: bytes
    weights: bytes
    scratch_bytes: int
    inputs: list[Edge]
    outputs: list[Edge]
    variables: list[tuple[Edge, bytes]]  # With what each holds at first.


def delegates_in(program):
    """Return the delegates in a .pte file, in the order that they are stored."""
    delegates, start = [], program.find(b"vela_bin_stream\0")
    while start >= 0:
        blocks = {}
        while "vela_end_stream" not in blocks:
            name, size_bytes = _BLOCK_HEADER.unpack_from(program, start)
            start += _BLOCK_HEADER.size
            blocks[name.rstrip(b"\0").decode()] = program[start : start + size_bytes]
            start += size_bytes + -size_bytes % 16
        inputs, outputs = (
            [
                Edge(math.prod(sizes), offset, region)
                for *sizes, offset, region in _EDGE.iter_unpack(blocks[side][4:])
            ]
            for side in ("inputs", "outputs")
        )
        scratch_bytes, persistent_bytes = (
            int.from_bytes(blocks.get(f"{kind}_size", b""), "little")
            for kind in ("scratch", "persistent")
        )
        initial = blocks.get("persistent_init", bytes(persistent_bytes))
        variables = [(Edge(persistent_bytes, 0, PERSISTENT_REGION), initial)] * bool(initial)
        code = blocks["cmd_data"], blocks["weight_data"]
        delegates.append(Delegate(*code, scratch_bytes, inputs, outputs, variables))
        start = program.find(b"vela_bin_stream\0", start)
    return delegates


def delegate_of(raw):
    """Return the delegate that a raw .npz file describes."""
    arrays = np.load(io.BytesIO(raw))

    def edges(kind):
        columns = (arrays[f"{kind}_{key}"] for key in ("shape", "elem_size", "offset", "region"))
        rows = zip(*columns, strict=True)
        return [Edge(math.prod(shape) * size, *place) for shape, size, *place in rows]

    initial = arrays.get("variable_data", [b""] * len(edges("variable")))
    variables = [
        (edge, bytes(data).ljust(edge.size_bytes, b"\0"))
        for edge, data in zip(edges("variable"), initial, strict=True)
    ]
    code = arrays["cmd_data"].tobytes(), arrays["weight_data"].tobytes()
    return Delegate(*code, arrays["scratch_shape"][0], edges("input"), edges("output"), variables)


def run_delegate(delegate, inferences):
    """Return the bytes of each inference's outputs. Only variables last from one to the next."""
    job, variables, results = Job(delegate.commands), delegate.variables, []
    persistent_bytes = max((edge.offset + edge.size_bytes for edge, _ in variables), default=0)
    for inputs in inferences:
        sizes_bytes = delegate.scratch_bytes, FAST_BYTES, 0, 0, persistent_bytes
        stores = [Store.holding(np.frombuffer(delegate.weights, np.uint8))]
        stores += map(Store.poisoned, sizes_bytes)
        given = zip(delegate.inputs, (each.tobytes() for each in inputs), strict=True)
        for (size_bytes, offset, region), data in (*variables, *given):
            stores[region].data[offset : offset + size_bytes] = np.frombuffer(data, np.uint8)
            stores[region].written[offset : offset + size_bytes] = True
        job.run([Region.whole(store) for store in stores])
        results.append([_contents(stores, edge) for edge in delegate.outputs])
        variables = [(edge, _contents(stores, edge)) for edge, _ in variables]
    assert not job.assumptions
    return results


def _contents(stores, edge):
    part = slice(edge.offset, edge.offset + edge.size_bytes)
    assert stores[edge.region].written[part].all()
    return stores[edge.region].data[part].tobytes()


def assert_delegate_is_exact(delegate, source, inferences):
    """Compare with TOSA's reference model, whose outputs must vary for that to prove anything."""
    assert len(delegate.inputs) == len(read_model(source).graphs[0].inputs)
    expected = [[each.tobytes() for each in run] for run in run_tosa_reference(source, inferences)]
    assert run_delegate(delegate, inferences) == expected
    assert any(run != expected[0] for run in expected)
