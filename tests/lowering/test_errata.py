"""Where the references stray, the NPU and the C are right, and `verify` knows it."""

import numpy as np
import pytest

from ethosuc.errors import EthosucError
from ethosuc.frontends.read import read_model
from ethosuc.graph.attributes import Gelu
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.semantics.errata import CROSSINGS, ERRATA, Remedy
from ethosuc.numerics import tables
from ethosuc.options import Options
from ethosuc.outputs.c.library import render_c
from ethosuc.outputs.tflite import write_model
from ethosuc.passes import restate
from ethosuc.verify.interpreter import Session
from ethosuc.verify.run import Runner
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact, check
from tests.support.firmware import compile_c, run_model
from tests.support.kernel_cases import on_cpu
from tests.support.lowered import GENERATIONS
from tests.support.meaning_cases import every_operator
from tests.support.one_operator import every_value

PLACES = (*GENERATIONS, "C")


def run_on(place, source, inputs, folder):
    """Return each inference's first output from an NPU, where `verify` must agree, or from C."""
    if place == "C":
        kinds = tuple({each.kind for each in read_model(source).graphs[0].operators})
        files, _, compiled = compile_c(source, force_cpu=kinds, emit=("c",))
        return np.array([each[0] for each in run_model(folder, files, compiled, inputs)])
    compilation = assert_exact(source, place, inputs=inputs)
    runner = Runner(read_model(compilation.files["model.tflite"]))
    return np.array([runner.invoke(each)[0] for each in inputs])


def test_every_row_has_a_case():
    b = ModelBuilder()
    b.softmax(b.input((1, 70000))), b.log_softmax(b.input((1, 4096)))
    b.quantize(b.dequantize(b.input((4,)))), b.softmax(b.input((1, 4), scale=1e-9))
    models = [b.model(), *(every_operator(dtype, 0) for dtype in ("int8", "int16"))]
    graphs = [model.graphs[0] for model in models]
    nodes = [BoundOperator(graph, each) for graph in graphs for each in graph.operators]
    met = [row for row in ERRATA if any(n.kind in row.kinds and row.applies(n) for n in nodes)]
    assert [row for row in ERRATA if row not in met] == [CROSSINGS]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", -128), ("int16", 0)])
