"""The simulator on Vela's streams for real networks, and on files that vendors publish."""

import pytest

from ethosuc.npu.registers import CommonRegister as Register
from ethosuc.simulator.errors import StreamError
from ethosuc.verify.compare import verify
from tests.support.check import without_softmax
from tests.support.streams import edit_commands
from tests.support.vela import vela

NETWORKS = [
    "kws_ref_int8",
    "vww96_int8",
    "resnet8_int8",
    "ad01_int8",
    "person_detect",
    "micro_speech",
]
CASES = [
    *((name, "u55-128", mode) for name in NETWORKS for mode in ("Performance", "Size")),
    *((name, "u85-256", "Size") for name in NETWORKS),
    ("mobilenet_v2_int8", "u55-128", "Size"),
    ("mww_okay_nabu", "u55-128", "Performance"),
    ("mww_okay_nabu", "u85-256", "Performance"),
    ("mnist_lstm_int8", "u65-256", "Performance"),
    ("gen_vit_tiny", "u85-256", "Performance"),
]


def read(corpus, name):
    return (corpus / f"{name}.tflite").read_bytes()


@pytest.mark.parametrize(("name", "npu", "optimise"), CASES)
def test_velas_networks_are_exact(corpus, name, npu, optimise):
    source = read(corpus, f"networks/{name}")
    if name in ("vww96_int8", "resnet8_int8") and optimise == "Size":
        source = without_softmax(source)
    result = verify(
        source, vela(source, f"ethos-{npu}", optimise), inferences=8 if "mww" in name else 2
    )
    assert result.exact and not result.assumptions


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("person_detect_vela", "person_detect"),
        ("himax_person_mac64_vela", "person_detect"),
        ("yolo_fastest_coco_vela", "yolo_fastest_coco"),
    ],
)
def test_vendors_files_are_exact(corpus, name, source):
    compiled = read(corpus, f"precompiled/{name}")
    assert verify(read(corpus, f"networks/{source}"), compiled, inferences=1).exact


def test_finds_the_race_in_a_vendors_file(corpus):
    """An older Vela lets a resize's first block read the whole of the result before it."""
    source = read(corpus, "networks/selfie_segmenter")
    compiled = read(corpus, "precompiled/selfie_segmenter_vela")
    with pytest.raises(StreamError, match=r"DEPTHWISE .* BLOCKDEP is 3 and may be at most 0"):
        verify(source, compiled, inferences=1)
    mended = edit_commands(
        compiled, lambda commands: [(c, 0 if c == Register.BLOCKDEP else v) for c, v in commands]
    )
    assert verify(source, mended, inferences=1).exact
