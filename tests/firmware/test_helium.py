"""The kernels' two paths, with Helium and without, on QEMU's Cortex-M55."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import pytest

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Quantization, Tensor
from ethosuc.numerics import floats
from ethosuc.options import Options
from ethosuc.outputs.c.library import render_c
from ethosuc.outputs.conversions import inverse_of
from ethosuc.verify.run import Runner
from ethosuc.verify.stimuli import make_inputs
from tests.support.builder import ModelBuilder
from tests.support.firmware import (
    CLANG_FOR_M55,
    assert_same,
    build,
    cc,
    compile_c,
    execute,
    inputs_for,
    reference_outputs,
    run_model,
    succeed,
    write,
)
from tests.support.kernel_cases import FAMILIES, family_model, on_cpu
from tests.support.vector_cases import with_unusual_floats

INTEGER_HELIUM = "-mcpu=cortex-m55+nomve.fp"
FAULT = 99
SUMS = (
    "arithmetic",
    "float_functions",
    "float_sums",
    "layers",
    "long_sums",
    "reductions",
    "resizes",
    "volumes",
)
# For int16, two products round one of this scale's steps otherwise than a division does.
AWKWARD_SCALE = 0.0022336242254823446


def c_of(model):
    return render_c(on_cpu(model), Options(), "0" * 64, bytes)


def outputs_of(model, inputs, *flags, machine="qemu"):
    with tempfile.TemporaryDirectory() as name:
        return run_built_with(Path(name), c_of(model), on_cpu(model), inputs, flags, machine)


def run_built_with(folder, files, compiled, inputs, flags, machine="qemu"):
    """A first flag of "clang" has that compile the kernels."""
    if flags[:1] == ("clang",):
        write(folder, files)
        succeed(cc(folder, *CLANG_FOR_M55, *flags[1:], "-c", "model.c"))
        files, flags = {"model.h": files["model.h"]}, ("model.o", "-Wl,-z,noexecstack")
    return run_model(folder, files, compiled, inputs, *flags, machine=machine)


@functools.cache
def scalar_results(family):
    model = family_model(family)
    inputs = [make_inputs(model.graphs[0], inference, seed=1) for inference in range(8)]
    if family != "indexing":
        inputs += [with_unusual_floats(inputs[n % 2], n) for n in range(24)]
    return model, inputs, outputs_of(model, inputs, "-DETHOSUC_NO_HELIUM")


def cases():
    others = {
        "long_rows": ["clang -Os"],
        "long_sums": ["clang -O2", INTEGER_HELIUM],
        "float_arithmetic": ["clang -O3 -ffp-contract=fast", INTEGER_HELIUM],
        "float_sums": ["clang -O2 -ffp-contract=fast", "-Os"],
    }
    return [
        pytest.param(family, flags, marks=pytest.mark.xdist_group(family))
        for family in FAMILIES
        for flags in ("-O2", *others.get(family, ()))
    ]


@pytest.mark.parametrize(("family", "flags"), cases())
def test_both_paths_give_the_same_bits(family, flags):
    model, inputs, expected = scalar_results(family)
    graph, failures = model.graphs[0], set()
    makers = [operator for operator in graph.operators for _ in operator.outputs]
    for pairs in zip(outputs_of(model, inputs, *flags.split()), expected, strict=True):
        for operator, ours, scalar in zip(makers, *pairs, strict=True):
            # Which of two NaNs a sum passes on is up to the C compiler's order of operands.
            if family in SUMS and ours.dtype == np.float32:
                ours, scalar = (np.where(np.isnan(x), np.nan, x) for x in (ours, scalar))
            if ours.tobytes() != scalar.tobytes():
                failures.add(f"{operator.kind} -> t{operator.outputs[0]}")
    assert not failures


@pytest.mark.xdist_group("float_arithmetic")
def test_unusual_floats_give_what_the_reference_does():
    model, inputs, actual = scalar_results("float_arithmetic")
    reference = Runner(model)
    for arrays, outputs in zip(inputs, actual, strict=True):
        results = zip(model.graphs[0].operators, outputs, reference.invoke(arrays), strict=True)
        for operator, ours, expected in results:
            assert_same(ours, expected, f"{operator.kind} {operator.attributes}")


def test_clang_is_given_no_product_to_fold_into_a_conversion(tmp_path):
    """Clang 14 can give the fixed-point conversion that it then makes a register for its shift."""
    b = ModelBuilder()
    x = b.dequantize(b.input((12,), "uint8", scale=1 / 256, zero_point=0))
    model = b.build(b.quantize(b.unary("NEG", x), "uint8", scale=0.00344475, zero_point=255))
    (files, _, compiled), inputs = compile_c(model, force_cpu=("NEG",)), inputs_for(model, 1)
    actual = run_built_with(tmp_path, files, compiled, inputs, ("clang", "-O2"))
    assert_same(actual[0][0], reference_outputs(model, inputs)[0][0])


def around_each_step(scale, steps):
    """Return the floats on either side of every half step, and some that are out of all range."""
    halves = np.float32((np.asarray(steps) + 0.5) * scale)
    near = (halves.view(np.int32)[:, None] + np.arange(-3, 4, dtype=np.int32)).view(np.float32)
    far = np.float32([np.inf, 3e38, 1e-45, 1e-38, 0, 2**31 * scale, 2**30 * scale, np.nan])
    return np.concatenate([far, -far, near.ravel(), -near.ravel()])


@pytest.mark.parametrize(
    ("machine", "flags"),
    [
        *(
            ("qemu", flags)
            for flags in ("-O2", "-Ofast", "clang -Ofast", f"-Ofast {INTEGER_HELIUM}")
        ),
        ("host", "-Ofast"),
    ],
)
def test_quantising_rounds_as_a_division_does(machine, flags):
    b, inputs = ModelBuilder(), []
    scales = [1 / 255, 1 / 128, 3, 1e-25, 1e25, *np.exp(b.random.uniform(-9, 1, 5))]
    cases = [(scale, "int8", -128, 257) for scale in scales]
    cases += [
        (2 / 255, "uint8", 127, 130),
        (AWKWARD_SCALE, "int16", 0, 32769),
        (1e-4, "int16", 0, 2000),
    ]
    results = []
    for scale, dtype, zero_point, steps in cases:
        inputs.append(around_each_step(float(np.float32(scale)), range(steps)))
        x = b.input(inputs[-1].shape, "float32")
        results.append(b.quantize(x, dtype, scale=scale, zero_point=zero_point))
    (actual,) = outputs_of(b.model(*results), [inputs], *flags.split(), machine=machine)
    for x, y, ours in zip(inputs, results, actual, strict=True):
        expected = floats.quantize(
            np.where(np.isnan(x), 0, x), y.scale, y.zero_point, y.dtype.value
        )
        assert_same(ours, expected, f"scale {y.scale}")


def test_only_a_scale_that_needs_it_gets_a_division():
    def divides(scale, dtype=DType.INT16):
        return not inverse_of(Tensor("", dtype, (), Quantization((scale,), (0,)))).leading

    assert divides(AWKWARD_SCALE) and divides(1e-30)
    assert not any(map(divides, (1 / 255, 2**-15, 0.1)))


@pytest.mark.parametrize(("flags", "kinds"), [("-O2", 2), (f"-Os {INTEGER_HELIUM}", 1), ("-O0", 0)])
def test_rows_of_any_length_are_read_no_further_than_their_end(flags, kinds, tmp_path):
    source = Path(__file__).parent / "helium/edges.c"
    build(tmp_path, {}, source, *flags.split(), machine="qemu")
    process = execute(tmp_path, "qemu", simulate=False)
    assert (process.stdout, process.returncode) == (f"{kinds}\n", FAULT)


@pytest.mark.parametrize("flag", ["-Ofast", "-ffinite-math-only", "-funsafe-math-optimizations"])
def test_float_arithmetic_refuses_flags_that_would_change_it(flag, tmp_path):
    b = ModelBuilder()
    write(tmp_path, c_of(b.model(b.resize_bilinear(b.input((1, 2, 2, 1), "uint8"), (3, 3)))))
    assert "add -fno-fast-math" in cc(tmp_path, "gcc", flag, "-c", "model.c").stderr
    succeed(cc(tmp_path, "gcc", flag, "-fno-fast-math", "-c", "model.c"))
