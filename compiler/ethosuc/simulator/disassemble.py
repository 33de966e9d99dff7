"""A stream as text: each command, and under each operation what its registers add up to."""

import contextlib
from collections.abc import Iterator

from ethosuc.npu.payload import parse_payload
from ethosuc.npu.registers import HAS_PAYLOAD
from ethosuc.simulator.decode.common import ACTION_NAMES, describe, split_commands
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.job import decoder_for
from ethosuc.simulator.layout import TABLES_REGION, Span
from ethosuc.simulator.steps import Operand, Operation, Step, Transfer

_INDENT = " " * 10


def disassemble(payload: bytes) -> Iterator[str]:
    """Yield lines. After a command that the simulator refuses, the rest are listed bare."""
    parsed = parse_payload(payload)
    decoder, _ = decoder_for(parsed, lambda _: None)
    notes: dict[int, list[str]] = {}
    try:
        for step in decoder.steps():
            notes[decoder.position[0]] = list(_explain(step))
    except StreamError as error:
        notes[decoder.position[0]] = [f"refused: {error}"]
    names = ACTION_NAMES | dict(decoder.registers.names)
    with contextlib.suppress(StreamError):
        for offset, code, value in split_commands(parsed.commands):
            text = f"{value:#x}" if value > 9 else str(value)
            if code & HAS_PAYLOAD and value >> 32:
                text = f"{value & 0xFFFFFFFF:#x}, parameter {value >> 32:#x}"
            indent = "" if code in ACTION_NAMES else "  "
            yield f"{offset:#08x}  {indent + names.get(code, f'{code:#x}'):22} {text}"
            yield from (f"{_INDENT}; {note}" for note in notes.get(offset, ()))


def _explain(step: Step) -> Iterator[str]:
    if isinstance(step, Transfer):
        yield f"{_span(step.source)} -> {_span(step.target)}"
        if step.indices:
            side = "source" if step.indices.of_source else "target"
            yield f"the {side}'s rows are indexed by {_span(step.indices.span)}"
    elif isinstance(step, Operation):
        yield _headline(step)
        for name, operand in (("IFM", step.ifm), ("IFM2", step.ifm2), ("OFM", step.ofm)):
            if operand:
                yield f"{name:4} {_operand(operand)}"
        if parameters := step.parameters:
            yield ", ".join(f"{name[4:]} {_span(span)}" for name, span in parameters)


def _headline(operation: Operation) -> str:
    parts = [f"{operation.op.name} {describe(operation.shape)}"]
    kernel, padding, upscale = operation.window
    pairs = {"kernel": kernel.size, "stride": kernel.stride, "dilation": kernel.dilation}
    for name, pair in pairs.items():
        if pair != (1, 1):
            parts.append(f"{name} {pair[0]}x{pair[1]}")
    if any(padding):
        parts.append("padding top {} left {} bottom {} right {}".format(*padding))
    if upscale != "none":
        parts.append(f"upscale {upscale}")
    if operation.axes != (0, 1, 2):
        parts.append("stored " + "".join("HWC"[axis] for axis in operation.axes))
    if operation.flip is not None:
        parts.append(f"reversed in {'HWC'[operation.flip]}")
    parts.append(f"block {describe(operation.blocks.shape)}")
    parts.append(f"BLOCKDEP {operation.blocks.dependency}")
    return ", ".join(parts)


def _operand(operand: Operand) -> str:
    kind = f"{operand.dtype.value}, zero point {operand.zero_point}"
    if operand.stored:
        layout = "NHCWB16" if operand.stored.bricks else "NHWC"
        tiles = " + ".join(_span(span) for span in operand.stored.spans)
        return f"{describe(operand.stored.shape)} {kind}, {layout} {tiles}"
    if operand.chain_buffer is not None:
        return f"{kind}, chain buffer {operand.chain_buffer}"
    return "not written" if operand.scalar is None else f"{kind}, scalar {operand.scalar}"


def _span(span: Span) -> str:
    region = "tables" if span.region == TABLES_REGION else f"region {span.region}"
    return f"{region}[{span.low:#x}:{span.high:#x}]"
