"""What a user may ask of one compilation, apart from the target."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from ethosuc.errors import EthosucError, UsageError
from ethosuc.names import check_name

Optimise = Literal["Performance", "Size", "Speed"]
Runtime = Literal["direct", "tflm"]
Emit = Literal["tflite", "c", "json", "html", "raw", "image"]
Stage = Literal["graph", "placed", "lowered", "schedule"]

SIZE_FORMS = "a size in bytes, such as 98304, 96K or 1.5MiB"
_SHAPE_FORMS = "an input's shape, such as 1x96x96x3 or image=1x96x96x3"

ALIGNMENTS = tuple(2**bits for bits in range(4, 17))

VARIABLE_KINDS = frozenset(("ASSIGN_VARIABLE", "CALL_ONCE", "READ_VARIABLE", "VAR_HANDLE"))


class Options(NamedTuple):
    """Each field is the `ethosuc compile` option of the same name. Sizes are in bytes."""

    name: str = "model"
    optimise: Optimise = "Performance"
    max_sram: int | None = None
    max_flash: int | None = None
    arena_cache_size: int | None = None
    # The operators that may stay on the CPU. None allows any, provided that the NPU gets some work.
    cpu_ops: Literal["all"] | tuple[str, ...] | None = None
    force_cpu: tuple[str, ...] = ()
    exact: bool = False
    integer_io: bool = False
    runtime: Runtime = "direct"
    self_test: bool = False
    emit: tuple[Emit, ...] = ("tflite", "c", "json")
    cautious: bool = False
    stream_input: bool = False
    separate_io: bool = False
    input_shape: tuple[str, ...] = ()  # Each as on the command line: "image=1x96x96x3".
    signature: tuple[str, ...] = ()  # The keys of those to keep; none keeps all.
    dump: Stage | None = None
    tensor_alignment: int | None = None


def forced_kinds(options: Options) -> frozenset[str]:
    """Return the operators that must stay on the CPU. A variable's operators stay together."""
    named = frozenset(name.upper() for name in options.force_cpu)
    return named | VARIABLE_KINDS if named & VARIABLE_KINDS else named


def parse_size(text: str) -> int:
    """Return the bytes in a size. K, M and G are powers of 1024, as in a linker script."""
    match = re.fullmatch(
        r"(?:0x([0-9a-f]{1,12})|([0-9]{1,15})(?:\.([0-9]{1,9}))?) *(?:([kmg])i?)?b?",
        text.strip().lower(),
    )
    # "262.144" is more likely a thousands separator than a fraction of a byte.
    if match is None or (match[3] and not match[4]):
        raise EthosucError(f"{text!r} is not {SIZE_FORMS}.")
    hexadecimal, whole, fraction, unit = match.groups("")
    mantissa = int(hexadecimal, 16) if hexadecimal else int(whole + fraction)
    scale: int = 10 ** len(fraction)
    return (mantissa << 10 * " kmg".index(unit or " ")) // scale


def split_input_shapes(texts: Sequence[str]) -> tuple[str, ...]:
    """Return each `[NAME=]1x96x96x3` in texts that may list several, with commas between."""
    size = "[1-9][0-9]{0,9}"
    # A name may hold anything, commas too, so an entry ends only after its sizes.
    entry = re.compile(rf"((?:.+?=)??{size}(?:x{size})*)(?:,|\Z)", re.DOTALL)
    for text in texts:
        if not text or entry.sub("", text):
            raise EthosucError(f"{text!r} is not {_SHAPE_FORMS}.")
    return tuple(dict.fromkeys(found for text in texts for found in entry.findall(text)))