def test_relu6_between_two_scales_is_litert_s(dtype, zero_point, place, tmp_path):
    b, values = ModelBuilder(), every_value(dtype)
    x = b.input(values.shape, dtype, scale=16.1 / values.size, zero_point=0)
    source = b.build(b.unary("RELU6", x, scale=x.scale / 2.3, zero_point=zero_point))
    ((expected,),) = Session("litert", source, 1, 0).start([[values]])()
    assert (expected[values <= 0] == zero_point).all()
    np.testing.assert_array_equal(run_on(place, source, [[values]], tmp_path)[0], expected)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("classes", "dtype"), [(600, "int8"), (5000, "int8"), (9001, "int16"), (65536, "int8")]
)
def test_softmax_over_thousands_of_classes(classes, dtype, place, tmp_path):
    b = ModelBuilder()
    x = b.input((6, classes), scale=0.125)
    y = b.softmax(x, dtype=dtype)
    rows = np.full(x.shape, -128, np.int8)
    rows[1], rows[2, :3], rows[3, :512] = b.random.integers(120, 128, classes), 127, 127
    rows[4, : classes // 2], rows[5] = 127, b.random.integers(-128, 128, classes)
    powers = np.exp(x.scale * (rows - rows.max(axis=1, keepdims=True).astype(float)))
    exact = powers / powers.sum(axis=1, keepdims=True) / y.scale + y.zero_point
    assert np.abs(run_on(place, b.build(y), [[rows]], tmp_path)[0] - exact).max() < 0.6


@pytest.mark.parametrize("place", PLACES)
def test_svdf_saturates_where_the_reference_wraps(place, tmp_path):
    b = ModelBuilder()
    x = b.input((1, 12))
    y = b.svdf(x._replace(typical=x.typical / 20), 8, memory=8, overflows=True, scale=0.004)
    _, features, times, biases, state = (b.tensors[i] for i in b.operators[0].inputs)
    times.data[:], values = 30000, b.random.integers(-128, 128, x.shape, np.int8)
    newest = (values - np.int32(x.zero_point)) @ features.data.T * x.scale * features.scale
    sums = 8 * 30000 * (newest / state.scale).clip(-32768, 32767) + biases.data
    assert sums.max() > 2**32 and sums.min() < -(2**32)
    exact = (sums * state.scale * times.scale / y.scale).clip(0) + y.zero_point
    last = run_on(place, b.build(y), [[values]] * 8, tmp_path)[-1]
    assert np.abs(last - exact.clip(-128, 127)).max() < 1


def test_sums_past_32_bits_in_c(tmp_path):
    b = ModelBuilder()
    x = b.input((1, 400, 400, 1), "int16")
    means = b.mean(x, keep_dims=True, scale=x.scale), b.average_pool(x, 400)
    values = b.random.integers(20000, 32768, x.shape, np.int16)
    for mean in means:
        (result,) = run_on("C", b.build(mean), [[values]], tmp_path).ravel()
        assert abs(result - values.mean()) <= 0.501


@pytest.mark.parametrize("zero_point", [-100, 0, 100])
def test_a_table_saturates_at_infinity(zero_point, tmp_path):
    b = ModelBuilder()
    x = b.input((1, 256), scale=1.0, zero_point=0)
    power = b.unary("EXP", b.dequantize(x))
    both = b.sub(power, b.unary("EXP", b.unary("NEG", b.dequantize(x))))
    source, values = (
        b.build(b.quantize(both, scale=0.5, zero_point=zero_point)),
        every_value("int8"),
    )
    (result,) = run_on(GENERATIONS[0], source, [[values]], tmp_path)
    assert (result[values > 6] == 127).all() and (result[values < -6] == -128).all()


def word_function(kind, attributes, input_scale, output_scale):
    b = ModelBuilder()
    x = b.input((1, 65536), "int16", scale=input_scale)
    return b.build(b.unary(kind, x, attributes, scale=output_scale))


# With these scales, glibc 2.36 gives the references another table than exact functions do.
HOST_DEPENDENT = [
    ("LOG", None, 0.00010115896, 0.00011938911),
    ("GELU", Gelu(False), 6.27e-05, 9.29e-05),
    ("GELU", Gelu(True), 0.000117, 0.000162),
]


@pytest.mark.parametrize("case", HOST_DEPENDENT)
def test_verify_accepts_a_table_that_the_host_would_round_otherwise(case, tmp_path):
    source, values = word_function(*case), every_value("int16")
    ((theirs,),) = Session("litert", source, 1, 0).start([[values]])()
    differences = np.abs(run_on(GENERATIONS[0], source, [[values]], tmp_path)[0] - theirs)
    assert differences.max() <= 1 and differences.mean() < 0.01


@pytest.mark.parametrize("case", HOST_DEPENDENT)
def test_verify_notices_a_wrong_table_that_has_doubtful_entries(case, monkeypatch):
    knots = tables.interpolation_knots
    monkeypatch.setattr(tables, "interpolation_knots", lambda *given: knots(*given) | 1)
    source = word_function(*case)
    compilation = compile_c(source, emit=("tflite",))
    assert not check(source, compilation, inputs=[[every_value("int16")]]).exact


def test_verify_says_that_the_reference_wraps():
    b = ModelBuilder()
    x = b.input((4, 64), "int16", scale=0.002)
    source = b.build(b.mul(x, x, scale=6e-7, name="square"))
    compilation = compile_c(source, emit=("tflite",))
    result = check(source, compilation)
    assert result.exact and "MUL wraps at 32 bits" in result.reference


def test_verify_is_not_misled_by_a_wrong_restatement(monkeypatch):
    def forget_the_sign(editor, node):
        editor.emit("QUANTIZE", node.operator.inputs, node.operator.outputs[0])

    monkeypatch.setitem(restate._REMEDIES, Remedy.PRODUCT, forget_the_sign)
    b = ModelBuilder()
    source = b.build(b.unary("NEG", b.input((4, 64))))
    assert not check(source, compile_c(source, emit=("tflite",))).exact


def test_c_is_refused_for_a_stray_operator_in_a_plan_that_cannot_change():
    b = ModelBuilder()
    compiled = on_cpu(b.model(b.reshape(b.input((4, 6)), (24,), scale=0.5)))
    with pytest.raises(EthosucError, match=r"RESHAPE .* ignores the scales"):
        render_c(compiled, Options(), "0" * 64, bytes)


def test_a_variable_with_two_scales_is_refused():
    b = ModelBuilder()
    x, handle = b.input((1, 8)), b.variable("v")
    old = b.read_variable(handle, x)
    b.assign_variable(handle, b.quantize(x, scale=x.scale * 2))
    with pytest.raises(EthosucError, match="a variable passes a value from one scale to another"):
        compile_c(b.build(old))


def test_a_branch_with_another_scale_is_refused():
    b = ModelBuilder()
    branches = [lambda c, x, scale=scale: c.quantize(x, scale=scale) for scale in (0.1, 0.2)]
    model = b.model(*b.if_else(b.input((1,), "bool"), *branches, [b.input((1, 8))]))
    with pytest.raises(EthosucError, match="IF passes a value from one scale to another"):
        compile_c(write_model(model))


def test_an_operator_that_stays_wrong_in_tflite_micro_is_named():
    b = ModelBuilder()
    source = b.build(b.space_to_batch(b.input((1, 3, 4, 2)), paddings=((1, 0), (0, 0))))

    def warned(**options):
        warnings = compile_c(source, **options).warnings
        return any("TFLite Micro's SPACE_TO_BATCH_ND reads" in text for text in warnings)

    forced = {"force_cpu": ("SPACE_TO_BATCH_ND",)}
    assert warned(**forced) and not warned() and not warned(emit=("c",), **forced)
