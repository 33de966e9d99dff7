"""The entry point: a compiled model as NAME.h and NAME.c."""

from collections.abc import Callable

from ethosuc.compiled.model import CompiledModel
from ethosuc.options import Options
from ethosuc.outputs.c.header import provenance
from ethosuc.outputs.c.text import file_of


def render_c(
    compiled: CompiledModel, options: Options, source_sha256: str, tflite: Callable[[], bytes]
) -> dict[str, bytes]:
    """Return the two files. `tflite` gives the compiled .tflite, which `--runtime tflm` embeds."""
    if options.runtime == "tflm":
        from ethosuc.outputs.c.tflm import tflm_library

        header, source = tflm_library(compiled, options, tflite())
    else:
        from ethosuc.outputs.c.direct import direct_library

        header, source = direct_library(compiled, options)
    top = provenance(options.name, compiled.target, source_sha256)
    return {
        f"{options.name}.h": file_of([*top, *header]),
        f"{options.name}.c": file_of([*top, *source]),
    }
