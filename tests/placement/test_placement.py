from pathlib import Path

import numpy as np
import pytest

from ethosuc.errors import EthosucError
from ethosuc.frontends.tflite import rules
from ethosuc.frontends.tflite.schema import OPERATORS
from ethosuc.graph.attributes import Fused
from ethosuc.graph.kinds import KINDS, Trait, kinds_with
from ethosuc.npu.generation import features_for
from ethosuc.operators.registry import FAMILY_OF, lowering_for, rule_for
from ethosuc.target.types import ACCELERATORS
from tests.support.builder import ModelBuilder
from tests.support.cli import ethosuc
from tests.support.lowered import placed


@pytest.fixture
def b():
    return ModelBuilder()


def sides(model):
    """Return "N" for each NPU job of the main graph and "c" for each CPU operator."""
    return "".join("N" if segment.on_npu else "c" for segment in placed(model).segments[0])


def test_a_verdict_names_each_offending_tensor(b):
    x, y = (b.input((4,), "int64", name=name) for name in ("left", "right"))
    (verdict,) = placed(b.model(b.add(x, y, name="sum"))).cpu_operators
    assert verdict[:3] == ("ADD", "sum", "Tensors must have one of the operator's types.")
    assert verdict.detail == "'left' is int64; 'right' is int64; 'sum' is int64"


@pytest.mark.parametrize(
    ("result", "offence"),
    [
        ({"scale": 0}, "has no scales"),
        ({"scale": -1.0}, "has scale -1"),
        ({"scale": 1.0, "zero_point": 200}, "is int8 with zero point 200"),
        ({"scale": 1e-20}, "has scale 1e-20"),
        ({"dtype": "int16"}, "is int16"),
    ],
)
def test_bad_quantisation_stays_on_the_cpu(b, result, offence):
    y = b.conv2d(b.input((1, 4, 4, 2)), 2, name="y", **result)
    (verdict,) = placed(b.model(y)).cpu_operators
    assert f"'y' {offence}" in verdict.detail


def test_a_tensor_that_can_be_moved_may_still_be_unfit_to_compute_with(b):
    x = b.input((4,), "int16", zero_point=3, name="x")
    (verdict,) = placed(b.model(b.reshape(x, (2, 2)), b.add(x, x, zero_point=0))).cpu_operators
    assert (verdict.operator, verdict.detail) == ("ADD", "'x' has zero point 3")


def test_general_constraints_come_first(b):
    x = b.input((4,), "float32")
    y = b.operator("ADD", [x, x], b.like(x), Fused("TANH"))
    assert "floating point" in placed(b.model(y)).cpu_operators[0].constraint


def test_float_edges_suggest_integer_io(b):
    y = b.dequantize(b.fully_connected(b.quantize(b.input((1, 4), "float32")), 2))
    verdicts = placed(b.model(y), cpu_ops=None).cpu_operators
    assert [("--integer-io" in verdict.remedy) for verdict in verdicts] == [True, True]


def test_a_float_model_is_refused_with_how_to_quantise(b):
    model = b.model(b.fully_connected(b.input((1, 4), "float32"), 2))
    with pytest.raises(EthosucError, match=r"float model.*representative_dataset.*--cpu-ops all"):
        placed(model, cpu_ops=None)
    assert sides(model) == "c"


def test_a_dynamic_range_model_is_refused_though_the_npu_could_do_a_little(b):
    x, weights = b.input((1, 4), "float32"), b.random_constant((2, 4))
    y = b.operator("FULLY_CONNECTED", [x, weights], b.like(x, (1, 2)), Fused())
    with pytest.raises(EthosucError, match="dynamic-range"):
        placed(b.model(y, b.reshape(b.input((4,), "int32"), (2, 2))), cpu_ops=None)


def test_a_model_with_nothing_for_the_npu_is_refused(b):
    with pytest.raises(EthosucError, match=r"no operator .* NPU:\n  Mine"):
        placed(b.model(b.custom("Mine", b.input((4,)))), cpu_ops=None)


