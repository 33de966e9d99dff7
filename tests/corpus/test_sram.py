"""What the manual promises of SRAM holds on every network of the corpus."""

import pytest

from ethosuc import Options, compile_model
from tests.corpus.test_coverage import models, table

ROUNDING_BYTES = 32  # Our arena ends on a cache line.
STATED_BYTES = {
    "networks/mobilenet_v2_int8.tflite": ({"stream_input": True}, 135_000),
    "networks/deeplabv3_dm05_uint8.tflite": ({}, 2_500_000),
    "networks/movenet_lightning.tflite": ({}, 250_000),
    "cases/attention_1500.tflite": ({}, 1_500_000),
}


def compiled(path, **options):
    options = Options(cpu_ops="all", emit=(), **options)
    return compile_model(path.read_bytes(), "ethos-u55-128", options).compiled


def test_size_needs_no_more_than_performance_or_vela(corpus):
    vela = {row["file"]: row for row in table(corpus / "vela-5.2.0.tsv") if row["setting"] == "b"}
    for file in (row["file"] for row in models(corpus) if row["file"].startswith("networks/")):
        size, performance = (compiled(corpus / file, optimise=m) for m in ("Size", "Performance"))
        assert size.sram_bytes <= performance.sram_bytes, file
        # Vela's figure leaves out what it does not plan: state, and the CPU's operands.
        if vela[file]["status"] == "ok" and vela[file]["cpu_ops"] == "0":
            assert size.sram_bytes < int(vela[file]["arena_bytes"]) + ROUNDING_BYTES, file


@pytest.mark.parametrize("file", STATED_BYTES)
def test_large_models_fit(corpus, file):
    options, most_bytes = STATED_BYTES[file]
    assert compiled(corpus / file, optimise="Size", **options).sram_bytes <= most_bytes


def test_channels_first_costs_little(corpus):
    first, last = (
        compiled(corpus / f"exports/et_mobilenetv2{layout}_int8_u55.tosa", optimise="Size")
        for layout in ("", "nhwc")
    )
    assert first.sram_bytes <= 1.15 * last.sram_bytes
