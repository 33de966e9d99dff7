"""The estimates of CPU instructions, and of a whole inference."""

import json

import pytest

from ethosuc.cli.summary import model_summary
from ethosuc.outputs.c.kernels.estimate import step_instructions
from tests.support import firmware_models as models
from tests.support.builder import ModelBuilder
from tests.support.counting import count_instructions
from tests.support.firmware import compile_c


def report_of(model, **options):
    return json.loads(compile_c(model, emit=("json",), **options).files["model.json"])


def common_operators():
    b = ModelBuilder()
    x, real, words = (b.input((1, 8, 8, 32), dtype) for dtype in ("int8", "float32", "int16"))
    scores = b.input((1, 1001))
    results = [
        *(b.quantize(real), b.dequantize(x), b.add(x, x), b.mul(real, real), b.softmax(scores)),
        *(b.binary("DIV", real, real), b.mean(x), b.arg_max(x), b.arg_max(scores), b.conv2d(x, 8)),
        *(b.depthwise_conv2d(x), b.fully_connected(scores, 9), b.fully_connected(real, 8)),
        *(b.conv2d(words, 8), b.concatenation([x, x], 3)),
    ]
    return b.model(*results)


def test_common_operators_take_what_is_estimated_and_far_less_than_without_helium(tmp_path):
    model = common_operators()
    (graph,) = model.graphs
    counts = count_instructions(tmp_path, model)
    scalar_counts = count_instructions(tmp_path, model, "-DETHOSUC_NO_HELIUM")
    for operator, count, scalar in zip(graph.operators, counts, scalar_counts, strict=True):
        assert step_instructions(graph, operator) == pytest.approx(count, rel=0.3), operator
        assert 2 * count < scalar, operator


def test_every_report_gives_the_same_figures():
    compilation = compile_c(models.float_edged(), emit=("json", "html"))
    report, page = json.loads(compilation.files["model.json"]), compilation.files["model.html"]
    counts = [each["estimated_instructions"] for each in report["cpu_operators"]]
    instructions, cycles = (
        report["estimated_cpu_instructions"],
        report["estimated_inference_cycles"],
    )
    assert [bool(count) for count in counts] == [True, False, False, True, True]  # With a chain.
    assert 0 < instructions - sum(counts) < 300
    assert cycles == report["estimated_cycles"] + instructions
    summary = model_summary("model", compilation.compiled)
    for figure in (cycles, instructions, max(counts)):
        assert f"{figure:,}" in summary and f"{figure:,}".encode() in page


def test_a_kernel_that_is_not_ours_has_no_estimate():
    b = ModelBuilder()
    custom = report_of(b.build(b.dequantize(b.custom("Decoder", b.input((1, 40))))))
    assert [bool(each["estimated_instructions"]) for each in custom["cpu_operators"]] == [0, 1]
    for report in (custom, report_of(models.float_edged(), runtime="tflm")):
        assert report["cpu_operators"][0]["estimated_instructions"] is None
        assert report["estimated_cpu_instructions"] is report["estimated_inference_cycles"] is None


def loop_of(limit):
    b = ModelBuilder()
    values = b.constant([0]), b.input((1,), "int32") if limit is None else b.constant([limit])
    results = b.while_loop(
        lambda b, count, limit, x: b.compare("LESS", count, limit),
        lambda b, count, limit, x: (
            b.add(count, b.constant([1])),
            limit,
            b.conv2d(x, 8, scale=x.scale, zero_point=x.zero_point),
        ),
        [*values, b.input((1, 8, 8, 8))],
    )
    return report_of(b.build(results[2]))["estimated_inference_cycles"]


def test_a_loop_counts_each_trip_if_constants_decide_how_many():
    unknown, once, twice, often = map(loop_of, (None, 1, 2, 21))
    assert often - once == 20 * (twice - once) > 20_000
    assert unknown == pytest.approx(once, rel=0.1)


def test_rows_that_are_quantised_one_by_one_are_counted():
    b = ModelBuilder()
    model = b.build(b.conv2d(b.quantize(b.input((1, 32, 32, 3), "float32")), 4, stride=2))
    whole, by_rows = (
        report_of(model, stream_input=streams)["estimated_cpu_instructions"]
        for streams in (False, True)
    )
    assert whole < by_rows < 2 * whole