def parse_input_shapes(texts: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """Return the shapes by their inputs' names. One that has no name is under ""."""
    shapes: dict[str, tuple[int, ...]] = {}
    for entry in split_input_shapes(texts):
        name, _, sizes = entry.rpartition("=")
        if name in shapes:
            which = f"for {name!r}" if name else "with no name"
            raise EthosucError(f"there are two input shapes {which}. Each is {_SHAPE_FORMS}.")
        shapes[name] = tuple(map(int, sizes.split("x")))
    return shapes


def check_options(options: Options) -> None:
    """Refuse values that the command line could not have produced, and options that clash."""
    if not isinstance(options, Options):
        raise EthosucError(f"the options are {options!r}. Give an ethosuc.Options.")
    sizes = (options.max_sram, options.max_flash, options.arena_cache_size)
    sram, flash, cache = (size is None or (type(size) is int and size >= 0) for size in sizes)
    size, switch = "a whole number of bytes, or None", "True or False"
    cpu_ops, emit, alignment = options.cpu_ops, options.emit, options.tensor_alignment
    for field, valid, expected in (
        ("name", isinstance(options.name, str), "a string"),
        ("optimise", options.optimise in get_args(Optimise), f"one of {get_args(Optimise)}"),
        ("max_sram", sram, size),
        ("max_flash", flash, size),
        ("arena_cache_size", cache, size),
        (
            "cpu_ops",
            cpu_ops in (None, "all") or _are_words(cpu_ops),
            "None, 'all' or a tuple of names",
        ),
        ("force_cpu", _are_words(options.force_cpu), "a tuple of names"),
        ("input_shape", _are_words(options.input_shape), "a tuple such as ('image=1x96x96x3',)"),
        ("signature", _are_words(options.signature), "a tuple of keys"),
        ("exact", isinstance(options.exact, bool), switch),
        ("stream_input", isinstance(options.stream_input, bool), switch),
        ("separate_io", isinstance(options.separate_io, bool), switch),
        (
            "tensor_alignment",
            alignment is None or (type(alignment) is int and alignment in ALIGNMENTS),
            "a power of two from 16 to 65536, or None",
        ),
        ("cautious", isinstance(options.cautious, bool), switch),
        ("integer_io", isinstance(options.integer_io, bool), switch),
        ("self_test", isinstance(options.self_test, bool), switch),
        ("runtime", options.runtime in get_args(Runtime), f"one of {get_args(Runtime)}"),
        ("dump", options.dump in (None, *get_args(Stage)), f"None or one of {get_args(Stage)}"),
        (
            "emit",
            _are_words(emit) and set(emit) <= set(get_args(Emit)),
            f"some of {get_args(Emit)}",
        ),
    ):
        if not valid:
            raise EthosucError(f"{field} is {getattr(options, field)!r}. It must be {expected}.")
    check_name(options.name)
    parse_input_shapes(options.input_shape)
    if options.self_test and options.runtime == "tflm":
        raise EthosucError(
            "--self-test needs --runtime direct, since TFLite Micro runs the jobs itself. "
            "Bring the board up with that runtime, or leave --self-test out."
        )
    _check_interface(options)


def _check_interface(options: Options) -> None:
    if options.stream_input and options.separate_io:
        raise UsageError(
            "--stream-input asks for the input by rows, and --separate-io reads it whole from "
            "your buffer. Choose one."
        )
    flag = "--stream-input" if options.stream_input else "--separate-io" * options.separate_io
    if flag and options.tensor_alignment:
        raise UsageError(
            f"--tensor-alignment places tensors in the arena, and {flag} takes some out of it. "
            "Choose one."
        )
    if flag and options.runtime == "tflm":
        raise UsageError(
            f"{flag} needs --runtime direct, since TFLite Micro keeps every input whole in its "
            "own arena. Choose that runtime, or leave the option out."
        )
    for kind in ("image", "raw") if options.stream_input else ("image",):
        if flag and kind in options.emit:
            raise UsageError(
                f"the {kind} format has no way to say what {flag} needs. Emit c instead, or leave "
                "the option out."
            )


def _are_words(value: object) -> bool:
    return isinstance(value, tuple | list) and all(isinstance(word, str) for word in value)
