"""A refusal and the report say what would lower the peak, and what they say is true."""

import json
import re

import pytest

from ethosuc import EthosucError, Options, compile_model
from tests.support import networks
from tests.support.builder import ModelBuilder


def float_image():
    b = ModelBuilder()
    x = b.quantize(b.input((1, 64, 64, 3), "float32"))
    return b.build(b.conv2d(b.conv2d(x, 4, stride=2), 4, stride=2))


def compiled(model, **options):
    return compile_model(model, "ethos-u55-128", Options(**options))


def refusal_of(model, **options):
    with pytest.raises(EthosucError) as refusal:
        compiled(model, **options)
    return str(refusal.value)


def test_a_refusal_gives_the_inputs_size_and_what_each_option_needs():
    text = refusal_of(float_image(), max_sram=8000)
    assert f"alone takes {64 * 64 * 3 * 4} bytes" in text and "with 16% of the pixels" in text
    rows_bytes = int(re.search(r"With --stream-input it fits, in (\d+) bytes", text)[1])
    by_rows = compiled(float_image(), max_sram=8000, stream_input=True).compiled
    assert by_rows.sram_bytes == rows_bytes
    integer_bytes = int(re.search(r"With --integer-io it needs (\d+) bytes", text)[1])
    assert compiled(float_image(), max_sram=integer_bytes, integer_io=True)


def test_there_is_no_advice_that_would_not_help():
    assert "--stream-input" not in refusal_of(networks.keyword_spotter(), max_sram=3000)
    assert "With --" not in refusal_of(float_image(), max_flash=100)


def test_the_reports_bound_what_each_option_saves():
    files, _, plain = compiled(float_image(), optimise="Size", emit=("json", "html"))
    savings = json.loads(files["model.json"])["savings"]
    assert [each["option"] for each in savings] == ["--stream-input", "--integer-io"]
    for each, field in zip(savings, ("stream_input", "integer_io"), strict=True):
        other = compiled(float_image(), optimise="Size", **{field: True}).compiled
        assert 0.8 * each["most_bytes"] < plain.sram_bytes - other.sram_bytes <= each["most_bytes"]
    assert b"--stream-input would save up to" in files["model.html"]
