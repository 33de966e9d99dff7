"""The .tflite, as TFLite's own reader and TFLite Micro's own planner see it."""

import json
import struct

import numpy as np
import pytest

from ethosuc.frontends.precompiled import offline_plan
from ethosuc.frontends.read import read_model
from ethosuc.frontends.tflite.schema import OPERATORS
from ethosuc.options import Options
from ethosuc.outputs.tflite import write_model
from ethosuc.pipeline import compile_model
from ethosuc.target.resolve import resolve_target
from tests.support import rich_models
from tests.support.builder import ModelBuilder
from tests.support.schema import edited, schema

U55 = resolve_target("ethos-u55-128")
EVERYTHING = tuple(kind for kind in OPERATORS if kind != "CUSTOM")


def deployed(data, **options):
    return compile_model(data, U55, Options(emit=("tflite",), **options)).files["model.tflite"]


def _fill(options):
    """Give every field of an option table a value that is not its default."""
    accessors = getattr(schema, type(options).__name__.removesuffix("T"))
    for number, (name, default) in enumerate(vars(options).items(), 2):
        if "graph" in name.lower() or name == "calledComputations":
            value = [1] if default is None else 1
        elif default is None:
            value = (
                [1, 0, 1] if hasattr(accessors, f"{name[0].upper()}{name[1:]}Length") else b"text"
            )
        else:
            value = not default if isinstance(default, bool) else default + number
        setattr(options, name, value)


def test_every_option_table_is_written_back_unchanged():
    unions = {"builtinOptions": schema.BuiltinOptions, "builtinOptions2": schema.BuiltinOptions2}

    def one_of_each(model):
        model.subgraphs.append(schema.SubGraphT())
        model.operatorCodes[0].builtinCode = schema.BuiltinOperator.STABLEHLO_ADD
        model.subgraphs[0].operators = operators = []
        model.subgraphs[0].outputs = []
        for field, union in unions.items():
            for name in (name for name in vars(union) if name.endswith("Options")):
                operators.append(schema.OperatorT())
                setattr(operators[-1], f"{field}Type", getattr(union, name))
                setattr(operators[-1], field, getattr(schema, f"{name}T")())
                _fill(getattr(operators[-1], field))

    def options(data):
        operators = schema.ModelT.InitFromPackedBuf(data).subgraphs[0].operators
        tables = [operator.builtinOptions or operator.builtinOptions2 for operator in operators]
        return [(type(t), {k: np.array(v).tolist() for k, v in vars(t).items()}) for t in tables]

    source = edited(rich_models.classifier(), one_of_each)
    assert len(options(source)) > 140
    assert options(write_model(read_model(source))) == options(source)


@pytest.mark.parametrize("source", [rich_models.classifier, rich_models.float_loop])
def test_the_file_holds_nothing_spare_and_buffers_are_aligned(source):
    data = deployed(source())
    model = schema.ModelT.InitFromPackedBuf(data)
    for graph in model.subgraphs:
        named = {i for op in graph.operators for i in (*op.inputs, *op.outputs)}
        assert named.union(graph.inputs, graph.outputs) == set(range(len(graph.tensors)))
    used = {tensor.buffer for graph in model.subgraphs for tensor in graph.tensors}
    assert used | {entry.buffer for entry in model.metadata} == set(range(len(model.buffers)))
    start = np.frombuffer(data, np.uint8).ctypes.data
    assert {(buffer.data.ctypes.data - start) % 16 for buffer in model.buffers[1:]} == {0}


def test_an_npu_operator_is_what_the_stock_kernel_expects():
    compilation = compile_model(rich_models.classifier(), U55)
    model = schema.ModelT.InitFromPackedBuf(compilation.files["model.tflite"])
    (graph,), (code,) = model.subgraphs, model.operatorCodes
    (operator,) = graph.operators
    assert (code.customCode, bytes(operator.customOptions)) == (b"ethos-u", b"\1\4\1")
    stream, weights, scratch, fast = (graph.tensors[i] for i in operator.inputs[:4])
    assert {t.type for t in (stream, weights, scratch, fast)} == {schema.TensorType.UINT8}
    assert bytes(model.buffers[stream.buffer].data) == compilation.compiled.jobs[0].payload
    assert bytes(model.buffers[weights.buffer].data) == compilation.compiled.constants
    assert list(scratch.shape) == [compilation.compiled.arena_bytes]
    plan, record = (bytes(model.buffers[entry.buffer].data) for entry in model.metadata)
    offsets = struct.unpack_from(f"<{len(graph.tensors)}i", plan, 12)
    assert [offsets[i] for i in operator.inputs[:4]] == [-1, -1, 0, 0]
    assert json.loads(record)["target"]["memory_mode"] == "Shared_Sram"


def in_tflite_micro(data, inferences):
    runtime = pytest.importorskip("tflite_micro").runtime
    interpreter = runtime.Interpreter.from_bytes(data, arena_size=2**16)
    graph, random, results = read_model(data).graphs[0], np.random.default_rng(0), []
    for _ in range(inferences):
        for position, tensor in enumerate(graph.tensors[index] for index in graph.inputs):
            values = random.integers(-128, 128, tensor.shape)
            interpreter.set_input(
                (values > 0 if tensor.dtype.value == "bool" else values).astype(tensor.dtype.value),
                position,
            )
        interpreter.invoke()
        results.append(interpreter.get_output(0).tolist())
    return results


def _loop():
    b = ModelBuilder()
    x = b.input((1, 8))
    body = lambda inner, y: [inner.match(inner.fully_connected(inner.add(y, y), 8), x)]  # noqa: E731
    return b.build(b.add(x, *rich_models.count_to(b, 3, body, [x])))


def _state_then_scratch():
    """SVDF is the last to name its state, and TRANSPOSE_CONV then asks for working memory."""
    b = ModelBuilder()
    x = b.svdf(b.input((1, 8)), 4, memory=32, scale=0.02, zero_point=-128)
    return b.build(b.transpose_conv(b.reshape(x, (1, 2, 2, 1)), 2))


@pytest.mark.parametrize("source", [_loop, _state_then_scratch])
@pytest.mark.parametrize("runtime", ["direct", "tflm"])
def test_tflite_micro_runs_the_plan(source, runtime):
    """It has no ethos-u kernel here, so every operator is kept on the CPU."""
    data = deployed(source(), cpu_ops="all", force_cpu=EVERYTHING, runtime=runtime)
    assert in_tflite_micro(data, 6) == in_tflite_micro(source(), 6)


def test_without_its_guard_the_state_would_be_overwritten():
    data = deployed(_state_then_scratch(), cpu_ops="all", force_cpu=EVERYTHING, runtime="tflm")
    model = read_model(data)
    (graph,), (plan,) = model.graphs, offline_plan(model)
    *operators, guard = graph.operators
    assert plan[guard.inputs[0]] == plan[guard.outputs[0]]
    unguarded = write_model(model._replace(graphs=(graph._replace(operators=tuple(operators)),)))
    assert in_tflite_micro(unguarded, 6) != in_tflite_micro(_state_then_scratch(), 6)


def test_a_model_that_ends_on_the_npu_needs_no_guard():
    data = deployed(rich_models.streaming(3), runtime="tflm")
    assert len(read_model(data).graphs[0].operators) == 1
