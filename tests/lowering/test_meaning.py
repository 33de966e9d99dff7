"""Every quantised operator computes its definition on real numbers, whatever its scales."""

import functools

import numpy as np
import pytest

from ethosuc.frontends.read import read_model
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.outputs.tflite import write_model
from ethosuc.verify.definition import exact_steps, in_floats, real_values
from ethosuc.verify.run import Runner
from ethosuc.verify.stimuli import make_inputs
from tests.support.check import check
from tests.support.firmware import compile_c, run_model
from tests.support.lowered import GENERATIONS
from tests.support.meaning_cases import every_operator

pytestmark = pytest.mark.parametrize(("dtype", "seed"), [("int8", 0), ("uint8", 1), ("int16", 2)])

RESTATING_KINDS = "CAST", "DEQUANTIZE", "MUL", "PADV2", "QUANTIZE", "RELU"
LAYERS = "BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"
LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
# Neither reference has a kernel for these, so `verify` has nothing to compare with.
NO_REFERENCE = {
    "int8": (),
    "uint8": ("ABS", "ELU", "EXP", "LOG", "LOGISTIC", "RSQRT", "SQRT", "SQUARED_DIFFERENCE"),
    "int16": (
        *("ARG_MAX", "ARG_MIN", "DEPTH_TO_SPACE", "RELU_0_TO_1", "RELU_N1_TO_1", "SPACE_TO_DEPTH"),
        *("ZEROS_LIKE", "offset product", "to uint8"),
    ),
}
ON_THE_CPU = {
    *("DEQUANTIZE", "DYNAMIC_UPDATE_SLICE", "EMBEDDING_LOOKUP", "FILL", "FLOOR_DIV", "FLOOR_MOD"),
    *("LOG_SOFTMAX", "QUANTIZE", "TOPK_V2"),
}
ON_THE_CPU_AS_INT16 = {
    *("EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL"),
    *("EXP", "LOG", "RSQRT", "TANH"),
}


@functools.cache
def case(dtype, seed, leave_out=()):
    """Return a model, inputs for three inferences, and each one's outputs by definition."""
    model = every_operator(dtype, seed, leave_out)
    (graph,) = model.graphs
    tensors = [graph.tensors[index] for index in graph.inputs]

    def suited(values, tensor):
        least = tensor.zero_point + (1 if tensor.dtype.size_bytes == 1 else 2048)
        return np.maximum(values, least) if tensor.name.startswith("positive") else values

    inputs = [list(map(suited, make_inputs(graph, number, seed), tensors)) for number in range(3)]
    reals = Runner(model._replace(graphs=(in_floats(graph),)), engine="litert")
    return model, inputs, [reals.invoke(list(map(real_values, each, tensors))) for each in inputs]


def allowed_steps(node, operands):
    """Return how far rounding may move an operator's results. `operands` are real numbers."""
    x, y = node.input(), node.output()
    is_wide = y.dtype is DType.INT16
    if y.dtype is DType.BOOL:  # Values less than half a step apart may count as equal.
        return np.abs(operands[0] - operands[1]) < max(x.scale, node.input(1).scale) / 2
    match node.kind:
        case "ARG_MAX" | "ARG_MIN":
            return 0
        case "AVERAGE_POOL_2D" | "RESIZE_BILINEAR":  # The average is rounded, then rescaled.
            return 1.75
        case "L2_NORMALIZATION" | "SOFTMAX" | "LOGISTIC" | "TANH":  # Likewise.
            return 12 if is_wide else 2
        case "EXP" | "GELU" | "LOG" if is_wide:  # 512 straight lines stand for the curve.
            return 200 if x.scale < 2**-10 else 4000
        case "SQUARED_DIFFERENCE" if is_wide:  # Each operand is halved first.
            return 12
        case "SVDF" | "UNIDIRECTIONAL_SEQUENCE_LSTM":  # Their states are rounded at each step.
            return 8
        case kind if is_wide and kind in LAYERS:
            return 1.5  # The multiplier has 15 bits.
    return 1.001 if node.kind in ("SQRT", "RSQRT") else 0.76


def assert_as_defined(model, inputs, defined, actual):
    (graph,), failures = model.graphs, {}
    makers = [BoundOperator(graph, each) for each in graph.operators for _ in each.outputs]
    for stored, *results in zip(inputs, actual, defined, strict=True):
        reals = {
            index: real_values(value, graph.tensors[index])
            for index, value in zip(graph.inputs, stored, strict=True)
        }
        for index, node, ours, real in zip(graph.outputs, makers, *results, strict=True):
            y = graph.tensors[index]
            exact = exact_steps(real, y).clip(y.dtype.minimum, y.dtype.maximum)
            errors = np.abs(ours.reshape(exact.shape) - exact)
            if not (errors <= allowed_steps(node, [*map(reals.get, node.operator.inputs)])).all():
                failures[f"{node.kind} -> {y.name}"] = round(float(errors.max()), 2)
    assert not failures, f"steps from the definition: {failures}"


@pytest.mark.parametrize("accelerator", GENERATIONS)
def test_on_the_npu(dtype, seed, accelerator):
    model, inputs, defined = case(dtype, seed, ("offset product",))
    compilation = compile_c(write_model(model), accelerator, emit=("tflite",))
    left = {verdict.operator for verdict in compilation.compiled.cpu_operators} - ON_THE_CPU
    assert left <= (ON_THE_CPU_AS_INT16 if dtype == "int16" else set())
    runner = Runner(read_model(compilation.files["model.tflite"]))
    assert_as_defined(model, inputs, defined, [runner.invoke(each) for each in inputs])


def test_in_c(dtype, seed, tmp_path):
    model, inputs, defined = case(dtype, seed)
    kinds = {operator.kind for operator in model.graphs[0].operators}.union(RESTATING_KINDS)
    forced = tuple(sorted(kinds - {LSTM}))  # That has no C kernel.
    files, _, compiled = compile_c(write_model(model), force_cpu=forced, emit=("c",))
    assert_as_defined(model, inputs, defined, run_model(tmp_path, files, compiled, inputs))


def test_verify_accepts_every_result(dtype, seed):
    model, inputs, _ = case(dtype, seed, NO_REFERENCE[dtype])
    source = write_model(model)
    result = check(source, compile_c(source, emit=("tflite",)), inputs=inputs)
    assert not [output for output in result.outputs if output.differing]
