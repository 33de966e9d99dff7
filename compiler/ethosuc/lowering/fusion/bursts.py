"""Keeps short runs of bytes away from an arena in slow memory, where each costs a whole burst.

A job's inputs and outputs lie in that arena, while its own buffers can go to the fast memory.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView, packed_strides
from ethosuc.lowering.builder import Builder, Way
from ethosuc.lowering.fusion.uses import Uses
from ethosuc.lowering.program import Buffer
from ethosuc.lowering.tiling import MAX_SIZE
from ethosuc.lowering.view import feature_map, strided_view
from ethosuc.npu.commands import BRICK_DEPTH
from ethosuc.npu.primitives import Op, Primitive, View

_LONG_ROW_BYTES = 256


def lengthen_bursts(builder: Builder, primitives: list[Primitive]) -> list[Primitive]:
    """Return a job's primitives, with a copy in fast memory of each edge that they take apart."""
    steps = [_along_its_input(builder, primitive) for primitive in primitives]
    uses = Uses(steps, builder.buffers, range(len(builder.buffers)))
    before: dict[int, list[Primitive]] = {}  # Copies, by the position that they precede.
    for buffer in sorted(builder.external_tensors.keys() & uses.touched()):
        positions = sorted(uses.writers[buffer] or uses.readers[buffer])
        users, is_output = [steps[at] for at in positions], bool(uses.writers[buffer])
        if not (
            _scatter(users, is_output)
            and uses.is_complete(buffer, min(uses.readers[buffer], default=len(steps)))
            and max(_copy_shape(builder.buffers[buffer])) <= MAX_SIZE
        ):
            continue
        builder.steps, builder.source = [], users[-1].source
        ways: list[Way] = [
            partial(_as_they_are, users),
            partial(_with_a_copy, buffer, is_output, users),
        ]
        builder.cheapest(ways, ("edge", buffer, builder.source))
        made = cast(list[Primitive], builder.steps)
        for at, user in zip(positions, made, strict=False):
            steps[at] = user
        place = positions[-1] + 1 if is_output else positions[0]
        before.setdefault(place, []).extend(made[len(users) :])
    return [
        each for at in range(len(steps) + 1) for each in (*before.get(at, ()), *steps[at : at + 1])
    ]


def _scatter(users: Sequence[Primitive], is_output: bool) -> bool:
    """Tell whether the writers of an output, or the readers of an input, may take it in pieces."""
    if is_output:
        return len(users) > 1 or not _is_one_run(users[0].ofm)
    return len(users) > 1 and all(
        each.source == users[0].source and not each.op.is_elementwise for each in users
    )


def _is_one_run(view: View) -> bool:
    """Tell whether the pixels in a row of a view lie next to each other."""
    height, width, depth = view.shape
    return view.stride_x_bytes == depth * view.dtype.size_bytes and (width > 1 or height == 1)


def _along_its_input(builder: Builder, step: Primitive) -> Primitive:
    """Exchange a copy's rows and columns, if it then reads the arena in runs."""
    ifm = step.ifm
    is_copy = step.op is Op.SUM_POOL and step.kernel.is_pointwise
    if (
        not (is_copy and (step.upscale, step.reorder) == ("none", "HWC") and isinstance(ifm, View))
        or ifm.buffer not in builder.external_tensors
        or step.ofm.buffer in builder.external_tensors
        or ifm.stride_y_bytes >= ifm.stride_x_bytes
    ):
        return step
    ofm, ifm = (feature_map(strided_view(x).transpose((1, 0, 2))) for x in (step.ofm, ifm))
    return step._replace(ofm=ofm, ifm=ifm) if _is_one_run(ifm) else step


def _as_they_are(users: Sequence[Primitive], builder: Builder) -> None:
    builder.steps += users


def _with_a_copy(edge: int, is_output: bool, users: Sequence[Primitive], builder: Builder) -> None:
    """Add the users with a new buffer in place of the edge, and last the copy between the two."""
    near, stored = len(builder.buffers), builder.buffers[edge]
    builder.buffers.append(stored._replace(region=None))
    for user in users:
        views = {"ofm": user.ofm, "ifm": user.ifm, "ifm2": user.ifm2}
        moved = {
            name: view._replace(buffer=near)
            for name, view in views.items()
            if isinstance(view, View) and view.buffer == edge
        }
        builder.steps.append(user._replace(**cast(dict[str, Any], moved)))
    shape = _copy_shape(stored)
    ofm, ifm = (
        feature_map(StridedView(buffer, DType.INT8, shape, packed_strides(shape, 1)))
        for buffer in ((edge, near) if is_output else (near, edge))
    )
    builder.steps.append(Primitive(Op.SUM_POOL, ofm, ifm, source=builder.source))


def _copy_shape(buffer: Buffer) -> tuple[int, int, int]:
    """Return a buffer's bytes as pixels no deeper than a brick, since only their writes join up."""
    rows = buffer.shape.height if buffer.size_bytes >= buffer.shape.height * _LONG_ROW_BYTES else 1
    row_bytes = buffer.size_bytes // rows
    depth = max(n for n in range(1, BRICK_DEPTH + 1) if row_bytes % n == 0)
    return rows, row_bytes // depth, depth
