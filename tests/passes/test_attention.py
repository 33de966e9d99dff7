"""Attention is computed by blocks of queries, so its memory grows only with the sequence."""

import pytest

from ethosuc import EthosucError, Options, compile_model
from ethosuc.frontends.read import read_model
from ethosuc.passes.attention import split_attention
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact


def attention(batch, tokens, between=lambda b, scores: b.softmax(scores), dtype="int8"):
    b = ModelBuilder(seed=1)
    query, key, value = (b.input((*batch, tokens, 8), dtype) for _ in range(3))
    return b.build(b.batch_matmul(between(b, b.batch_matmul(query, key, adjoint_y=True)), value))


def masked(b, scores):
    *_, rows, columns = scores.shape
    scores = b.add(b.mul(scores, b.random_constant(())), b.random_constant((rows, columns)))
    return b.softmax(b.add(b.input((scores.shape[0], 1, 1, columns)), scores))


def regrouped(b, scores):
    return b.reshape(b.softmax(b.reshape(scores, (2, 6, *scores.shape[1:]))), scores.shape)


def spelt_out(b, scores):
    powers = b.unary("LOGISTIC", b.sub(scores, b.reduce("REDUCE_MAX", scores, (-1,), True)))
    return b.mul(powers, b.mean(powers, (-1,), keep_dims=True))


def products_in(model, block_bytes=1024):
    graph = read_model(model).graphs[0]
    split = split_attention(graph, range(len(graph.operators)), block_bytes)
    return sum(operator.kind == "BATCH_MATMUL" for operator in split.operators)


@pytest.mark.parametrize("accelerator", ["ethos-u55-128", "ethos-u85-256"])
@pytest.mark.parametrize(
    "arguments",
    [((), 201), ((2, 2), 150, masked), ((12,), 64, regrouped), ((1,), 190, spelt_out)],
    ids=["one matrix", "masked", "regrouped", "spelt out"],
)
def test_blocks_give_the_same_answer(arguments, accelerator):
    model = attention(*arguments)
    assert products_in(model, 16384) > 2
    assert_exact(model, accelerator, optimise="Size", inferences=1)


def across_rows(b, scores):
    return b.sub(scores, b.reduce("REDUCE_MAX", scores, (-2,), True))


def turned(b, scores):
    return b.transpose(scores, (0, 2, 1))


def across_heads(b, scores):
    return b.add(scores, b.reverse(scores, 0))


@pytest.mark.parametrize("between", [across_rows, turned, across_heads])
def test_scores_whose_rows_meet_stay_whole(between):
    assert products_in(attention((2,), 64)) > 2
    assert products_in(attention((2,), 64, between)) == 2


def test_scores_that_are_an_output_stay_whole():
    b = ModelBuilder()
    x = b.input((1, 64, 8))
    weights = b.softmax(b.batch_matmul(x, x, adjoint_y=True))
    assert products_in(b.build(b.batch_matmul(weights, x), weights)) == 2


def sram_bytes(tokens, **options):
    options = Options(emit=(), **options)
    return compile_model(attention((1,), tokens), "ethos-u85-256", options).compiled.sram_bytes


def test_memory_grows_no_faster_than_the_sequence():
    assert sram_bytes(800, optimise="Size") < 4 * sram_bytes(200, optimise="Size")


def test_either_mode_meets_the_limit_that_a_refusal_names():
    with pytest.raises(EthosucError, match=r"needs at least (\d+) bytes") as refusal:
        sram_bytes(300, max_sram=100)
    least_bytes = int(str(refusal.value).split()[5])
    assert sram_bytes(300, max_sram=least_bytes) <= least_bytes < 300 * 300
