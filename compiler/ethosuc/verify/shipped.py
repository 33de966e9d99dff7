"""Opens any compiled file, and makes a model of a raw job so that it is examined as others are."""

import contextlib
import json
import struct
from collections.abc import Iterator, Sequence

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.frontends.precompiled import (
    NPU_OPERATOR,
    PLAN_METADATA,
    PROVENANCE_METADATA,
    UNPLANNED,
)
from ethosuc.frontends.read import read_model
from ethosuc.frontends.shipped.job import FAST_SCRATCH_REGION, RawJob, RawTensor, checked
from ethosuc.frontends.shipped.npz import is_npz, read_npz
from ethosuc.frontends.shipped.program import Program
from ethosuc.frontends.shipped.pte import is_pte, read_pte
from ethosuc.graph.attributes import Custom
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Model, Operator, Signature, Tensor
from ethosuc.npu.payload import parse_payload
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.job import decoder_for
from ethosuc.simulator.steps import Operation, Step, Transfer
from ethosuc.verify.compiled_file import NPU_OPTIONS, read_compiled


def open_compiled(data: bytes, name: str, delegate: int | None = None) -> Model | Program:
    """Return a program for a whole .pte, and a model for one delegate or for any other file."""
    if not is_pte(data):
        _refuse_delegate(delegate, name)
        return model_of(read_npz(data)) if is_npz(data) else read_compiled(data, name)
    program = read_pte(data)
    jobs = _jobs_of(program, name)
    return program if delegate is None else model_of(_numbered(jobs, delegate, name))


def compiled_from(source: Graph, data: bytes, delegate: int | None = None) -> Model:
    """Return the model in a compiled file, or its delegate that the source fits, unchecked."""
    if not is_pte(data):
        _refuse_delegate(delegate, "it")
        return model_of(_typed_as(read_npz(data), source)) if is_npz(data) else read_model(data)
    jobs = _jobs_of(read_pte(data), "it")
    job = _fitting(jobs, source) if delegate is None else _numbered(jobs, delegate, "it")
    # A program may call its bytes by another type than TOSA does, such as uint8.
    inputs, outputs = (tuple(t._replace(is_typed=False) for t in side) for side in _edges(job))
    return model_of(_typed_as(job._replace(inputs=inputs, outputs=outputs), source))


def model_of(job: RawJob) -> Model:
    """Return a model of one operator, whose encoding is the job. Only its scratch is planned."""
    job = _completed(job)
    operands = [
        _constant("cmd_data", job.payload),
        _constant("weight_data", job.weights),
        Tensor("scratch", DType.UINT8, (job.scratch_bytes,)),
        Tensor("scratch_fast", DType.UINT8, (job.fast_bytes or 0,)),
    ]
    tensors = (*operands, *_tensors("input", job.inputs), *_tensors("output", job.outputs))
    inputs = tuple(range(len(operands), len(operands) + len(job.inputs)))
    outputs = tuple(range(len(operands) + len(job.inputs), len(tensors)))
    reads = (0, 1, 2, 3 if job.fast_bytes else 2, *inputs)
    operator = Operator("CUSTOM", reads, outputs, Custom(NPU_OPERATOR, NPU_OPTIONS), encoding=job)
    offsets = [0 if each.name == "scratch" else UNPLANNED for each in tensors]
    metadata = {PLAN_METADATA: struct.pack(f"<{3 + len(offsets)}i", 0, 1, len(offsets), *offsets)}
    if job.provenance:
        metadata[PROVENANCE_METADATA] = json.dumps(job.provenance).encode()
    key = job.provenance.get("signature")
    signatures = (Signature(key, 0, (), ()),) if isinstance(key, str) else ()
    graph = Graph("main", tensors, (operator,), inputs, outputs)
    return Model((graph,), signatures, tuple(metadata.items()))


def _constant(name: str, contents: bytes) -> Tensor:
    return Tensor(name, DType.UINT8, (len(contents),), data=np.frombuffer(contents, np.uint8))


def _tensors(role: str, edges: Sequence[RawTensor]) -> Iterator[Tensor]:
    for number, edge in enumerate(edges):
        yield Tensor(f"{role}{number}", edge.dtype, edge.shape, edge.quantization)


def _edges(job: RawJob) -> tuple[tuple[RawTensor, ...], tuple[RawTensor, ...]]:
    return job.inputs, job.outputs


def _refuse_delegate(delegate: int | None, name: str) -> None:
    if delegate is not None:
        raise EthosucError(f"{name} is no .pte file, so it has no delegates. Leave --delegate out.")


