"""The TFLite reader: rare encodings, and operators that do not fit their tensors."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from ethosuc.errors import EthosucError
from ethosuc.frontends.read import read_model
from ethosuc.frontends.tflite.schema import OPERATORS, TYPES
from ethosuc.graph.attributes import Axis, Calls, Custom, Fused, Window
from ethosuc.graph.dtype import DType
from ethosuc.outputs.tflite import write_model
from tests.support import rich_models
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.schema import edited, schema


@pytest.fixture
def b():
    return ModelBuilder()


def test_codes_are_the_schemas():
    assert [getattr(schema.BuiltinOperator, name) for name in OPERATORS] == list(
        range(len(OPERATORS))
    )
    assert [getattr(schema.TensorType, dtype.name) for dtype in TYPES] == list(range(len(TYPES)))


def test_constants_are_not_copied():
    data = rich_models.classifier()
    weights = read_model(data).graphs[0].tensors[1].data
    assert np.shares_memory(weights, np.frombuffer(data, np.uint8))
    assert not weights.flags.writeable


def test_a_bias_may_name_its_weights_axis(b):
    def as_early_converters_did(model):
        model.subgraphs[0].tensors[2].quantization.quantizedDimension = 3

    data = edited(b.build(b.depthwise_conv2d(b.input((1, 4, 4, 5)))), as_early_converters_did)
    assert read_model(data).graphs[0].tensors[2].quantization.axis == 0


def test_int4_weights_run_on_the_npu(b):
    values = b.random.integers(-8, 8, (3, 5))
    weights = b.constant(values, "int8", scale=0.1)
    y = b.fully_connected(b.input((1, 5)), 3, weights=weights)
    b.tensors[weights.index] = weights.tensor._replace(dtype=DType.INT4)
    data = b.build(y)
    assert np.array_equal(read_model(data).graphs[0].tensors[weights.index].data, values)
    assert_exact(data)


def _sparse_model(b, dense, columns=None):
    """Store a matrix in blocks of 1 by 2, with only the blocks that are not zero."""
    weights = b.constant(dense, "int8", scale=0.01)
    densified = b.operator("DENSIFY", [weights], b.like(weights))
    data = b.build(b.fully_connected(b.input((1, dense.shape[1])), len(dense), weights=densified))
    blocks = dense.astype(np.int8).reshape(len(dense), -1, 2)
    present = blocks.any(axis=2)

    def vector(values):
        holder = schema.Uint16VectorT()
        holder.values = list(values)
        return holder

    def compress(model):
        tensor = model.subgraphs[0].tensors[weights.index]
        model.buffers[tensor.buffer].data = blocks[present].ravel().view(np.uint8)
        levels = [schema.DimensionMetadataT() for _ in range(3)]
        levels[0].denseSize, levels[2].denseSize = len(dense), 2
        levels[1].format = schema.DimensionType.SPARSE_CSR
        levels[1].arraySegmentsType = levels[1].arrayIndicesType = 2
        levels[1].arraySegments = vector([0, *present.sum(axis=1).cumsum()])
        levels[1].arrayIndices = vector(columns or present.nonzero()[1])
        tensor.sparsity = schema.SparsityParametersT()
        vars(tensor.sparsity).update(traversalOrder=[0, 1, 2], blockMap=[1], dimMetadata=levels)

    return edited(data, compress)


_SPARSE = np.array([[0, 0, 50, -60, 0, 0], [0, 0, 0, 0, 0, 0], [10, 0, 0, 0, 70, 80]])


def test_sparse_weights_are_made_dense(b):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    data = _sparse_model(b, _SPARSE)
    assert np.array_equal(read_model(data).graphs[0].tensors[0].data, _SPARSE)
    reference = Interpreter(
        model_content=data,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    reference.allocate_tensors()
    reference.invoke()
    assert np.array_equal(reference.get_tensor(1), _SPARSE)
    assert_exact(data)


def test_sparse_indices_are_checked(b):
    with pytest.raises(EthosucError, match="do not fit its shape"):
        read_model(_sparse_model(b, _SPARSE, [1, 0, 3]))


def test_detection_outputs_get_their_shapes(b):
    options = {"max_detections": 5, "max_classes_per_detection": 2, "nms_iou_threshold": 0.5}
    inputs = (
        b.input((1, 9, 4), "float32"),
        b.input((1, 9, 3), "float32"),
        b.input((9, 4), "float32"),
    )
    outputs = [b.tensor((), "float32") for _ in range(4)]
    custom = Custom("TFLite_Detection_PostProcess", bytes(flexbuffers.Dumps(options)))
    graph = read_model(b.build(*b.operator("CUSTOM", inputs, outputs, custom))).graphs[0]
    assert [graph.tensors[i].shape for i in graph.outputs] == [(1, 10, 4), (1, 10), (1, 10), (1,)]


def test_a_placeholder_is_worked_out_through_shape_arithmetic():
    def forget(model):
        reshaped = model.subgraphs[0].tensors[model.subgraphs[0].operators[-2].outputs[0]]
        reshaped.shape, reshaped.shapeSignature = [1, 1], [-1, -1]

    graph = read_model(edited(rich_models.shape_arithmetic(), forget)).graphs[0]
    assert graph.tensors[graph.operators[-2].outputs[0]].shape == (8, 3)


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [("shape", [2, 9], "the shape"), ("type", schema.TensorType.INT16, "must be int8")],
)
def test_an_operator_like_a_sound_one_is_still_checked(b, field, value, words):
    def spoil(model):
        graph = model.subgraphs[0]
        setattr(graph.tensors[graph.outputs[1]], field, value)

    x = b.input((2, 8))
    with pytest.raises(EthosucError, match=words):
        read_model(edited(b.build(b.add(x, x), b.add(x, x)), spoil))


def test_operators_that_differ_only_in_a_constant_are_both_checked(b):
    def spoil(model):
        graph = model.subgraphs[0]
        order = graph.tensors[graph.operators[1].inputs[1]]
        model.buffers[order.buffer].data = np.array([0, 0, 1], np.int32).view(np.uint8)

    x = b.input((4, 4, 4))
    data = b.build(b.transpose(x, (1, 0, 2)), b.transpose(x, (2, 0, 1)))
    with pytest.raises(EthosucError, match="twice"):
        read_model(edited(data, spoil))


def test_operators_keep_their_own_options(b):
    x, activations = b.input((8,)), ["NONE", "RELU", "NONE", "RELU6"]
    graph = read_model(b.build(*[b.add(x, x, each) for each in activations])).graphs[0]
    assert [operator.attributes.activation for operator in graph.operators] == activations


_SAME = Window("SAME")


@pytest.mark.parametrize(
    ("kind", "operands", "attributes", "words"),
    [
        ("ADD", [], Fused(), "cannot have 1 inputs"),
        ("ADD", [(1, 4, 4, 2)], Fused(), "do not broadcast"),
        ("CONV_2D", [(3, 1, 1, 2)], _SAME, "do not fit its input's channels"),
        ("CONV_2D", [(3, 1, 1, 3), [1, 2]], _SAME, "input 2 must have 3 elements"),
        ("CONV_2D", [(5, 1, 1, 3)], _SAME, r"the shape \[1, 4, 4, 5\]"),
        ("CONV_2D", [None], _SAME, "input 1 is missing"),
        ("CONCATENATION", [(1, 4, 5, 3)], Axis(3), "differ off its axis"),
        ("CONCATENATION", [], Axis(4), "axis 4"),
        ("GATHER", [[0, 1, 2, 4]], Axis(1), "outside its input"),
        ("MEAN", [[9]], None, "axis 9"),
        ("PAD", [[[0, 0], [-1, 1], [0, 0], [0, 0]]], None, "must not be negative"),
        ("SLICE", [[0, 1, 0, 0], [1, 4, 4, 3]], None, "outside its input"),
        ("TRANSPOSE", [[0, 1, 1, 3]], None, "twice"),
        ("TRANSPOSE", [(4,)], None, "must be int32 or int64"),
        ("WHILE", [], Calls((1, 2)), "cannot run graph 1"),
    ],
)
def test_a_misfit_is_refused_with_its_neighbours(b, kind, operands, attributes, words):
    """A tuple stands for int8 values of that shape, and a list for itself."""
    x = b.unary("RELU", b.input((1, 4, 4, 3)), name="before")
    make = {tuple: b.random_constant, list: b.constant, type(None): lambda _: None}
    inputs = [x, *(make[type(operand)](operand) for operand in operands)]
    y = b.operator(kind, inputs, b.like(x, name="after"), attributes)
    with pytest.raises(EthosucError, match=words) as caught:
        read_model(b.build(b.unary("TANH", y)))
    lines = str(caught.value).splitlines()
    assert lines[1] == f"  operator 1 ({kind})"
    assert lines[2].startswith("    input 0: 'before' int8[1, 4, 4, 3] scale")
    assert lines[2].endswith("from operator 0 (RELU)")
    assert lines[-2].startswith("    output 0: 'after'")
    assert lines[-2].endswith("to operator 2 (TANH)")


def test_graphs_may_not_run_one_another_in_a_cycle():
    model = read_model(rich_models.float_loop())
    main, condition, body = model.graphs
    call = main.operators[1]._replace(inputs=body.inputs, outputs=body.outputs)
    with pytest.raises(EthosucError, match="in a cycle"):
        read_model(
            write_model(model._replace(graphs=(main, condition, body._replace(operators=(call,)))))
        )


def test_a_loop_may_not_change_a_values_size(b):
    grow = lambda inner, x: [inner.concatenation([x, x])]  # noqa: E731
    with pytest.raises(EthosucError, match=r"int8\[1, 4\], is passed as .*int8\[1, 8\]"):
        read_model(b.build(*rich_models.count_to(b, 2, grow, [b.input((1, 4))])))
