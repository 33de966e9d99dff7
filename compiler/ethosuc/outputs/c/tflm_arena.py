"""An upper bound on the arena that TFLite Micro needs for a compiled model.

The sizes of its structures are those of a 64-bit host, so the bound also holds on a 32-bit core.
Kernels are allowed for as the reference and CMSIS-NN ones ask; another vendor's may want more.
"""

from __future__ import annotations

import numpy as np

from ethosuc.frontends.precompiled import PLAN_METADATA, is_npu_operator
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Graph, Model, Operator, Tensor
from ethosuc.outputs.c.kernels.detection import is_detection
from ethosuc.outputs.c.kernels.loops import WEIGHTED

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
        + sum(_NODE_BYTES + _persistent_bytes(node) for node in nodes)
    )
    scratches = [size_bytes for size_bytes in map(_scratch_bytes, nodes) if size_bytes]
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


def _persistent_bytes(node: BoundOperator) -> int:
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
    elif kind in ("UNIDIRECTIONAL_SEQUENCE_LSTM", "SVDF", "BATCH_MATMUL", "CUSTOM"):
        # What these keep depends on their kernels; none keeps more than their operands as words.
        extra = 1024 + sum(_aligned(4 * t.elements) for t in _working_operands(node))
    return _KERNEL_BYTES + extra


def _working_operands(node: BoundOperator) -> list[Tensor]:
    keeps_weights = node.kind == "BATCH_MATMUL"
    return [t for t in _operands(*node) if keeps_weights or t.data is None]


def _scratch_bytes(node: BoundOperator) -> int:
    kind = node.kind
    if is_npu_operator(node.operator):  # An address and a size for each operand.
        return 2 * _aligned(8 * len(_operands(*node)))
    if kind == "CUSTOM":
        return _custom_scratch_bytes(node)
    if not node.operator.outputs:
        return 0
    out = node.output()
    if kind in WEIGHTED:  # CMSIS-NN unfolds up to four windows at a time, as int16.
        window = node.input(1).elements // (1 if kind == "DEPTHWISE_CONV_2D" else out.shape[-1])
        sums = (8 * out.elements + node.input(1).elements) * (kind == "TRANSPOSE_CONV")
        return 4 * _ALIGNMENT + 8 * window + sums + 8 * out.shape[-1]
    if kind in ("MEAN", "SUM"):
        return 4 * _ALIGNMENT + 4 * out.elements + 8 * len(node.input().shape)
    if kind in ("UNIDIRECTIONAL_SEQUENCE_LSTM", "SVDF"):
        return sum(_aligned(16 * t.elements) for t in _operands(*node) if t.state is not None)
    if kind == "AVERAGE_POOL_2D" and out.dtype != DType.FLOAT32:
        return _aligned(4 * out.shape[-1])
    return 8 * (_ALIGNMENT + len(node.operator.inputs)) if kind in _WITH_LISTS else 0


def _custom_scratch_bytes(node: BoundOperator) -> int:
    words = sum(tensor.elements for tensor in _operands(*node))
    if is_detection(node):
        anchors, classes = node.input(1).shape[-2:]
        detections = node.output(1).elements
        words += anchors * (8 + 4 * detections + max(classes, detections))
    return 16 * _ALIGNMENT + 4 * words
