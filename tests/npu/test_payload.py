import pytest

from ethosuc.errors import EthosucError
from ethosuc.npu.payload import build_payload, parse_payload
from ethosuc.target.types import ACCELERATORS


@pytest.mark.parametrize("accelerator", ACCELERATORS.values())
def test_round_trip(accelerator):
    commands = bytes(range(4)) * 70_000  # Its length needs both fields.
    assert parse_payload(build_payload(accelerator, commands)) == (accelerator, commands, 32)


def test_header():
    words = "434f5031 01001000 07180000 01600610 05000000 05000000 05000000 02000100 0000ffff"
    assert build_payload(ACCELERATORS["ethos-u55-128"], b"\0\0\xff\xff") == bytes.fromhex(words)


def test_a_payload_cut_anywhere_is_refused():
    payload = build_payload(ACCELERATORS["ethos-u85-256"], bytes(8))
    for size in range(len(payload)):
        with pytest.raises(EthosucError, match="damaged"):
            parse_payload(payload[:size])


def test_an_unknown_npu_is_refused():
    payload = bytearray(build_payload(ACCELERATORS["ethos-u55-128"], bytes(4)))
    payload[11] = 0x70
    with pytest.raises(EthosucError, match="no known NPU"):
        parse_payload(bytes(payload))
