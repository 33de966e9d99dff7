"""`--input-shape`, for models that leave a height, width or length open."""

from pathlib import Path

import pytest

from ethosuc import EthosucError, Options, compile_bundle, compile_model
from ethosuc.cli.vela.main import command as vela
from ethosuc.frontends.read import read_model
from ethosuc.graph.attributes import Resize, Window
from ethosuc.options import parse_input_shapes
from ethosuc.outputs.tflite import write_model
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.cli import ethosuc
from tests.support.signatures import left_open, three_open_signatures

NPU = "ethos-u55-128"


def sizes_of(b, x):
    return b.operator("SHAPE", [x], b.tensor((x.rank,), "int32"))


def shrinking(b, x):
    """Its placeholders contradict each other, since no 3x3 window fits one pixel."""
    return b.max_pool(b.conv2d(b.conv2d(x, 4, padding="VALID"), 4, stride=2))


def flattened(b, x):
    y = b.conv2d(x, 4)
    batch, height, width, depth = b.unpack(sizes_of(b, y))
    wanted = b.pack([batch, b.mul(height, width), depth])
    return b.operator("RESHAPE", [y, wanted], b.like(y, (y.shape[0], y.shape[1] * y.shape[2], 4)))


def merged_as_an_einsum(b, x):
    y, sizes = b.conv2d(x, 4), b.tensor((2,), "int32")
    operands = [sizes_of(b, y), b.constant([0, 0, 0, 1]), b.constant(2)]
    b.operator("UNSORTED_SEGMENT_PROD", operands, sizes)
    return b.operator("RESHAPE", [y, sizes], b.like(y, (y.tensor.elements // 4, 4)))


def resized_to_its_input(b, x):
    y, size = b.conv2d(x, 3, stride=2), b.slice(sizes_of(b, x), (1,), (2,))
    return b.add(x, b.operator("RESIZE_NEAREST_NEIGHBOR", [y, size], b.like(y, x.shape), Resize()))


def transposed_convolution(b, x):
    shape = b.mul(sizes_of(b, x), b.constant([1, 2, 2, 1]))
    weights = b.random_constant((3, 2, 2, 3), scale=0.01, zero_point=0)
    result = b.like(x, (x.shape[0], 2 * x.shape[1], 2 * x.shape[2], 3))
    return b.operator("TRANSPOSE_CONV", [shape, weights, x], result, Window("SAME", (2, 2)))


def in_a_loop_and_a_branch(b, x):
    def body(b, count, x):
        branches = [lambda b, x, k=k: b.match(b.conv2d(x, 3, k), x) for k in (1, 3)]
        (y,) = b.if_else(b.compare("LESS", count, b.constant([1])), *branches, [x])
        return b.add(count, b.constant([1])), y

    def condition(b, count, _):
        return b.compare("LESS", count, b.constant([2]))

    return b.while_loop(condition, body, [b.constant([0]), x])[1]


def built(layers, shape):
    b = ModelBuilder(seed=1)
    return b.model(layers(b, b.input(shape, name="image")))


def open_file(layers):
    shapes = (1, 8, 10, 3), (3, 24, 30, 3)
    return write_model(left_open(lambda shape: built(layers, shape), *shapes))


def refusal(model, *input_shape):
    with pytest.raises(EthosucError) as caught:
        compile_model(model, NPU, Options(input_shape=input_shape))
    return str(caught.value)


@pytest.mark.parametrize("shape", [(1, 12, 20, 3), (2, 14, 6, 3)])
@pytest.mark.parametrize(
    "layers",
    [
        *(shrinking, flattened, merged_as_an_einsum, resized_to_its_input),
        *(transposed_convolution, in_a_loop_and_a_branch),
    ],
)
def test_shapes_follow_from_the_inputs_and_verify_finds_them_again(layers, shape):
    given, is_plain = "x".join(map(str, shape)), layers is not in_a_loop_and_a_branch
    result = assert_exact(open_file(layers), wholly_on_npu=is_plain, input_shape=(given,))
    expected = built(layers, shape).graphs[0]
    graph = read_model(result.files["model.tflite"]).graphs[0]
    (x,), (y,) = ([graph.tensors[i] for i in side] for side in (graph.inputs, graph.outputs))
    assert (x.shape, x.shape_signature) == (shape, None)
    assert (y.shape, y.shape_signature) == (expected.tensors[expected.outputs[0]].shape, None)


def test_an_open_height_or_width_is_refused_by_both_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.tflite").write_bytes(open_file(shrinking))
    line = "m.tflite", "--accelerator-config", NPU
    for status, _, stderr in ethosuc("compile", *line), ethosuc(*line, entry=vela):
        assert status == 1
        assert "axis 1 (height) or axis 2 (width)" in stderr
        assert "--input-shape 1x96x96x3" in stderr
    assert not Path("output").exists()
    assert ethosuc(*line, "--input-shape", "image=1x9x9x3", entry=vela).status == 0
    assert ethosuc("verify", "m.tflite", "output/m_vela.tflite").status == 0


def test_an_open_batch_is_one_unless_it_is_given():
    model = write_model(left_open(lambda batch: built(shrinking, (batch, 8, 8, 3)), 1, 2))
    for given, batch in ((), 1), (("4x8x8x3",), 4):
        header = compile_model(model, NPU, Options(input_shape=given)).files["model.h"]
        assert f"MODEL_OUTPUT0_DIM0 {batch}\n".encode() in header


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("1x8x8x4", "Only each -1 may change"),
        ("8x8x3", "Only each -1 may change"),
        ("picture=1x8x8x3", "inputs are: 'image'"),
        ("1x2x8x3", "too small to give a result"),
        ("1x99999x99999x3", "past the 2 GiB"),
    ],
)
def test_a_shape_that_the_model_cannot_take_is_refused(given, words):
    assert words in refusal(open_file(shrinking), given)


def test_a_fixed_or_compiled_model_takes_only_the_shape_that_it_has():
    fixed = write_model(built(shrinking, (1, 8, 8, 3)))
    files = compile_model(fixed, NPU, Options(input_shape=("1x8x8x3",))).files
    assert files == compile_model(fixed, NPU).files
    for model in fixed, files["model.tflite"]:
        assert "export the model again" in refusal(model, "1x9x9x3")


@pytest.mark.parametrize(
    "unknown",
    [
        lambda b, x: b.custom("Mine", x),
        lambda b, x: b.operator(
            "RESIZE_BILINEAR", [x, b.input((2,), "int32")], b.like(x), Resize()
        ),
    ],
)
def test_a_size_that_no_rule_gives_is_not_left_at_one(unknown):
    model = open_file(lambda b, x: unknown(b, b.conv2d(x, 4)))
    assert "cannot be worked out" in refusal(model, "1x8x8x3")


def with_ranks(model, *, is_known):
    """Return a file as today's converter writes it, whose computed tensors may have no rank."""
    from tests.support.schema import edited

    def change(file):
        for tensor in file.subgraphs[0].tensors:
            tensor.hasRank = is_known or file.buffers[tensor.buffer].data is not None
            tensor.shape = tensor.shape if tensor.hasRank else []

    return edited(write_model(model), change)


def test_an_input_of_unknown_rank_needs_its_shape():
    model = with_ranks(built(shrinking, (1, 8, 8, 3)), is_known=False)
    assert "'image' has an unknown number of axes" in refusal(model)
    assert "--input-shape 1x96x96x3" in refusal(model)
    assert "does not take the shapes" in refusal(model, "8x3")
    assert_exact(model, input_shape=("1x12x10x3",))
    unruled = built(lambda b, x: b.custom("Mine", b.conv2d(x, 4)), (1, 8, 8, 3))
    assert "cannot be worked out" in refusal(with_ranks(unruled, is_known=False), "1x8x8x3")


def test_a_scalar_is_told_from_an_input_of_unknown_rank():
    model = built(lambda b, x: b.add(x, b.random_constant((), scale=0.1, zero_point=0)), ())
    assert "unknown number of axes" in refusal(with_ranks(model, is_known=False))
    assert_exact(with_ranks(model, is_known=True))


def test_without_any_rank_the_converters_version_decides():
    model = built(lambda b, x: b.unary("LOGISTIC", x), ())
    old, new = (
        with_ranks(model._replace(metadata=(("CONVERSION_METADATA", text),)), is_known=False)
        for text in (b"2.9.1", b"2.20.0")
    )
    assert_exact(old)
    assert "unknown number of axes" in refusal(new)


def test_several_open_inputs_need_their_names():
    model = open_file(lambda b, x: b.add(x, b.input(x.shape, name="mask:0")))
    assert "image=1x96x96x3 --input-shape mask:0=1x96x96x3" in refusal(model)
    assert "Name each" in refusal(model, "1x8x8x3")
    assert "'mask:0'" in refusal(model, "image=1x8x8x3")
    assert_exact(model, input_shape=("mask:0=1x4x6x3", "image=1x4x6x3"))


def test_each_signature_and_each_member_can_have_its_own_shape():
    shapes = "1x4x4x3", "b.x0=1x6x6x3", "two=1x7x9x3"
    models = {"one": three_open_signatures(), "two": open_file(shrinking)}
    options = Options("both", input_shape=shapes, signature=("a", "one.b"))
    files = compile_bundle(models, NPU, options).files
    assert b"ONE_A_INPUT0_DIM1 4\n" in files["one.h"]
    assert b"ONE_B_INPUT0_DIM1 6\n" in files["one.h"]
    assert b"ONE_C_" not in files["one.h"]
    assert b"TWO_INPUT0_DIM2 9\n" in files["two.h"]
    with pytest.raises(EthosucError, match="three=1x2 is for no member"):
        compile_bundle(models, NPU, options._replace(input_shape=(*shapes, "three=1x2")))


def test_a_list_of_shapes_may_have_any_names():
    expected = {"": (1, 2), "a,b=c:0": (3,), "2x2": (4, 5)}
    assert parse_input_shapes(["1x2,a,b=c:0=3", "2x2=4x5"]) == expected


@pytest.mark.parametrize("text", ["", "1,96,96,3", "1x0x3", "1x-1x3", "a=", "1x2x", "a=1,a=2"])
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(EthosucError, match="1x96x96x3"):
        parse_input_shapes([text])
