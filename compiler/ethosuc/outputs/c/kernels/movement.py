"""Operators that move elements of any type in a pattern that is known when compiling."""

from ethosuc.graph.attributes import Axis, Mirror
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.semantics.views import VIEWS, parts_of, split_parts
from ethosuc.graph.strided import StridedView
from ethosuc.numerics.fixed_point import LARGEST_FLOAT32, in_float32
from ethosuc.outputs.c.kernels.lanes import Lanes, Place, across
from ethosuc.outputs.c.kernels.loops import (
    Kernel,
    elements,
    fewest_axes,
    is_quantised,
    linear,
    need,
    need_constant,
    nested_across,
    nested_loops,
    subscript,
)
from ethosuc.outputs.c.kernels.rows import VECTOR_BYTES, copied, filled, moved
from ethosuc.outputs.c.kernels.statements import Lines, Statement, loop
from ethosuc.outputs.c.text import plus, single


def _copy(
    dtype: DType, target: StridedView, source: StridedView, to: str = "out0", origin: str = "in0"
) -> Lines:
    need(target.elements == source.elements, "whose shapes disagree")
    target, source = fewest_axes([target.reshape(source.shape), source])
    is_contiguous = target.strides[-1:] == source.strides[-1:] == (1,)
    if is_contiguous and (run_bytes := source.shape[-1] * dtype.size_bytes) >= VECTOR_BYTES:
        starts = [target.pick(-1, 0), source.pick(-1, 0)]
        return nested_loops(
            starts, lambda o, i: [copied(f"&{to}[{o}]", f"&{origin}[{i}]", run_bytes)]
        )
    return nested_across({to: target, origin: source}, lambda lanes, o, i: lanes.copy(dtype, o, i))


def _same_bytes(node: BoundOperator) -> Lines:
    need(node.input().size_bytes == node.output().size_bytes, "whose shapes disagree")
    return [moved("out0", "in0", node.output().size_bytes)]


def _variable(node: BoundOperator) -> Lines:
    """Copy from or to the state that backs a variable. The handle only names that."""
    need(node.has_input(1) and node.operator.outputs, "on a variable that has no fixed home")
    return [moved("out0", "in1", node.output().size_bytes)]


def _view(node: BoundOperator) -> Lines:
    if node.kind not in ("BROADCAST_TO", "TILE"):  # Their output's shape tells all.
        for position in range(1, len(node.operator.inputs)):
            need_constant(node, position)
    source = VIEWS[node.kind](node, elements(node.input().shape))
    return _copy(node.output().dtype, elements(node.output().shape), source)


def _fill(node: BoundOperator, value: object) -> Lines:
    out = node.output()
    if out.dtype.size_bytes == 1 or value == 0:
        return [filled("out0", value, out.size_bytes)]

    def element(lanes: Lanes) -> Lines:
        return lanes.store(out.dtype, Place("out0", "i"), lanes.spread(out.dtype, value))

    return across("i", out.elements, element)


def _pad(node: BoundOperator) -> Lines:
    inside, shape = elements(node.output().shape), node.input().shape
    for axis, before in enumerate(need_constant(node, 1)[::2]):
        need(0 <= before <= inside.shape[axis] - shape[axis], "whose shapes disagree")
        inside = inside.slice(axis, before, shape[axis])
    value = "in2[0]" if node.has_input(2) else node.output().zero_point
    return [*_fill(node, value), *_copy(node.output().dtype, inside, elements(shape))]


def _mirror_pad(node: BoundOperator) -> Lines:
    shape, out = node.input().shape, node.output().shape
    repeats = int(node.attributes(Mirror).mode == "SYMMETRIC")
    counters, sources = ([f"{name}{axis}" for axis in range(len(out))] for name in "ij")
    lines: Lines = [f"out0[{subscript(out, *counters)}] = in0[{subscript(shape, *sources)}];"]
    for axis, before in reversed(list(enumerate(need_constant(node, 1)[::2]))):
        i, size = counters[axis], shape[axis]
        mirrored = f"{i}{plus(-before)}"
        if out[axis] > size:
            left, right = before - repeats, 2 * size - 2 + before + repeats
            mirrored = f"{i} < {before + size} ? {mirrored} : {right} - {i}"
            mirrored = f"{i} < {before} ? {left} - {i} : {mirrored}"
        lines = loop([f"const int32_t {sources[axis]} = {mirrored};", *lines], **{i: out[axis]})
    return lines


