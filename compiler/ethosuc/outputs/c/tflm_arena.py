"""An upper bound on the arena that TFLite Micro needs for a compiled model.

The sizes of its structures are those of a 64-bit host, so the bound also holds on a 32-bit core.
Each kernel gets the most that its reference version asks for, or CMSIS-NN's (releases 5 to 7) in a
Helium, DSP or plain build. Another vendor's kernels may want more.
"""

import numpy as np

from ethosuc.compiled.model import CompiledModel
from ethosuc.frontends.precompiled import PLAN_METADATA, is_npu_operator
from ethosuc.graph.attributes import Window
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Graph, Model, Operator, Tensor
from ethosuc.outputs.c.header import whole_lines
from ethosuc.outputs.c.kernels.detection import is_detection
from ethosuc.outputs.c.kernels.loops import WEIGHTED
from ethosuc.outputs.tflite.deployable import deployable_model

_ALIGNMENT = 16
_PLAN_HEADER_WORDS = 3
_INTERPRETER_BYTES = 768  # Its allocators, with the one that records what they do.
_GRAPH_BYTES = 32
_TENSOR_BYTES = 24
_EDGE_BYTES = 144  # A model's input or output, with its quantisation.
_NODE_BYTES = 96
_KERNEL_BYTES = 176  # A CPU operator's options and settings.
_PLANNING_BYTES = 80  # For each tensor and scratch buffer, until the plan is made.
_VARIABLE_BYTES = 64
_TABLE_BYTES = 2 * 513 + _ALIGNMENT
# Those whose scratch holds a few numbers for each axis or operand.
_WITH_LISTS = ("ADD_N", "MIRROR_PAD", "REDUCE_ALL", "REDUCE_MAX", "REDUCE_MIN")
_TABULATED = ("ELU", "EXP", "LOG", "SOFTMAX")
_UNFOLDED_WINDOWS = 4  # CMSIS-NN copies up to this many windows of the input at a time.
_HELIUM_DEPTHWISE_CHANNELS = 124  # It unfolds so many at a time, however few there are.
_LSTM_SUM_BYTES = 8 * 8  # For each unit: the sums of eight matrices' weights, as int64.


def interpreter_overhead_bytes(compiled: CompiledModel) -> int:
    """Return how much larger the interpreter's arena is than the one that was planned."""
    model = deployable_model(compiled, "", "tflm")
    return whole_lines(interpreter_arena_bytes(model)) - compiled.arena_bytes


def interpreter_arena_bytes(model: Model) -> int:
    tensors = [tensor for graph in model.graphs for tensor in graph.tensors]
    nodes = [
        BoundOperator(graph, operator) for graph in model.graphs for operator in graph.operators
    ]
    main = model.graphs[0]
    persistent = (
        _INTERPRETER_BYTES
        + _GRAPH_BYTES * len(model.graphs)
        + _TENSOR_BYTES * len(tensors)
        + _EDGE_BYTES * (len(main.inputs) + len(main.outputs))
        + sum(_NODE_BYTES + persistent_bytes(node) for node in nodes)
    )
    scratches = [size_bytes for size_bytes in map(scratch_bytes, nodes) if size_bytes]
    working = _tensors_bytes(model, tensors) + max(scratches, default=0)
    # Before anything runs, the same memory serves to prepare kernels and to make the plan.
    channels = max((len(t.quantization.scales) for t in tensors if t.quantization), default=0)
    preparing = 1024 + _PLANNING_BYTES * (len(tensors) + 4 * len(scratches)) + 16 * channels
    return persistent + max(working, preparing)


def _aligned(size_bytes: int) -> int:
    return size_bytes + -size_bytes % _ALIGNMENT


def _tensors_bytes(model: Model, tensors: list[Tensor]) -> int:
    """Return the end of the offline plan, plus every tensor that it leaves to the interpreter."""
    plan = dict(model.metadata).get(PLAN_METADATA, b"")
    offsets = np.frombuffer(plan, "<i4")[_PLAN_HEADER_WORDS:].tolist() or [-1] * len(tensors)
    places = [
        (offset, _aligned(tensor.size_bytes))
        for offset, tensor in zip(offsets, tensors, strict=True)
        if tensor.data is None
    ]
    planned = max((offset + size for offset, size in places if offset >= 0), default=0)
    return _aligned(planned) + sum(size for offset, size in places if offset < 0)


def _operands(graph: Graph, operator: Operator) -> list[Tensor]:
    indices = (*operator.inputs, *operator.outputs)
    return [graph.tensors[index] for index in indices if index != ABSENT]


