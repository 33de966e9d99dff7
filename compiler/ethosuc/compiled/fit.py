"""A plan within every limit: the user's, the board's, and the room that an interpreter needs."""

from collections.abc import Callable

from ethosuc.compiled.limits import limits_for, meets
from ethosuc.compiled.model import CompiledModel
from ethosuc.errors import EthosucError
from ethosuc.options import Options
from ethosuc.target.types import Target

# What Arm's reference systems and NXP's i.MX 93 dedicate to the NPU.
DEFAULT_FAST_BYTES = 384 * 1024


def fit(
    plan: Callable[[Options], CompiledModel],
    target: Target,
    options: Options,
    interpreter_bytes: Callable[[CompiledModel], int] | None,
) -> CompiledModel:
    """Call `plan` until its result fits, with the SRAM that any interpreter adds to it."""

    def plan_again(limits: Options, cause: str) -> CompiledModel:
        try:
            return plan(limits)
        except EthosucError as error:
            raise EthosucError(f"{cause}\nAs it is, {error}") from error

    # A limit changes the search even where it does not bind, so the board's count only if they do,
    # or if they are there to be used up.
    compiled = plan(with_board_limits(target, options) if options.optimise == "Speed" else options)
    options = with_board_limits(target, options, compiled.npu_data_bytes)
    if target.board and not meets(compiled, limits_for(target, options)):
        cause = (
            f"the memories of {target.board.name} set --max-sram and --max-flash, unless you do."
        )
        compiled = plan_again(options, cause)
    while interpreter_bytes and (limit_bytes := options.max_sram) is not None:
        overhead_bytes = interpreter_bytes(compiled)
        if compiled.sram_bytes + overhead_bytes <= limit_bytes:
            break
        cause = (
            f"TFLite Micro's own data take up to {overhead_bytes} of the {limit_bytes} bytes of "
            "SRAM. Add that to the limits below, or use --runtime direct."
        )
        compiled = plan_again(options._replace(max_sram=limit_bytes - overhead_bytes), cause)
    return compiled


def lacks_fast_size(target: Target, options: Options) -> bool:
    """Tell whether the fast memory has no size, though the mode would put it to use."""
    sizes = (options.max_sram, options.arena_cache_size, target.arena_cache_bytes)
    is_unsized = target.fast is not None and all(size is None for size in sizes)
    return is_unsized and options.optimise == "Performance"


def default_fast_bytes(target: Target) -> int:
    board_bytes = target.board.buses[0].size_bytes if target.board else None
    return min(DEFAULT_FAST_BYTES, board_bytes or DEFAULT_FAST_BYTES)


def with_default_fast_size(target: Target, options: Options) -> Options:
    if not lacks_fast_size(target, options):
        return options
    return options._replace(arena_cache_size=default_fast_bytes(target))


def with_board_limits(target: Target, options: Options, npu_data_bytes: int = 0) -> Options:
    """Return the options with the sizes of the board's memories as the limits that they lack."""
    if target.board is None:
        return options
    sram, other = target.board.buses
    sram_bytes = sram.size_bytes
    flash_bytes = other.size_bytes if target.constants.bus else None
    if sram_bytes is not None and other == sram and target.constants.bus:
        sram_bytes = max(sram_bytes - npu_data_bytes, 0)
    return options._replace(
        max_sram=sram_bytes if options.max_sram is None else options.max_sram,
        max_flash=flash_bytes if options.max_flash is None else options.max_flash,
    )
