"""TFLite_Detection_PostProcess against LiteRT."""

import numpy as np
import pytest

from tests.support.firmware import compile_c, reference_outputs, run_model
from tests.support.firmware_models import ANCHORS, CLASSES, detector


@pytest.mark.parametrize(
    ("dtype", "settings", "machine"),
    [
        ("uint8", {}, "qemu"),
        ("uint8", {"max_detections": 90, "nms_iou_threshold": 0.1}, "host"),
        (
            "uint8",
            {"use_regular_nms": True, "detections_per_class": 3, "max_detections": 14},
            "host",
        ),
        ("int8", {"max_detections": 60}, "qemu"),
        ("int8", {"use_regular_nms": True, "max_detections": 60}, "host"),
        ("float32", {"max_classes_per_detection": 2}, "host"),
        ("float32", {"use_regular_nms": True, "nms_score_threshold": 0.997}, "host"),
    ],
)
def test_detections_match_the_reference(dtype, settings, machine, tmp_path):
    model, random = detector(dtype, settings, dtype == "int8"), np.random.default_rng(0)
    top = {"uint8": 256, "int8": 128, "float32": 1}[dtype]
    inputs = [
        [(random.random((1, ANCHORS, n)) * top).astype(dtype) for n in (4, CLASSES + 1)]
        for _ in range(3)
    ]
    compilation = compile_c(model)
    assert dtype == "float32" or compilation.compiled.arena_bytes < 2 * ANCHORS * (CLASSES + 5)
    actual = run_model(tmp_path, compilation.files, compilation.compiled, inputs, machine=machine)
    for ours, theirs in zip(actual, reference_outputs(model, inputs, "litert"), strict=True):
        assert ours[3] == theirs[3] > 1
        # LiteRT leaves whatever was there in the rows beyond the count.
        rows = int(ours[3][0]) * settings.get("max_classes_per_detection", 1)
        for found, expected in zip(ours[:3], theirs[:3], strict=True):
            np.testing.assert_array_equal(found[0, :rows], expected[0, :rows])
            assert not found[0, rows:].any()
