"""What a user may ask of one compilation, apart from the target."""

from typing import Literal, NamedTuple

Optimise = Literal["Performance", "Size"]
Runtime = Literal["direct", "tflm"]
Emit = Literal["tflite", "c", "json", "html", "raw"]


class Options(NamedTuple):
    """Each field is the `ethosuc compile` option of the same name. Sizes are in bytes."""

    name: str = "model"
    optimise: Optimise = "Performance"
    max_sram: int | None = None
    max_flash: int | None = None
    arena_cache_size: int | None = None
    # The operators that may stay on the CPU. None allows any, provided that the NPU gets some work.
    cpu_ops: Literal["all"] | tuple[str, ...] | None = None
    exact: bool = False
    integer_io: bool = False
    runtime: Runtime = "direct"
    emit: tuple[Emit, ...] = ("tflite", "c", "json")
