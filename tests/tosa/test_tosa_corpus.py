"""Converted networks equal the TOSA reference model, and cost about what their TFLite twins do."""

import pytest

from ethosuc.options import Options
from ethosuc.pipeline import compile_model
from ethosuc.target.resolve import resolve_target
from tests.support.check import assert_exact

pytest.importorskip("tosa_tools")

NETWORKS = "ad01_int8 gen_vit_tiny hello_world_int8 kws_ref_int8 resnet8_int16 resnet8_int8"
NETWORKS += " yolo_fastest_coco"


@pytest.mark.parametrize("accelerator", ["ethos-u55-128", "ethos-u65-256", "ethos-u85-256"])
@pytest.mark.parametrize("name", NETWORKS.split())
def test_a_network_is_exact_and_close_to_its_twin(corpus, name, accelerator):
    source = (corpus / "tosa" / f"{name}.tosa").read_bytes()
    ours = assert_exact(source, accelerator, inferences=1).compiled
    tflite = (corpus / "networks" / f"{name}.tflite").read_bytes()
    twin = compile_model(tflite, resolve_target(accelerator), Options(emit=("tflite",))).compiled
    assert ours.arena_bytes <= 1.1 * twin.arena_bytes
    assert ours.cycles <= 1.1 * twin.cycles