def test_cpu_ops_lists_what_may_stay(b):
    model = b.model(b.dequantize(b.custom("Mine", b.unary("RELU", b.input((4,))))))
    for allowed in (("MINE", "dequantize"), ("CUSTOM", "DEQUANTIZE", "RELU")):
        assert len(placed(model, cpu_ops=allowed).cpu_operators) == 2
    with pytest.raises(EthosucError, match=r"pass --cpu-ops DEQUANTIZE,Mine\."):
        placed(model, cpu_ops=("DEQUANTIZE",))
    with pytest.raises(EthosucError, match=r"pass --cpu-ops Mine,DEQUANTIZE\."):
        placed(model, cpu_ops=())
    with pytest.raises(EthosucError, match="Did you mean DEQUANTIZE"):
        placed(model, cpu_ops=("DEQUANTISE",))


def test_force_cpu(b):
    model = b.model(b.unary("RELU", b.unary("ABS", b.input((4,)))))
    (verdict,) = placed(model, cpu_ops=(), force_cpu=("ABS",)).cpu_operators
    assert verdict.operator == "ABS" and "--force-cpu" in verdict.constraint


def test_exact_leaves_an_approximation_on_the_cpu(b):
    model = b.model(b.average_pool(b.input((1, 150, 150, 1), "int16"), 150))
    default, exact = placed(model), placed(model, exact=True)
    assert (len(default.inexact_operators), len(default.cpu_operators)) == (1, 0)
    assert (len(exact.inexact_operators), len(exact.cpu_operators)) == (0, 1)


def test_branches_share_jobs(b):
    x = b.input((4,))
    outputs = [b.unary("ABS", b.custom("Mine", b.unary("RELU", x))) for _ in range(3)]
    assert sides(b.model(*outputs)) == "NcccN"


def test_custom_operators_keep_their_order(b):
    x = b.input((4,))
    late = b.custom("First", b.unary("RELU", x))
    segments = placed(b.model(late, b.custom("Second", x))).segments[0]
    assert [segment.operators for segment in segments] == [(0,), (1,), (2,)]


def test_state_is_not_touched_out_of_turn(b):
    x, state = b.input((4,)), b.state((4,))
    b.operator("WRITE_STATE", [b.custom("Mine", b.unary("RELU", x))], state)
    model = b.model(b.operator("READ_STATE", [state], b.like(x)))
    assert placed(model).segments[0][-1].operators == (2, 3)


def test_a_call_may_use_any_state(b):
    x, state = b.input((4,)), b.state((4,))
    before = b.unary("RELU", x)
    b.if_else(b.constant(np.True_, "bool"), *[lambda inner, v: inner.unary("ABS", v)] * 2, [before])
    model = b.model(b.operator("READ_STATE", [state], b.like(x)))
    assert sides(model) == "NcN"
    assert all(segments[0].on_npu for segments in placed(model).segments[1:])


def test_every_operator_of_a_family_has_a_rule_and_a_lowering():
    every = [features_for(accelerator) for accelerator in ACCELERATORS.values()]
    assert [k for k in FAMILY_OF if not any(rule_for(k, features) for features in every)] == []
    assert all(callable(lowering_for(kind)) for kind in FAMILY_OF)


def test_every_operator_that_passes_look_into_has_a_shape_rule():
    opaque = kinds_with(Trait.STATEFUL) | kinds_with(Trait.EFFECTS)
    rows = {kind for kind, row in KINDS.items() if row.family or kind not in opaque}
    missing = rows.intersection(OPERATORS) - rules._RULES.keys()
    assert not missing, "add these to frontends/tflite/rules.py"


def test_the_manual_is_current():
    status, text, _ = ethosuc("operators")
    manual = Path(__file__).parents[2] / "docs" / "operators.md"
    assert status == 0
    assert manual.read_text("utf-8") == text, "run: make generate"


def test_the_manual_of_one_npu_has_only_its_constraints():
    u55, u85 = (
        ethosuc("operators", "--accelerator-config", f"ethos-{n}-128")[1] for n in ("u55", "u85")
    )
    assert "The indices must be constant." in u55
    assert "The indices must be constant." not in u85
