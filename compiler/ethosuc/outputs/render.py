"""From a compiled model to the files that were asked for. Each writer loads only if it is used."""

import functools

from ethosuc.compiled.fit import lacks_fast_size
from ethosuc.compiled.model import CompiledModel
from ethosuc.options import Options
from ethosuc.outputs.report import render_json
from ethosuc.outputs.tflite import write_model
from ethosuc.outputs.tflite.deployable import deployable_model


def render(compiled: CompiledModel, options: Options, source_sha256: str) -> dict[str, bytes]:
    """Return each file's bytes by its name."""

    @functools.cache
    def tflite() -> bytes:
        is_assumed = lacks_fast_size(compiled.target, options)
        return write_model(deployable_model(compiled, source_sha256, options.runtime, is_assumed))

    name, files = options.name, {}
    if "tflite" in options.emit:
        files[f"{name}.tflite"] = tflite()
    if "c" in options.emit:
        from ethosuc.outputs.c.library import render_c

        files.update(render_c(compiled, options, source_sha256, tflite))
    if "json" in options.emit:
        files[f"{name}.json"] = render_json(compiled, options, source_sha256)
    if "html" in options.emit:
        from ethosuc.outputs.html.page import render_html

        files[f"{name}.html"] = render_html(compiled, options, source_sha256)
    if "raw" in options.emit:
        from ethosuc.outputs.raw import render_raw

        files[f"{name}.npz"] = render_raw(compiled, source_sha256)
    if "image" in options.emit:
        from ethosuc.outputs.image import render_image

        files[f"{name}.bin"] = render_image(compiled, name, source_sha256)
    return files
