"""What fuzzing feeds, and with what. Anything but a result or an `EthosucError` is a bug."""

import contextlib
import struct
import warnings

from ethosuc.errors import EthosucError
from ethosuc.options import Options
from ethosuc.pipeline import compile_model
from ethosuc.target.resolve import resolve_target
from tests.support import rich_models
from tests.support.random_graphs import random_case

_ACCELERATORS = "ethos-u55-128", "ethos-u65-256", "ethos-u85-256"
_OPTIONS = Options(cpu_ops="all", emit=("tflite", "c", "json", "html"))
_WORDS = (
    *range(-2, 10),
    16,
    127,
    255,
    256,
    65535,
    2**23,
    0x7F800000,
    0x7FC00000,
    2**31 - 1,
    -(2**31),
)

INI = b"""; A board.
[System_Config.Board]
core_clock=400e6
axi0_port=Sram
axi1_port=OffChipFlash
Sram_clock_scale=1.0
Sram_burst_length=32
Sram_read_latency=32
OffChipFlash_clock_scale=0.125

[Memory_Mode.Base]
const_mem_area=Axi1
arena_mem_area=Axi0
cache_mem_area=Axi0

[Memory_Mode.Board]
inherit=Memory_Mode.Base
arena_cache_size=256K
"""


def _is_accepted(action):
    with contextlib.suppress(EthosucError), warnings.catch_warnings():
        warnings.simplefilter("error")  # NumPy's would reach the user's terminal.
        action()
        return True
    return False


def feed_model(data):
    """The last byte picks the NPU and options: a flatbuffer does not mind an extra one."""
    target = resolve_target(_ACCELERATORS[sum(data[-1:]) % 3])
    options = _OPTIONS._replace(integer_io=sum(data[-1:]) % 4 == 3)
    return _is_accepted(lambda: compile_model(data, target, options))


def feed_ini(data):
    accelerator, configs = _ACCELERATORS[len(data) % 3], [("board.ini", data)]
    return _is_accepted(lambda: resolve_target(accelerator, configs, "Board", "Board"))


def model_seeds(random_graphs):
    plain = [
        rich_models.classifier(),
        rich_models.streaming([1, 2]),
        rich_models.float_loop(),
        rich_models.float_branches(),
        rich_models.float_detour(),
        rich_models.shape_arithmetic(),
        rich_models.dilated(),
    ]
    target, options = resolve_target(_ACCELERATORS[0]), _OPTIONS._replace(emit=("tflite",))
    compiled = [compile_model(each, target, options).files["model.tflite"] for each in plain[:3]]
    others = (random_case(seed).model for seed in range(random_graphs))
    seeds = [*plain, *(model for model in others if len(model) < 6000)]
    return [each + bytes([i]) for i, each in enumerate(seeds)] + [each + b"\0" for each in compiled]


def damage(data, dice):
    """Change a few words in place, which leaves most of a flatbuffer readable."""
    data = bytearray(data)
    for _ in range(dice.choice((1, 1, 2, 4)) if len(data) >= 4 else 0):
        at = 4 * dice.randrange(len(data) // 4)
        (old,) = struct.unpack_from("<i", data, at)
        new = dice.choice(
            (dice.choice(_WORDS), old + dice.choice((-4, -1, 1, 4)), old ^ 1 << dice.randrange(31))
        )
        struct.pack_into("<I", data, at, new % 2**32)
    return bytes(data)