def _join(node: BoundOperator) -> Lines:
    settings, out = node.attributes(Axis), node.output()
    need(settings.activation == "NONE", f"with a fused {settings.activation}")
    inputs = [node.input(position) for position in range(len(node.operator.inputs))]
    stacks = node.kind == "PACK"
    sizes = [1 if stacks else tensor.shape[settings.axis] for tensor in inputs]
    lines: list[Statement] = []
    for n, part in enumerate(parts_of(elements(out.shape), settings.axis, sizes)):
        tensor = inputs[n]
        same = (tensor.scale, tensor.zero_point) == (out.scale, out.zero_point)
        # Parts of other types were rescaled beforehand.
        if same or stacks or out.dtype != DType.UINT8 or not is_quantised(tensor):
            lines += _copy(out.dtype, part, elements(part.shape), origin=f"in{n}")
        else:
            lines += _rescaled_copy(node, n, part)
    return lines


def _rescaled_copy(node: BoundOperator, position: int, target: StridedView) -> Lines:
    tensor, zero_point = node.input(position), node.output().zero_point
    need(tensor.has_one_scale and node.output().has_one_scale, "with these scales")
    inverse = in_float32(1 / node.output().scale)
    factor = in_float32(tensor.scale * inverse)
    need(max(inverse, 255 * factor) < LARGEST_FLOAT32, "with these scales")
    bias = single(in_float32(tensor.zero_point * factor))

    def element(o: str, i: str) -> Lines:
        real = f"ethosuc_unfused(in{position}[{i}] * {single(factor)}) - {bias}"
        rounded = f"ethosuc_round({real}, {-zero_point}, {255 - zero_point})"
        return [f"out0[{o}] = (uint8_t)({rounded}{plus(zero_point)});"]

    return nested_loops([target, elements(target.shape)], element)


def _split(node: BoundOperator) -> Lines:
    source = int(node.kind == "SPLIT")
    if node.kind != "UNPACK":
        need_constant(node, 0 if source else 2)
    parts = split_parts(node, elements(node.input(source).shape))
    return [
        line
        for n, part in enumerate(parts)
        for line in _copy(
            node.output(n).dtype, elements(part.shape), part, f"out{n}", f"in{source}"
        )
    ]


def _between_space_and_batch(node: BoundOperator) -> Lines:
    """Loop over the batched side, and find each element's place in the spatial side."""
    to_batch = node.kind == "SPACE_TO_BATCH_ND"
    spatial, batched = (node.input().shape, node.output().shape)[:: 1 if to_batch else -1]
    blocks, margins = need_constant(node, 1), need_constant(node, 2)[::2]
    need(len(blocks) == len(spatial) - 2, f"of rank {len(spatial)}")
    axes = range(len(blocks))
    phases = {f"p{axis}": blocks[axis] for axis in axes}
    steps = {f"i{axis}": batched[1 + axis] for axis in axes}
    places = [f"j{axis}" for axis in axes]
    in_space = subscript(spatial, "n", *places, "c")
    in_batch = subscript((*blocks, spatial[0], *batched[1:]), *phases, "n", *steps, "c")
    body: list[Statement] = []
    for axis, j in enumerate(places):
        at = linear((f"i{axis}", blocks[axis]), (f"p{axis}", 1), offset=-margins[axis])
        body += [
            f"const int32_t {j} = {at};",
            f"if ({j} < 0 || {j} >= {spatial[1 + axis]}) continue;",
        ]
    to, origin = (in_batch, in_space) if to_batch else (in_space, in_batch)
    body += loop([f"out0[{to}] = in0[{origin}];"], c=spatial[-1])
    padding = _fill(node, node.output().zero_point) if to_batch else []
    return [*padding, *loop(body, **phases, n=spatial[0], **steps)]


def _shape(node: BoundOperator) -> Lines:
    return [f"out0[{axis}] = {size};" for axis, size in enumerate(node.input().shape)]


KERNELS: dict[str, Kernel] = {
    **dict.fromkeys(VIEWS.keys() - {"SLICE"}, _view),  # A SLICE may have a computed start.
    **dict.fromkeys(
        ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "BITCAST", "READ_STATE", "WRITE_STATE"), _same_bytes
    ),
    **dict.fromkeys(("READ_VARIABLE", "ASSIGN_VARIABLE"), _variable),
    "FILL": lambda node: _fill(node, "in1[0]"),
    "ZEROS_LIKE": lambda node: _fill(node, node.output().zero_point),
    "SHAPE": _shape,
    "MIRROR_PAD": _mirror_pad,
    **dict.fromkeys(("PAD", "PADV2"), _pad),
    **dict.fromkeys(("CONCATENATION", "PACK"), _join),
    **dict.fromkeys(("SPLIT", "SPLIT_V", "UNPACK"), _split),
    **dict.fromkeys(("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"), _between_space_and_batch),
}
