"""Reads Vela's raw format, a NumPy archive, as this compiler or Vela 3 to 5 writes it."""

import contextlib
import io
import json
import math
import warnings
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.frontends.flatbuffer import damaged
from ethosuc.frontends.shipped.job import (
    RawJob,
    RawTensor,
    checked,
    is_possible_shape,
    untyped_tensor,
)
from ethosuc.frontends.shipped.pickled import read_quantizations
from ethosuc.graph.dtype import DType

_MOST_BYTES = 2**30


def is_npz(data: bytes) -> bool:
    """Tell a zip archive of arrays from a Keras or PyTorch model, by its first entry's name."""
    name_bytes = int.from_bytes(data[26:28], "little")
    return data.startswith(b"PK\3\4") and data[30 : 30 + name_bytes].endswith(b".npy")


def read_npz(data: bytes) -> RawJob:
    entries, comment = _unzipped(data)
    if "cmd_data" not in entries:
        raise EthosucError(
            "the .npz file has no cmd_data, so it is not a compiled model\n"
            "Give the one that `ethosuc compile --emit raw` or `vela --output-format raw` writes."
        )
    archive = _Archive(entries)
    record = _record(comment)
    return checked(
        RawJob(
            archive.array("cmd_data").tobytes(),
            archive.array("weight_data").tobytes(),
            archive.size_bytes("scratch"),
            archive.size_bytes("scratch_fast"),
            _typed(archive.tensors("input"), record.pop("inputs", None)),
            _typed(archive.tensors("output"), record.pop("outputs", None)),
            archive.variables(),
            record,
        )
    )


def read_npy(data: bytes) -> np.ndarray[Any, Any] | None:
    """Return the array in a .npy file, or None if it is damaged or needs a pickle."""
    array = None
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        # NumPy evaluates the header as Python, so damage to it can raise or warn of anything.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            array = np.load(io.BytesIO(data))
    return array


def _unzipped(data: bytes) -> tuple[dict[str, bytes], bytes]:
    """Return the archive's entries, without their suffix, and its comment."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        if sum(entry.file_size for entry in archive.infolist()) <= _MOST_BYTES:
            names = archive.namelist()
            return {
                name.removesuffix(".npy"): archive.read(name) for name in names
            }, archive.comment
    except Exception as error:  # Each way to compress has errors of its own.
        raise damaged(f"it cannot be unpacked: {ascii(str(error))[1:-1][:200]}") from None
    raise damaged("it would unpack to over 1 GiB")


class _Archive:
    def __init__(self, entries: Mapping[str, bytes]) -> None:
        self._entries = entries

    def array(self, key: str) -> np.ndarray[Any, Any]:
        if key not in self._entries:
            raise damaged(f"it has no {key}")
        array = read_npy(self._entries[key])
        if array is None:
            raise damaged(f"its {key} is no plain NumPy array")
        return array

    def integers(self, key: str, axes: int = 1) -> list[Any]:
        array = self.array(key)
        if array.size and (array.dtype.kind not in "iu" or array.ndim != axes):
            raise damaged(f"its {key} is {array.dtype.name}{list(array.shape)}")
        return list(array.tolist()) if array.size else []

    def size_bytes(self, area: str) -> int:
        """Return the size of a scratch area, which all but early releases state twice."""
        size_bytes: int = math.prod(self.integers(f"{area}_shape"))
        if f"{area}_size" in self._entries and self.array(f"{area}_size").tolist() != size_bytes:
            raise damaged(f"its {area}_shape and {area}_size disagree")
        return size_bytes

    def tensors(self, role: str) -> tuple[RawTensor, ...]:
        shapes = self.integers(f"{role}_shape", axes=2)
        columns = [self.integers(f"{role}_{key}") for key in ("elem_size", "region", "offset")]
        pickled = self._entries.get(f"{role}_quantization") if shapes else None
        quantizations = read_quantizations(pickled) if pickled else [None] * len(shapes)
        if any(len(column) != len(shapes) for column in (*columns, quantizations)):
            raise damaged(f"its {role}_ arrays differ in length")
        return tuple(
            untyped_tensor(*numbers)._replace(quantization=quantization)
            for *numbers, quantization in zip(shapes, *columns, quantizations, strict=True)
        )

    def variables(self) -> tuple[RawTensor, ...]:
        variables = self.tensors("variable") if "variable_shape" in self._entries else ()
        if not variables or "variable_data" not in self._entries:
            return variables
        values, sizes = self.array("variable_data"), self.integers("variable_data_size")
        if values.dtype.kind != "S" or not values.shape == (len(sizes),) == (len(variables),):
            raise damaged("its variable_data does not match its variables")
        if any(
            size not in (0, each.size_bytes) for each, size in zip(variables, sizes, strict=True)
        ):
            raise damaged("its variable_data_size does not match its variables")
        # NumPy drops the zeros at the end of a string. A runtime clears what has no data.
        return tuple(
            each._replace(first_value=value[:size].ljust(size, b"\0"))
            for each, value, size in zip(variables, values.tolist(), sizes, strict=True)
        )


def _record(comment: bytes) -> dict[str, Any]:
    """Return what this compiler notes in the archive's comment, where NumPy does not look."""
    if not comment.startswith(b'{"compiler_version"'):
        return {}
    try:
        return dict(json.loads(comment))
    except (ValueError, RecursionError):
        raise damaged("its comment is no longer JSON") from None


def _typed(tensors: tuple[RawTensor, ...], forms: Any) -> tuple[RawTensor, ...]:
    """Return tensors with the types and shapes that our record has for them."""
    if forms is None:
        return tensors
    try:
        typed = tuple(
            tensor._replace(dtype=DType(name), shape=tuple(map(int, shape)), is_typed=True)
            for tensor, (name, shape) in zip(tensors, forms, strict=True)
        )
    except (ValueError, TypeError, OverflowError):
        typed = ()
    is_alike = [_form(each) for each in typed] == [_form(each) for each in tensors]
    if not is_alike or not all(is_possible_shape(each.shape) for each in typed):
        raise damaged("its comment does not match its inputs and outputs")
    return typed


def _form(tensor: RawTensor) -> tuple[int, int]:
    return tensor.dtype.size_bytes, tensor.size_bytes