def persistent_bytes(node: BoundOperator) -> int:
    """Return the most that an operator's kernel keeps for as long as the interpreter lives."""
    kind = node.kind
    if is_npu_operator(node.operator):
        return 3 * _ALIGNMENT
    if is_detection(node):
        return _KERNEL_BYTES
    extra = 0
    if kind in WEIGHTED:  # A multiplier, a shift and a sum of weights for each channel.
        extra = 3 * _aligned(4 * node.output().shape[-1])
    elif kind in _TABULATED and node.input().dtype != DType.FLOAT32:
        extra = 2 * _TABLE_BYTES
    elif kind == "ASSIGN_VARIABLE":
        extra = _VARIABLE_BYTES + _aligned(node.input(1).size_bytes)
    elif kind == "READ_VARIABLE":
        extra = _VARIABLE_BYTES + _aligned(node.output().size_bytes)
    elif kind == "UNIDIRECTIONAL_SEQUENCE_LSTM":
        extra = 1024 + 8 * _ALIGNMENT + _LSTM_SUM_BYTES * node.output().shape[-1]
    elif kind in ("SVDF", "BATCH_MATMUL", "CUSTOM"):
        # What these keep depends on their kernels; none keeps more than their operands as words.
        extra = 1024 + sum(_aligned(4 * t.elements) for t in _working_operands(node))
    return _KERNEL_BYTES + extra


def _working_operands(node: BoundOperator) -> list[Tensor]:
    keeps_weights = node.kind == "BATCH_MATMUL"
    return [t for t in _operands(*node) if keeps_weights or t.data is None]


def scratch_bytes(node: BoundOperator) -> int:
    """Return the most that an operator's kernel works in while it runs."""
    kind = node.kind
    if is_npu_operator(node.operator):  # An address and a size for each operand.
        return 2 * _aligned(8 * len(_operands(*node)))
    if kind == "CUSTOM":
        return _custom_scratch_bytes(node)
    if not node.operator.outputs:
        return 0
    out = node.output()
    if kind in WEIGHTED:
        return 2 * _ALIGNMENT + _weighted_scratch_bytes(node)
    if kind in ("MEAN", "SUM"):
        return 4 * _ALIGNMENT + 4 * out.elements + 8 * len(node.input().shape)
    if kind in ("UNIDIRECTIONAL_SEQUENCE_LSTM", "SVDF"):
        states = (tensor for tensor in _operands(*node) if tensor.state is not None)
        return 4 * _ALIGNMENT + sum(16 * state.elements for state in states)
    if kind in ("AVERAGE_POOL_2D", "BATCH_MATMUL") and out.dtype != DType.FLOAT32:
        return _aligned(4 * out.shape[-1])
    return 8 * (_ALIGNMENT + len(node.operator.inputs)) if kind in _WITH_LISTS else 0


def _weighted_scratch_bytes(node: BoundOperator) -> int:
    weights, channels = node.input(1), node.output().shape[-1]
    # The reference kernels unpack 4-bit weights.
    unpacked_bytes = weights.elements * (weights.dtype == DType.INT4)
    if node.kind == "FULLY_CONNECTED":  # A multiplier and a shift for each channel, and two rows.
        return max(unpacked_bytes, 8 * channels + 4 * weights.shape[-1])
    taps = weights.shape[1] * weights.shape[2]
    if node.kind == "TRANSPOSE_CONV":
        return _transposed_scratch_bytes(node, taps)
    # A grouped convolution's window spans all of the input's channels too.
    unfolded_bytes = _unfolded_bytes(taps * node.input().shape[-1])
    if node.kind == "CONV_2D":
        return max(unpacked_bytes, unfolded_bytes)
    # With one input channel, Helium transposes the weights and runs an ordinary convolution.
    as_convolution_bytes = unfolded_bytes + weights.elements * (node.input().shape[-1] == 1)
    helium_bytes = _UNFOLDED_WINDOWS * _HELIUM_DEPTHWISE_CHANNELS * taps
    return max(unpacked_bytes, as_convolution_bytes, helium_bytes)


def _unfolded_bytes(window_elements: int) -> int:
    """Windows are held as int16 at worst, each padded to a whole vector."""
    return _UNFOLDED_WINDOWS * _aligned(2 * window_elements + 2)


def _transposed_scratch_bytes(node: BoundOperator, taps: int) -> int:
    weights, out = node.input(1), node.output()
    _, height, width, depth = node.input(2).shape
    channels = out.shape[-1]
    if out.dtype != DType.INT8:  # The sums and the biases, as int64.
        return 8 * (out.elements + channels)
    stride = node.attributes(Window).stride
    rows, columns = (max(size, *stride) for size in weights.shape[1:3])
    return max(
        4 * out.elements + 4 * height * width * taps * channels,  # Releases 5 and 6: all products.
        4 * rows * ((width - 1) * stride[1] + columns) * channels,  # A rolling band of sums.
        _unfolded_bytes(taps * depth) + weights.elements,  # A convolution with reversed weights.
    )


def _custom_scratch_bytes(node: BoundOperator) -> int:
    words = sum(tensor.elements for tensor in _operands(*node))
    if is_detection(node):
        anchors, classes = node.input(1).shape[-2:]
        detections = node.output(1).elements
        words += anchors * (8 + 4 * detections + max(classes, detections))
    return 16 * _ALIGNMENT + 4 * words
