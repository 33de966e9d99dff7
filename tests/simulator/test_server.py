"""`ethosuc simulate`, with small Python programs in place of firmware."""

import sys

import pytest

from tests.support.cli import ethosuc
from tests.support.streams import Stream

# Sends the payload in argv[1] with an arena of 1 KiB, a third region at argv[2], and prints the
# status and whether the arena's first 256 bytes reached its second 256.
CLIENT = """
import struct, sys
arena = bytearray(range(256)) + bytes(768)
payload, third = bytes.fromhex(sys.argv[1]), int(sys.argv[2])
blocks = [(64, payload), (0, b""), (4096, arena), (third, arena[:256])]
with open("/dev/fd/201", "rb") as replies, open("/dev/fd/200", "wb") as requests:
    requests.write(struct.pack("<2Q", 0x3153554F48544521, len(blocks)))
    for address, data in blocks:
        requests.write(struct.pack("<2Q", address, len(data)) + data)
    requests.flush()
    while (pair := struct.unpack("<2Q", replies.read(16)))[1]:
        arena[pair[0] - 4096 : pair[0] - 4096 + pair[1]] = replies.read(pair[1])
print(pair[0], arena[:256] == arena[256:512])
"""


def simulate(program, *arguments, options=()):
    return ethosuc("simulate", *options, "--", sys.executable, "-S", "-c", program, *arguments)


def serve(stream, third_region=8192, options=()):
    return simulate(CLIENT, stream.payload().hex(), third_region, options=options)


@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u85-256"])
def test_runs_a_job_and_patches_the_arena(npu, capfd):
    assert serve(Stream(npu).copy(0, 256)).status == 0
    assert capfd.readouterr().out == "0 True\n"


def test_a_hazard_fails_the_job_and_the_run(capfd):
    status, _, stderr = serve(Stream("ethos-u55-128").dma(0, 512).copy(512, 256))
    assert (status, capfd.readouterr().out) == (1, "1 False\n")
    assert "job 1: POOL at byte" in stderr and "DMA_WAIT 0" in stderr


def test_a_third_region_is_fast_memory_unless_it_aliases_the_arena(capfd):
    stream = Stream("ethos-u65-256").copy(0, 256, IFM_REGION=2)
    assert serve(stream, third_region=4096).status == 0
    assert capfd.readouterr().out == "0 True\n"
    assert "never written" in serve(stream).stderr


def test_acts_as_the_npu_that_it_is_given():
    options = ("--accelerator-config", "ethos-u55-64")
    status, _, stderr = serve(Stream("ethos-u55-128").copy(0, 256), options=options)
    assert status == 1 and "is for ethos-u55-128, not for ethos-u55-64" in stderr


@pytest.mark.parametrize(
    ("program", "status"),
    [
        ("", 0),
        ("raise SystemExit(7)", 7),
        ("import os; os.write(200, b'half a request'); os.kill(os.getpid(), 9)", 137),
        ("import os; os.write(200, bytes(16)); assert not os.read(201, 16)", 1),
    ],
)
def test_passes_the_exit_status_on_and_never_hangs(program, status):
    assert simulate(program).status == status


def test_names_a_command_that_cannot_run(tmp_path):
    status, _, stderr = ethosuc("simulate", "--", tmp_path / "absent")
    assert status == 1 and "absent': No such file" in stderr
