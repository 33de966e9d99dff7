"""Every CPU kernel against the reference interpreters, on the host and on a Cortex-M55."""

import pytest

from ethosuc.errors import EthosucError
from ethosuc.options import Options
from ethosuc.outputs.c.kernels import catalogue
from ethosuc.outputs.c.library import render_c
from ethosuc.verify.run import Runner
from ethosuc.verify.stimuli import make_inputs
from tests.support.builder import ModelBuilder
from tests.support.firmware import assert_same, compile_c, inputs_for, run_model
from tests.support.kernel_cases import FAMILIES, family_model, on_cpu

# These call the C library, or sum in an order of their own. Other float kernels must be exact.
ROUNDED = {
    *("ATAN2", "COS", "ELU", "EXP", "GELU", "HARD_SWISH", "LOG", "LOGISTIC", "POW", "SIN", "TANH"),
    *("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION", "L2_POOL_2D", "MEAN", "SUM"),
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"),
    "CONV_3D",
}
FOUR_ULP = 4 * 2.0**-23


@pytest.fixture(scope="module", params=FAMILIES)
def family(request):
    model = family_model(request.param)
    inputs = [make_inputs(model.graphs[0], inference, seed=0) for inference in range(4)]
    # TFLite Micro's SPACE_TO_BATCH_ND pads with 0 instead of the zero point.
    reference = Runner(model, engine="litert" if request.param == "batches" else None)
    return on_cpu(model), inputs, [reference.invoke(arrays) for arrays in inputs]


@pytest.mark.parametrize("machine", ["host", "qemu"])
def test_kernels_match_the_reference(family, machine, tmp_path):
    compiled, inputs, expected = family
    files = render_c(compiled, Options(), "0" * 64, bytes)
    actual = run_model(tmp_path, files, compiled, inputs, machine=machine)
    graph, failures = compiled.model.graphs[0], {}
    makers = [operator for operator in graph.operators for _ in operator.outputs]
    for pairs in zip(actual, expected, strict=True):
        for operator, *pair in zip(makers, *pairs, strict=True):
            operands = [graph.tensors[index].dtype.value for index in operator.inputs]
            name = f"{operator.kind}{operands} {operator.attributes} -> t{operator.outputs[0]}"
            try:
                assert_same(*pair, tolerance=FOUR_ULP * (operator.kind in ROUNDED))
            except AssertionError as error:
                failures[name] = " ".join(str(error).split())[:200]
    assert not failures, "\n".join(f"{name}: {error}" for name, error in failures.items())


def test_every_kernel_has_a_case():
    tested = {op.kind for name in FAMILIES for op in family_model(name).graphs[0].operators}
    # These have state or parts, so whole models test them.
    kinds = {kind for family in catalogue.FAMILIES for kind in catalogue.kernels_of(family)}
    variables = {"READ_STATE", "WRITE_STATE", "READ_VARIABLE", "ASSIGN_VARIABLE"}
    assert kinds - tested == {"CHAIN", "SVDF", *variables}


@pytest.mark.parametrize(
    "operator",
    [
        lambda b, x: x,
        lambda b, x: b.tile(x, (1, 2, 1, 1)),
        lambda b, x: b.space_to_depth(b.reshape(x, (0, 4, 4, 1))),
        lambda b, x: b.gather(x, [0, 1], axis=1),
        lambda b, x: b.mean(x, keep_dims=True, scale=x.scale, zero_point=x.zero_point),
        lambda b, x: b.resize_nearest(x, (8, 8)),
    ],
)
def test_an_empty_tensor_adds_nothing_to_a_concatenation(operator, tmp_path):
    b = ModelBuilder()
    x = b.input((1, 4, 4, 3))
    nothing = operator(b, b.slice(x, (0, 0, 0, 0), (1, 4, 4, 0)))
    parts = [b.reshape(nothing, (1, 4, 4, 0)), x, b.slice(x, (0, 0, 0, 3), (1, 4, 4, 0))]
    model = b.build(b.concatenation(parts))
    files, _, compiled = compile_c(model)
    inputs = inputs_for(model, 1)
    assert_same(run_model(tmp_path, files, compiled, inputs)[0][0], inputs[0][0])


def test_a_mean_of_nothing_is_refused():
    b = ModelBuilder()
    x = b.input((1, 4, 4, 3))
    mean = b.mean(x)
    b.tensors[x.index] = x.tensor._replace(shape=(1, 0, 4, 3))
    with pytest.raises(EthosucError, match="no kernel for MEAN on an empty tensor"):
        compile_c(b.build(mean))
