"""The buffers at a model's edges, where `--stream-input` or `--separate-io` changes them."""

from ethosuc.graph.model import Graph, Model
from ethosuc.graph.uses import entry_graphs
from ethosuc.lowering.program import Buffer, LoweredModel, Program
from ethosuc.npu.commands import FREE_REGIONS
from ethosuc.npu.primitives import Shape


def needs_staging(model: Model) -> bool:
    """Tell whether a model's rows arrive as floats, and are quantised as they are read."""
    graph, feed = model.graphs[0], model.row_feed
    return bool(
        feed and graph.tensors[feed.source].dtype is not graph.tensors[graph.inputs[0]].dtype
    )


def with_staging_buffer(lowered: LoweredModel) -> LoweredModel:
    """Give the first program a last buffer that holds one row of a streamed input's floats."""
    model, (first, *others) = lowered.placed.model, lowered.programs
    if not (model.row_feed and needs_staging(model)):
        return lowered
    source = model.graphs[0].tensors[model.row_feed.source]
    shape = Shape(1, 1, source.elements // source.shape[model.row_feed.axis])
    buffer = Buffer(f"{source.name} (one row)", shape, source.dtype.size_bytes)
    return lowered._replace(programs=(first._replace(buffers=(*first.buffers, buffer)), *others))


def with_separate_edges(lowered: LoweredModel) -> LoweredModel:
    """Give the largest inputs and outputs of each signature a region each, while those last."""
    model, programs = lowered.placed.model, list(lowered.programs)
    for number in entry_graphs(model):
        buffers = list(programs[number].buffers)
        edges = _movable_edges(model.graphs[number], programs[number])
        largest = sorted(edges, key=lambda edge: -buffers[edge].size_bytes)[: len(FREE_REGIONS)]
        for edge, region in zip(sorted(largest, key=edges.index), FREE_REGIONS, strict=False):
            buffers[edge] = buffers[edge]._replace(region=region)
        programs[number] = programs[number]._replace(buffers=tuple(buffers))
    return lowered._replace(programs=tuple(programs))


def edge_regions(program: Program) -> dict[int, int]:
    """Return the region of each tensor that lies in a buffer of the caller's."""
    regions = {t: program.buffers[buffer].region for t, buffer in program.tensor_buffers.items()}
    return {tensor: region for tensor, region in regions.items() if region is not None}


def _movable_edges(graph: Graph, program: Program) -> list[int]:
    """Return the buffers of a graph's inputs and outputs, but for constants and state."""
    return [
        program.tensor_buffers[index]
        for index in dict.fromkeys((*graph.inputs, *graph.outputs))
        if (tensor := graph.tensors[index]).elements
        if tensor.data is None and tensor.state is None
    ]
