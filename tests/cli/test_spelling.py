"""The build rules' errors name their own attributes and keywords."""

import pytest

from ethosuc.cli.spelling import bazel_attribute, cmake_keyword, respelled


@pytest.mark.parametrize(
    ("message", "bazel", "cmake"),
    [
        ("--max-sram picks another.", "max_sram picks another.", "MAX_SRAM picks another."),
        ("Leave --exact out.", "Leave exact = True out.", "Leave EXACT out."),
        ("Use --runtime tflm.", 'Use runtime = "tflm".', "Use RUNTIME tflm."),
        ("or --emit tflite,json if", 'or emit = ["tflite", "json"] if', "or EMIT tflite json if"),
        ("pass --cpu-ops ADD.", 'pass cpu_ops = ["ADD"].', "pass CPU_OPS ADD."),
        (
            "Use --accelerator-config ethos-u55-32.",
            'Use accelerator = "ethos-u55-32".',
            "Use ACCELERATOR ethos-u55-32.",
        ),
        ("Usage: ethosuc x\nTry it.\n\nError: '--name'", "Error: 'c_name'", "Error: 'NAME'"),
        ("another --output-dir.", "another --output-dir.", "another OUTPUT_DIR."),
    ],
)
def test_an_option_is_respelled(message, bazel, cmake):
    assert respelled(message, bazel_attribute) == bazel
    assert respelled(message, cmake_keyword) == cmake


@pytest.mark.parametrize(
    "message",
    [
        "accept it with --tolerance 1.",
        "`ethosuc operators --accelerator-config ethos-u55-32` lists those.",
        "cannot read a--exact, --exact.tflite or models/--exact",
    ],
)
def test_other_flags_and_file_names_are_left_alone(message):
    assert respelled(message, bazel_attribute) == message
