"""A lowered model as text, for `--dump lowered` and for tests."""

from collections.abc import Iterator

from ethosuc.graph.model import Graph
from ethosuc.graph.printer import settings_text
from ethosuc.graph.strided import packed_strides
from ethosuc.graph.text import operator_title
from ethosuc.lowering.program import Job, LoweredModel, Program
from ethosuc.npu.primitives import CHAINED, Primitive, Scalar, View
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale

# Fields of a primitive that have a form of their own here.
_SPELT_OUT = (
    *("op", "ofm", "ifm", "ifm2", "kernel", "weights", "channel_scales", "scale"),
    *("operand_scales", "table", "chain", "coded_weights", "source"),
)


def format_lowered(lowered: LoweredModel) -> str:
    """Return a line for each primitive, job by job, under the operator that it comes from.

    `%3:int8[4, 5, 6]` is a view of the graph's buffer 3. An offset and strides, in bytes, follow it
    where it is not the packed start of that buffer, and then any zero point.
    """
    lines = []
    graphs = zip(lowered.placed.model.graphs, lowered.programs, strict=True)
    for number, (graph, program) in enumerate(graphs):
        lines.append(f"graph {number} {graph.name!r}")
        for step in program.steps:
            if isinstance(step, Job):
                lines += _job(graph, program, step)
                continue
            results, operands = (_buffers(program, each) for each in (step.outputs, step.inputs))
            lines.append(f"  CPU {operator_title(step)}({operands}) -> ({results})")
    return "\n".join(lines)


def _buffers(program: Program, tensors: tuple[int, ...]) -> str:
    buffers = program.tensor_buffers
    return ", ".join(f"%{buffers[tensor]}" for tensor in tensors if tensor in buffers)


def _job(graph: Graph, program: Program, job: Job) -> Iterator[str]:
    yield f"  NPU job({_buffers(program, job.inputs)}) -> ({_buffers(program, job.outputs)})"
    source = None
    for head in job.primitives:
        if head.source != source:
            source, operator = head.source, graph.operators[head.source]
            yield f"    # {operator.kind} {graph.tensors[operator.outputs[0]].name!r}"
        for link in (head, *head.chain):
            operands = ", ".join(_operand(program, x) for x in (link.ifm, link.ifm2) if x)
            call = f"    {_operand(program, link.ofm)} = {link.op.name}({operands})"
            yield " ".join([call, *_settings(program, link)])


def _operand(program: Program, x: View | Scalar) -> str:
    zero_point = f"<{x.zero_point}>" if x.zero_point else ""
    if isinstance(x, Scalar):
        return f"{x.value}:{x.dtype.value}{zero_point}"
    if x.buffer == CHAINED:
        return f"chain:{x.dtype.value}{zero_point}"
    name = f"%{x.buffer}" if program.buffers[x.buffer].data is None else "constant"
    strides = x.stride_y_bytes, x.stride_x_bytes
    is_packed = (*strides, x.dtype.size_bytes) == packed_strides(x.shape, x.dtype.size_bytes)
    place = "" if is_packed and not x.offset_bytes else f"@{x.offset_bytes}{list(strides)}"
    return f"{name}:{x.dtype.value}{list(x.shape)}{place}{zero_point}"


def _factor(scale: Scale, lift_bits: int = 0) -> str:
    return f"{scale.multiplier / 2 ** (scale.shift - lift_bits):.4g}"


def _settings(program: Program, link: Primitive) -> Iterator[str]:
    if link.weights is not None:
        yield f"weights={list(link.weights.shape)}"
    elif link.coded_weights:
        yield f"weights={_operand(program, link.coded_weights)}"
    if link.kernel.size != (1, 1):
        yield "kernel={},{}".format(*link.kernel.size)
    yield from settings_text(link.kernel, leave_out=("height", "width"))
    if scales := link.operand_scales:
        factors = (_factor(each, scales.lift_bits) for each in (scales.first, scales.second))
        yield f"operand_scales={','.join(factors)}"
    if link.channel_scales or link.scale != UNIT_SCALE:
        yield f"scale={'per_channel' if link.channel_scales else _factor(link.scale)}"
    yield from settings_text(link, leave_out=_SPELT_OUT)
    if link.table:
        yield f"table={link.table.kind}"