def _jobs_of(program: Program, name: str) -> list[RawJob]:
    if not program.jobs:
        raise EthosucError(
            f"{name} has no Ethos-U delegate. Quantise the model, and lower it with "
            "EthosUPartitioner."
        )
    return program.jobs


def _numbered(jobs: Sequence[RawJob], number: int, name: str) -> RawJob:
    if not 0 <= number < len(jobs):
        raise EthosucError(
            f"{name} has no delegate {number}: its last is {len(jobs) - 1}. "
            "`ethosuc inspect` lists them."
        )
    return jobs[number]


def _fitting(jobs: Sequence[RawJob], source: Graph) -> RawJob:
    """Return the one delegate whose inputs and outputs have the sizes of the source's."""
    sides = source.inputs, source.outputs
    wanted = [[source.tensors[index].size_bytes for index in side] for side in sides]
    numbers = [
        number
        for number, job in enumerate(jobs)
        if [[each.size_bytes for each in side] for side in _edges(job)] == wanted
    ]
    if len(jobs) == 1 or len(numbers) == 1:
        return jobs[numbers[0] if numbers else 0]
    if numbers:
        raise EthosucError(
            f"its delegates {', '.join(map(str, numbers))} all have the inputs and outputs of "
            "SOURCE. Choose one with --delegate."
        )
    raise EthosucError(
        f"none of its {len(jobs)} delegates has the inputs and outputs of SOURCE. Give the .tosa "
        "file of one partition, which `dump_intermediate_artifacts_to` keeps."
    )


def _typed_as(job: RawJob, source: Graph) -> RawJob:
    """Give each input and output whose type is not known that of the source's, if it fits."""

    def typed(edges: Sequence[RawTensor], indices: Sequence[int]) -> Iterator[RawTensor]:
        twins = dict(enumerate(source.tensors[index] for index in indices))
        for position, edge in enumerate(edges):
            twin = twins.get(position)
            fits = twin and not edge.is_typed and twin.size_bytes == edge.size_bytes
            yield (
                edge._replace(dtype=twin.dtype, shape=twin.shape, is_typed=True)
                if twin and fits
                else edge
            )

    inputs, outputs = typed(job.inputs, source.inputs), typed(job.outputs, source.outputs)
    return job._replace(inputs=tuple(inputs), outputs=tuple(outputs))


def _completed(job: RawJob) -> RawJob:
    """Return a job with what its file leaves out, and only its commands can tell."""
    doubtful = [each for each in (*job.inputs, *job.outputs) if _may_be_unsigned(each)]
    if job.fast_bytes is not None and not doubtful:
        return job
    steps = _steps(job.payload)
    if job.fast_bytes is None:
        job = checked(job._replace(fast_bytes=_fast_bytes(steps)))
    operations = [step for step in steps if isinstance(step, Operation)]
    return job._replace(
        inputs=tuple(_with_sign(each, operations, is_input=True) for each in job.inputs),
        outputs=tuple(_with_sign(each, operations[::-1], is_input=False) for each in job.outputs),
    )


def _steps(payload: bytes) -> list[Step]:
    """Return the steps up to any that is refused, which running the job will report."""
    steps: list[Step] = []
    with contextlib.suppress(StreamError):
        steps.extend(decoder_for(parse_payload(payload), lambda _: None)[0].steps())
    return steps


def _fast_bytes(steps: Sequence[Step]) -> int:
    """ExecuTorch does not store the size of the fast memory, so find the last byte written."""
    spans = [step.target for step in steps if isinstance(step, Transfer)]
    for step in steps:
        if isinstance(step, Operation) and step.ofm.stored:
            spans += step.ofm.stored.spans
    end = max((span.high for span in spans if span.region == FAST_SCRATCH_REGION), default=0)
    return end + -end % 16


def _may_be_unsigned(edge: RawTensor) -> bool:
    quantization = edge.quantization
    is_byte = edge.dtype is DType.INT8 and not edge.is_typed
    return is_byte and quantization is not None and quantization.zero_points[0] >= 0


def _with_sign(edge: RawTensor, operations: Sequence[Operation], *, is_input: bool) -> RawTensor:
    """Make a byte uint8 if its zero point needs that, or the first operation on it says so."""
    if not (edge.quantization and _may_be_unsigned(edge)):
        return edge
    types = (
        operand.dtype
        for operation in operations
        for operand in ((operation.ifm, operation.ifm2) if is_input else (operation.ofm,))
        if operand and operand.stored
        for span in operand.stored.spans
        if span.region == edge.region and edge.offset <= span.low < edge.place.stop
    )
    is_unsigned = edge.quantization.zero_points[0] > 127 or next(types, None) is DType.UINT8
    return edge._replace(dtype=DType.UINT8) if is_unsigned else edge
