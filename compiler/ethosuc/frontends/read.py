"""The way in: tells what a file is and hands it to its front end."""

import hashlib
import io

from ethosuc.errors import EthosucError
from ethosuc.frontends.tflite.reader import read_tflite
from ethosuc.frontends.tflite.validate import with_checked_shapes
from ethosuc.graph.model import Model

_MOST_BYTES = 2**30
_CONVERT = "Convert it to a quantised .tflite, or to .tosa."
_DOWNLOAD = "Download the raw file, not the page about it."

# How the files begin that people take for a model, what each is, and what to do.
_LOOKALIKES = (
    ((b"version https://git-lfs",), "a Git LFS pointer", "Run `git lfs pull` to fetch the model."),
    ((b"/annex/objects/",), "a git-annex pointer", "Run `git annex get` to fetch the model."),
    ((b"<!doctype", b"<html", b"<head", b"<!--"), "an HTML page", _DOWNLOAD),
    ((b"<",), "an XML or HTML page", _DOWNLOAD),
    ((b"{",), "JSON text", "Give the binary .tflite or .tosa file."),
    ((b"\x89hdf",), "a Keras model (HDF5)", _CONVERT),
    ((b"\x1f\x8b",), "a gzip archive", "Unpack it and give the model inside."),
    ((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), "a Python pickle", _CONVERT),
    ((b"\x93numpy",), "a NumPy array", "Give a .tflite or .tosa file."),
    ((b"ml\xefr", b"module "), "MLIR", "Serialise it to a .tosa FlatBuffer."),
    ((b"#include", b"unsigned char", b"const ", b"/*", b"//"), "C source", "Give the binary file."),
)


def read_model(data: bytes) -> Model:
    """Return the validated model in a TFLite or TOSA file. Its constants are views of `data`."""
    model = open_model(data)
    return model if model.is_tosa else with_checked_shapes(model)


def open_model(data: bytes) -> Model:
    """Return the model in a file before its shapes are checked, since they may be placeholders."""
    if len(data) > _MOST_BYTES:
        raise EthosucError(f"the model has {len(data):,} bytes; the limit is 1 GiB\nShrink it.")
    if data[4:8] == b"TFL3":
        return read_tflite(data)
    if data[4:8] == b"TOSA":
        from ethosuc.frontends.tosa.locations import locations_of
        from ethosuc.frontends.tosa.reader import read_tosa

        return read_tosa(data)._replace(locations=locations_of(data))
    what, fix = _identify(data)
    raise EthosucError(f"the file is {what}, not a TFLite or TOSA model\n{fix}")


def source_hash(data: bytes) -> str:
    """Return a model's SHA-256, which leaves out an appended zip archive of labels."""
    end = len(data)
    if b"PK\5\6" in data[-(2**16 + 22) :]:
        import zipfile

        try:
            entries = zipfile.ZipFile(io.BytesIO(data)).infolist()
            end = min((entry.header_offset for entry in entries), default=data.rindex(b"PK\5\6"))
        except (zipfile.BadZipFile, NotImplementedError, OverflowError, ValueError):
            pass  # The mark was a chance among the weights.
    return hashlib.sha256(memoryview(data)[:end]).hexdigest()


def _identify(data: bytes) -> tuple[str, str]:
    if not data:
        return "empty", "Copy or export it again."
    if data.startswith(b"PK"):
        if b"model.weights.h5" in data or b"keras_version" in data:
            return "a Keras model (a zip archive)", _CONVERT
        if b"data.pkl" in data:
            return "a PyTorch model (a zip archive)", _CONVERT
        if b"cmd_data.npy" in data:
            return "a compiled model in the raw format", "Give the model that it was made from."
        return "a zip archive", "Unpack it and give the model inside."
    if data[4:6] == b"ET":
        return "an ExecuTorch program", "Give the .tosa file that it was lowered through."
    # Both are protocol buffers that open with a version number; a SavedModel's is 1.
    if data[0] == 0x08 and data[2:3] in (b"\x12", b"\x1a", b"\x22", b"\x28", b"\x3a", b"\x42"):
        return "a TensorFlow SavedModel" if data[1] == 1 else "an ONNX model", _CONVERT
    start = data[:1024].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    for prefixes, what, fix in _LOOKALIKES:
        if start.startswith(prefixes):
            return what, fix
    if len(data) < 8:
        return f"cut short at {len(data)} bytes", "Copy or export it again."
    return "of an unknown kind", "Check the path, and copy or export the model again."
