"""`--cautious` drops each use of the hardware that the manual lists, and changes no result."""

import pytest

from ethosuc.npu.commands import Operation
from ethosuc.npu.registers import CommonRegister
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.npu_jobs import commands_of


def attention_with_residuals():
    b = ModelBuilder(seed=3)
    x = b.input((1, 48, 64))
    y = b.batch_matmul(b.batch_matmul(x, b.leaky_relu(x), adjoint_y=True), x)
    for _ in range(8):
        y = b.add(y, x)
    return b.build(y)


def uses(compiled):
    (job,) = compiled.jobs
    primitives = [each.primitive for each in job.commands if isinstance(each, Operation)]
    scales = [p.operand_scales for p in primitives if p.operand_scales]
    weights = [
        s.multiplier for each in scales if not each.lift_bits for s in (each.first, each.second)
    ]
    commands = commands_of(job.payload)
    return {
        "overlap": any(code == CommonRegister.BLOCKDEP and value for _, code, value in commands),
        "coded weights": any(primitive.coded_weights for primitive in primitives),
        "large scales": max(weights, default=0) > 2**15,
    }


@pytest.mark.parametrize("cautious", [False, True])
def test_on_the_u55(cautious):
    compiled = assert_exact(attention_with_residuals(), cautious=cautious).compiled
    assert set(uses(compiled).values()) == {not cautious}


def test_on_the_u85():
    compiled = assert_exact(attention_with_residuals(), "ethos-u85-256", cautious=True).compiled
    assert not any(uses(compiled).values())
