"""Tells the simulator, as plain data, what each access of our own streams is meant to touch."""

from collections.abc import Iterator, Mapping, Sequence

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.graph.model import Tensor
from ethosuc.npu.commands import Map, Operation
from ethosuc.npu.primitives import CHAINED, Shape, View
from ethosuc.simulator.meaning import Access, Given, Intent, Meaning


def meanings_of(compiled: CompiledModel) -> dict[int, Meaning]:
    """Return the meaning of each job that our compiler made, by its number."""
    jobs = (
        (job, source.tensors, graph.offsets)
        for graph, source in zip(compiled.graphs, compiled.model.graphs, strict=True)
        for job in graph.steps
        if isinstance(job, NpuJob)
    )
    continued = {number - 1 for number, job in enumerate(compiled.jobs) if job.continues}
    return {
        number: _meaning(job, tensors, offsets, number in continued)
        for number, (job, tensors, offsets) in enumerate(jobs)
        if job.commands
    }


def _meaning(
    job: NpuJob, tensors: Sequence[Tensor], offsets: Mapping[int, int], is_continued: bool
) -> Meaning:
    def place(index: int) -> range:
        return range(offsets[index], offsets[index] + tensors[index].size_bytes)

    operations = (command for command in job.commands if isinstance(command, Operation))
    states = (
        index for index in job.inputs if tensors[index].state is not None and not is_continued
    )
    inputs = zip(job.input_views, job.inputs, strict=True)
    return Meaning(
        tuple(
            Given(buffer, origin_bytes, place(index)) for (buffer, origin_bytes), index in inputs
        ),
        tuple(intent for operation in operations for intent in _intents(operation)),
        tuple((tensors[index].name, place(index)) for index in (*job.outputs, *states)),
        job.continues,
    )


def _intents(operation: Operation) -> Iterator[Intent]:
    """Yield one for each link of the chain."""
    primitive = operation.primitive
    maps, tables = iter(operation.reads), iter(operation.table_addresses)
    parameters = tuple(_parameters(operation))
    for link in (primitive, *primitive.chain):
        reads = tuple(
            _access(operand, next(maps))
            for operand in (link.ifm, link.ifm2)
            if isinstance(operand, View) and operand.buffer != CHAINED
        )
        writes = None if link.ofm.buffer == CHAINED else _access(link.ofm, operation.writes)
        yield Intent(reads, writes, parameters, next(tables, None) if link.table else None)
        parameters = ()


def _parameters(operation: Operation) -> Iterator[bytes | Access]:
    if operation.weights:
        data, weight_parts, scale_parts, _ = operation.weights.encoded
        coded = operation.primitive.coded_weights
        for part in filter(None, weight_parts + scale_parts):
            if coded and part.start >= len(data):
                yield Access(coded.buffer, Shape(1, 1, len(part)), 1, part.start - len(data), 0, 0)
            else:
                yield data[part.start : part.stop]


def _access(view: View, part: Map) -> Access:
    return Access(
        view.buffer,
        part.shape,
        view.dtype.size_bytes,
        part.origin_bytes,
        view.stride_y_bytes,
        view.stride_x_bytes,
    )
