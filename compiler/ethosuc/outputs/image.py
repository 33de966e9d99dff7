"""`--emit image`: a model that firmware loads at run time, laid out as image_format.h says."""

import struct
import zlib
from collections.abc import Iterator
from typing import NoReturn

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.errors import EthosucError
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Operator
from ethosuc.npu.payload import build_payload, parse_payload
from ethosuc.outputs.c.header import fast_bytes, state_fills, whole_lines
from ethosuc.outputs.conversions import conversion_of, inverse_of
from ethosuc.target.ports import routes_for

MAGIC, VERSION = b"EUCI", 1
_START = struct.Struct("<4s3I")  # The magic, version, size and checksum.
_HEADER = struct.Struct("<I2B2x3I4H32s52s")
_TENSOR = struct.Struct("<3IfiI8I")
_JOB = struct.Struct("<6I20x")
_FILL = struct.Struct("<4I28x")
_CONVERT = struct.Struct("<2I2Ii2Iif8s")
_INVERSE, _RATIO = struct.Struct("<2f"), struct.Struct("<2i")
_JOB_KIND, _FILL_KIND, _CONVERT_KIND = range(3)
_TYPES = (DType.INT8, DType.UINT8, DType.INT16, DType.FLOAT32, DType.INT32, DType.INT64, DType.BOOL)
_ALIGNMENT = 16
_MOST_RANK = 8
_MOST_ENTRIES = 2**16 - 1
_NAME_CHARACTERS = 51

_Step = tuple[int, NpuJob | Operator]  # With its graph.


def render_image(compiled: CompiledModel, name: str, source_sha256: str) -> bytes:
    if len(compiled.model.signatures) > 1:
        keys = ", ".join(repr(signature.key) for signature in compiled.model.signatures)
        raise EthosucError(
            f"an image holds one signature, and the model has {keys}. Choose one with --signature."
        )
    setups = [graph for step in compiled.graphs[0].steps for graph in _setup_graphs(step)]
    init = [step for graph in dict.fromkeys(setups) for step in _steps(compiled, graph)]
    invoke = [(graph, step) for graph, step in _steps(compiled, 0) if not _setup_graphs(step)]
    jobs = [step for _, step in (*init, *invoke) if isinstance(step, NpuJob)]
    data, job_records = _npu_data(compiled, jobs)

    def records(steps: list[_Step]) -> list[bytes]:
        return [
            job_records[id(step)] if isinstance(step, NpuJob) else _convert(compiled, graph, step)
            for graph, step in steps
        ]

    main = compiled.model.graphs[0]
    fills = [
        _FILL.pack(_FILL_KIND, fill.offset, fill.size_bytes, fill.value % 256)
        for fill in state_fills(compiled)
    ]
    tables = (
        [_tensor(compiled, index) for index in main.inputs],
        [_tensor(compiled, index) for index in main.outputs],
        fills + records(init),
        records(invoke),
    )
    if max(map(len, tables)) > _MOST_ENTRIES:
        _refuse(f"it has over {_MOST_ENTRIES:,} inputs, outputs or steps")
    npu, routes = compiled.target.accelerator, routes_for(compiled.target)
    header = _HEADER.pack(
        10_000 * int(npu.family.removeprefix("u")) + npu.macs,
        sum(route.setting << 2 * place for place, route in enumerate(routes)),
        sum(1 << 2 * place + port for place, route in enumerate(routes) for port in route.ports),
        whole_lines(compiled.arena_bytes),
        fast_bytes(compiled),
        _START.size + _HEADER.size + len(data),
        *map(len, tables),
        bytes.fromhex(source_sha256),
        name[:_NAME_CHARACTERS].encode(),
    )
    rest = b"".join([header, data, *(record for table in tables for record in table)])
    return _START.pack(MAGIC, VERSION, _START.size + len(rest), zlib.crc32(rest)) + rest


def _setup_graphs(step: NpuJob | Operator) -> tuple[int, ...]:
    return step.calls if isinstance(step, Operator) and step.kind == "CALL_ONCE" else ()


def _steps(compiled: CompiledModel, graph: int) -> Iterator[_Step]:
    return ((graph, step) for step in compiled.graphs[graph].steps)


def _npu_data(compiled: CompiledModel, jobs: list[NpuJob]) -> tuple[bytes, dict[int, bytes]]:
    """Return all that the NPU reads, and each job's record by the job's identity.

    The first job's weights come first, so that the driver's cache hook sees everything with them.
    """
    data, start = bytearray(), _START.size + _HEADER.size

    def add(part: bytes) -> range:
        offset = start + len(data)
        data.extend(part + bytes(-len(part) % _ALIGNMENT))
        return range(offset, offset + len(part))

    parts = dict.fromkeys(job.constants for job in jobs)
    weights = {part: add(compiled.constants[part.start : part.stop]).start for part in parts}
    # Another compiler's payload may have a form that the loader does not allow.
    parsed = (parse_payload(job.payload) for job in jobs)
    payloads = [add(build_payload(each.accelerator, each.commands)) for each in parsed]
    end = start + len(data)
    return bytes(data), {
        id(job): _JOB.pack(
            _JOB_KIND,
            payload.start,
            len(payload),
            first := weights[job.constants],
            end - first,
            number,
        )
        for number, (job, payload) in enumerate(zip(jobs, payloads, strict=True))
    }


def _tensor(compiled: CompiledModel, index: int) -> bytes:
    tensor = compiled.model.graphs[0].tensors[index]
    rank = len(tensor.shape)
    if tensor.data is not None:
        _refuse(f"its output {tensor.name!r} is a constant")
    if tensor.dtype not in _TYPES or rank > _MOST_RANK:
        _refuse(f"{tensor.name!r} is {tensor.dtype.value} of rank {rank}")
    return _TENSOR.pack(
        compiled.graphs[0].offsets[index],
        tensor.size_bytes,
        _TYPES.index(tensor.dtype),
        tensor.scale,
        tensor.zero_point,
        rank,
        *tensor.shape,
        *[0] * (_MOST_RANK - rank),
    )


def _convert(compiled: CompiledModel, graph: int, operator: Operator) -> bytes:
    node = BoundOperator(compiled.model.graphs[graph], operator)
    conversion = conversion_of(node)
    if conversion is None or conversion.source.data is not None:
        names = {node.output().name} if operator.outputs else set()
        reasons = [each.constraint for each in compiled.cpu_operators if each.name in names]
        subject = " ".join([operator.kind, *map(repr, names)])
        _refuse(
            f"{subject} stays on the CPU, where the loader runs only QUANTIZE and DEQUANTIZE"
            + "".join(f".\n  {reason.rstrip('.')}" for reason in reasons[:1])
        )
    offsets = compiled.graphs[graph].offsets
    operands = (
        (
            offsets[index],
            _TYPES.index(tensor.dtype),
            0 if tensor.dtype == DType.FLOAT32 else tensor.zero_point,
        )
        for index, tensor in (
            (operator.inputs[0], conversion.source),
            (operator.outputs[0], conversion.result),
        )
    )
    return _CONVERT.pack(
        _CONVERT_KIND,
        conversion.result.elements,
        *(field for operand in operands for field in operand),
        conversion.scale,
        _INVERSE.pack(*inverse_of(conversion.result))
        if conversion.source.dtype == DType.FLOAT32
        else _RATIO.pack(conversion.multiplier, conversion.shift),
    )


def _refuse(cause: str) -> NoReturn:
    raise EthosucError(
        f"the model cannot be an image, since {cause}.\n"
        "Link it as C instead (--emit c), or take that part out of the model."
    )
