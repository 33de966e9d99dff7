"""The options of `compile` and `bundle`, declared once.

click's help and usage errors, the lean parser, the Bazel attributes, the CMake keywords and the
manual are all made from this table. Run `make generate` after changing it.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, get_args

from ethosuc.errors import EthosucError
from ethosuc.names import check_name
from ethosuc.options import (
    Emit,
    Optimise,
    Runtime,
    Stage,
    parse_input_shapes,
    parse_size,
    split_input_shapes,
)
from ethosuc.target.types import ACCELERATORS


class Parameter(NamedTuple):
    """An option. Left out, its value is None, or False for a switch, or () if it repeats."""

    name: str
    help: str
    metavar: str | None = None  # None makes it a switch.
    convert: Callable[[str], object] = str  # Raises EthosucError for wrong usage.
    repeats: bool = False
    if_missing: str | None = None  # Makes it required, and says what to give.
    unless: str | None = None  # The option that makes a required one needless.

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def is_list(self) -> bool:
        """Whether it takes words with commas between, to which each repetition adds."""
        return (self.metavar or "").endswith(",...")

    def value(self, texts: Sequence[str]) -> object:
        """Return the value of an option that is no switch, from each text that it was given."""
        if self.repeats:
            return tuple(map(self.convert, texts))
        if self.is_list and texts:
            return self.convert(",".join(texts))
        return self.convert(texts[-1]) if texts else None


def _pick(text: str, choices: Collection[str]) -> str:
    for choice in choices:
        if choice.lower() == text.strip().lower():
            return choice
    raise EthosucError(f"{text!r} is not one of: {', '.join(choices)}.")


def _formats(text: str) -> tuple[str, ...]:
    chosen = [_pick(word, get_args(Emit)) for word in text.split(",")]
    return tuple(name for name in get_args(Emit) if name in chosen)


def _words(text: str) -> tuple[str, ...]:
    return tuple(sorted({word.strip() for word in text.split(",")} - {""}))


def _cpu_operators(text: str) -> str | tuple[str, ...]:
    names = _words(text)
    if not names or (len(names) > 1 and {"all", "none"} & {name.lower() for name in names}):
        raise EthosucError(f"{text!r} is not none, all or a list such as GATHER,ARG_MAX.")
    if names[0].lower() == "all":
        return "all"
    return () if names[0].lower() == "none" else names


def _input_shapes(text: str) -> tuple[str, ...]:
    parse_input_shapes([text])
    return tuple(sorted(split_input_shapes([text])))


def _signature_keys(text: str) -> tuple[str, ...]:
    if not (keys := _words(text)):
        raise EthosucError(f"{text!r} is not a list such as prefill,decode.")
    return keys


def _name(text: str) -> str:
    check_name(text)
    return text


ACCELERATOR = Parameter(
    "accelerator_config",
    f"The NPU: {', '.join(ACCELERATORS)}.",
    "NPU",
    lambda text: _pick(text, ACCELERATORS),
    if_missing=f"Give --board, or choose from: {', '.join(ACCELERATORS)}.",
    unless="board",
)

BOARD = Parameter(
    "board",
    "Sets the NPU, memories, ports, limits and sections at once, and other options override it. "
    "It is a name from `ethosuc boards`, or your own board's .ini file.",
    "NAME",
)

MEMORY_SYSTEM = (
    BOARD,
    Parameter(
        "config",
        "A Vela ini file that defines system configs and memory modes. Arm's are built in.",
        "FILE",
        repeats=True,
    ),
    Parameter(
        "system_config",
        "The clock and memories around the NPU. The default depends on the NPU.",
        "NAME",
    ),
    Parameter(
        "memory_mode",
        "What lies in which memory: Shared_Sram, Sram_Only, Dedicated_Sram or an ini file's own. "
        "The default is Dedicated_Sram on a U65, else Shared_Sram.",
        "NAME",
    ),
)

# Each of these sets the field of `Options` that has its name.
OPTIONS = (
    Parameter(
        "optimise",
        "Performance (the default) takes the least SRAM within 2% or 2,000 cycles of the fastest "
        "schedule. Size takes the least SRAM that is worth its cycles and flash. Speed turns all "
        "the SRAM that a limit allows into speed.",
        "|".join(get_args(Optimise)),
        lambda text: _pick(text, get_args(Optimise)),
    ),
    Parameter(
        "max_sram",
        "Fit in this much SRAM, or fail. 98304, 96K and 96KiB are the same size.",
        "SIZE",
        parse_size,
    ),
    Parameter(
        "max_flash",
        "Fit the constants and command streams in this size, or fail.",
        "SIZE",
        parse_size,
    ),
    Parameter(
        "arena_cache_size",
        "The size of the fast memory under Dedicated_Sram, else a limit on the arena. It overrides "
        "the ini file's.",
        "SIZE",
        parse_size,
    ),
    Parameter(
        "cpu_ops",
        "The operators that may stay on the CPU: none, all, or their names. By default any may, "
        "with a warning, provided that the NPU gets some work.",
        "none|all|OP,...",
        _cpu_operators,
    ),
    Parameter(
        "force_cpu",
        "Builtin operators to leave on the CPU as they are, although the NPU could run them or "
        "the compiler could remove them. Naming one of a variable's operators keeps them all.",
        "OP,...",
        lambda text: _words(text.upper()),
    ),
    Parameter(
        "input_shape",
        "The shape of an input whose size the model leaves open. With several such, name each.",
        "[NAME=]1x96x96x3,...",
        _input_shapes,
    ),
    Parameter(
        "signature", "Keep only these signatures. The default is all.", "KEY,...", _signature_keys
    ),
    Parameter("exact", "Put operators that the NPU cannot compute bit-exactly on the CPU."),
    Parameter(
        "integer_io",
        "Drop the QUANTIZE and DEQUANTIZE at a model's float edges; the header gives their scales.",
    ),
    Parameter(
        "stream_input",
        "Ask the firmware for the first input in bands of rows, so that it is never whole in the "
        "arena. NAME_invoke_rows() replaces NAME_invoke().",
    ),
    Parameter(
        "separate_io",
        "Keep the inputs and outputs in the firmware's own buffers. NAME_invoke_io() replaces "
        "NAME_invoke().",
    ),
    Parameter(
        "runtime",
        "What the C is for: direct (the default) needs no interpreter, tflm serves TFLite Micro.",
        "|".join(get_args(Runtime)),
        lambda text: _pick(text, get_args(Runtime)),
    ),
    Parameter(
        "cautious",
        "For bring-up: let no two operations overlap, and use the NPU only as Arm's compiler does.",
    ),
    Parameter(
        "tensor_alignment",
        "Start each tensor at a multiple of this many bytes into the arena. The default is 16.",
        "SIZE",
        parse_size,
    ),
    Parameter("self_test", "Add NAME_self_test(), a known-answer test for board bring-up."),
    Parameter(
        "emit",
        f"The formats to write, of {', '.join(get_args(Emit))}. The default is tflite, c and json.",
        "FORMAT,...",
        _formats,
    ),
    Parameter(
        "dump",
        "Print the model as that stage of the compiler leaves it, and compile as usual.",
        "|".join(get_args(Stage)),
        lambda text: _pick(text, get_args(Stage)),
    ),
)

CACHE_DIR = Parameter(
    "cache_dir",
    "Where to cache outputs. The default is ETHOSUC_CACHE_DIR, else the user's cache folder.",
    "DIR",
)

DELIVERY = (
    Parameter("output_dir", "Where to write. The default is output.", "DIR"),
    Parameter("check", "Write nothing, and fail if the files there are missing or stale."),
    Parameter("quiet", "Print warnings and errors only."),
    CACHE_DIR,
    Parameter("no_cache", "Neither read nor write the cache."),
)

_MODEL_NAME = Parameter(
    "name",
    "The name of the files and the prefix of C symbols. The default is the model file's stem.",
    "NAME",
    _name,
)
_BUNDLE_NAME = _MODEL_NAME._replace(
    help="The name of the bundle's own files and the prefix of its C symbols.",
    if_missing="Give the bundle a C identifier.",
)

COMPILE = (ACCELERATOR, *MEMORY_SYSTEM, *OPTIONS, _MODEL_NAME, *DELIVERY)
BUNDLE = (ACCELERATOR, *MEMORY_SYSTEM, *OPTIONS, _BUNDLE_NAME, *DELIVERY)
