"""Control flow, variables and SCATTER: in the simulator, in C, and as one raw job."""

import numpy as np
import pytest

from ethosuc.errors import EthosucError
from ethosuc.options import Options
from ethosuc.pipeline import compile_model
from tests.support.check import assert_exact
from tests.support.delegates import assert_delegate_is_exact, delegate_of
from tests.support.firmware import assert_c_is_exact, inputs_for
from tests.support.tosa_builder import TosaBuilder

U55, U85 = "ethos-u55-128", "ethos-u85-256"
SHAPE = 1, 5, 6, 8


def layer(b, x):
    return b.table(b.rescale(b.conv2d(x, 8), 2**-9, "int8"))


def total(b, x):
    wide = b.reshape(b.rescale(x, 1, "int32"), (240,))
    return b.reduce("REDUCE_SUM", wide, 0)


def branches(b):
    x, other = b.input(SHAPE), b.constant(b.rng.integers(-99, 99, SHAPE), "int8")
    then, otherwise = lambda x, y: [layer(b, x), b.identity(y)], lambda x, y: [b.table(y), x]
    results = b.call("COND_IF", then, otherwise, [x, other], b.input((1,), "bool"))
    return b.build(*(layer(b, each) for each in results))


def loop(b):
    """The body swaps two values and has a branch of its own, and some inputs run it no times."""

    def body(count, x, y):
        is_late = b.elementwise("GREATER", 3, count)
        (z,) = b.call("COND_IF", lambda x: [layer(b, x)], lambda x: [b.table(x)], [x], is_late)
        return [b.elementwise("SUB", count, 1), b.identity(y), z]

    x = b.input(SHAPE)
    count = b.elementwise("MINIMUM", total(b, x), 4)
    arguments = [count, x, b.table(x)]
    results = b.call("WHILE_LOOP", lambda n, *_: [b.elementwise("GREATER", n, 0)], body, arguments)
    return b.build(*results)


def history(initial, dtype):
    def build(b):
        variable = b.variable(np.broadcast_to(initial, SHAPE), dtype)
        old, x = b.read(variable), b.input(SHAPE, dtype)
        sums = b.elementwise("ADD", b.rescale(old, 1, "int32"), b.rescale(x, 1, "int32"))
        b.write(variable, b.rescale(sums, 0.6, dtype))
        return b.build(b.rescale(old, 0.9, dtype))

    return build


STATEFUL = {
    "zeros": history(0, "int16"),
    "one int8 value": history(-7, "int8"),
    "any values": history(np.arange(8) * 300 - 999, "int16"),
}
MODELS = {"branches": branches, "loop": loop, **STATEFUL}


def raw(source, accelerator):
    return compile_model(source, accelerator, Options(emit=("raw",))).files["model.npz"]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_exact_and_so_is_its_c(name, tmp_path):
    source = MODELS[name](TosaBuilder())
    assert_exact(source, U85, inferences=4, wholly_on_npu=False)
    assert_c_is_exact(tmp_path, source, U55, inferences=4)


@pytest.mark.parametrize(
    ("name", "accelerator"), [*((name, U85) for name in MODELS), ("any values", U55)]
)
def test_the_raw_file_needs_no_cpu(name, accelerator):
    source = MODELS[name](TosaBuilder())
    assert_delegate_is_exact(delegate_of(raw(source, accelerator)), source, inputs_for(source, 6))


def test_only_a_u85_can_branch():
    with pytest.raises(EthosucError, match="leaves IF on the CPU"):
        raw(branches(TosaBuilder()), U55)


def test_branches_must_agree_with_their_call():
    b = TosaBuilder()
    then, otherwise = lambda x: [b.table(x)], lambda x: [b.cast(x, "int16")]
    results = b.call("COND_IF", then, otherwise, [b.input((4,))], b.input((1,), "bool"))
    with pytest.raises(EthosucError, match="COND_IF has the wrong outputs"):
        compile_model(b.build(*results), U85)


@pytest.mark.parametrize(
    ("accelerator", "count", "is_constant", "dtype"),
    [
        (U55, 1, False, "int8"),
        (U55, 3, True, "int16"),
        (U85, 1, False, "int16"),
        (U85, 4, False, "int8"),
        (U85, 2, False, "int32"),
    ],
)
def test_scatter(accelerator, count, is_constant, dtype):
    b = TosaBuilder()
    rows = np.array([b.rng.permutation(9)[:count] for _ in range(2)], np.int32)
    values, updates = b.input((2, 9, 5), dtype), b.input((2, count, 5), dtype)
    indices = b.constant(rows, "int32") if is_constant else b.input(rows.shape, "int32")
    source = b.build(b.operator("SCATTER", [values, indices, updates], values.shape, dtype))
    assert_exact(source, accelerator, inferences=3)


@pytest.mark.parametrize("memory_mode", ["Shared_Sram", "Dedicated_Sram"])
def test_a_u85_writes_only_the_new_rows_of_a_cache(memory_mode):
    b = TosaBuilder()
    cache, row = b.input((1, 256, 64), "int8"), b.input((1, 1, 64), "int8")
    for _ in range(2):
        cache = b.operator("SCATTER", [cache, b.input((1, 1), "int32"), row], cache.shape, "int8")
    compiled = assert_exact(b.build(cache), U85, memory_mode=memory_mode, inferences=3).compiled
    assert memory_mode != "Shared_Sram" or compiled.cycles < 0.6 * 256 * 64
