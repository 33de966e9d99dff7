"""Tells the simulator, as plain data, what each access of our own streams is meant to touch."""

from collections.abc import Iterator

from ethosuc.npu.commands import Map, Operation
from ethosuc.npu.primitives import CHAINED, View
from ethosuc.scheduling.compiled import CompiledModel, NpuJob
from ethosuc.simulator.meaning import Access, Intent, Meaning, Placed


def meanings_of(compiled: CompiledModel) -> list[Meaning | None]:
    """Return one for each job; None where another compiler made the job."""
    meanings = []
    for graph, source in zip(compiled.graphs, compiled.model.graphs, strict=True):
        for job in graph.steps:
            if isinstance(job, NpuJob):
                inputs = tuple(
                    Placed(buffer, graph.offsets[index], source.tensors[index].size_bytes)
                    for index, buffer in zip(job.inputs, job.input_buffers, strict=False)
                )
                operations = [each for each in job.commands if isinstance(each, Operation)]
                intents = tuple(intent for each in operations for intent in _intents(each))
                meanings.append(Meaning(inputs, intents) if job.commands else None)
    return meanings


def _intents(operation: Operation) -> Iterator[Intent]:
    """Yield one for each link of the chain."""
    primitive = operation.primitive
    maps, tables = iter(operation.reads), iter(operation.table_addresses)
    parameters: tuple[bytes, ...] = ()
    if operation.weights:
        data, weight_parts, scale_parts, _ = operation.weights.encoded
        parameters = tuple(data[part.start : part.stop] for part in weight_parts + scale_parts)
    for link in (primitive, *primitive.chain):
        reads = tuple(
            _access(operand, next(maps))
            for operand in (link.ifm, link.ifm2)
            if isinstance(operand, View) and operand.buffer != CHAINED
        )
        writes = None if link.ofm.buffer == CHAINED else _access(link.ofm, operation.writes)
        yield Intent(reads, writes, parameters, next(tables, None) if link.table else None)
        parameters = ()


def _access(view: View, part: Map) -> Access:
    return Access(
        view.buffer,
        part.shape,
        view.dtype.size_bytes,
        part.origin_bytes,
        view.stride_y_bytes,
        view.stride_x_bytes,
    )
