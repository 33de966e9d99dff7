"""Reads the scales in Vela's raw format, which are a pickle, without running any of it.

Each of NumPy's names that such a pickle may use gets a stand-in, and any other name is refused.
"""

import io
import pickle
import pickletools
from typing import Any

import numpy as np

from ethosuc.frontends.flatbuffer import damaged
from ethosuc.graph.model import Quantization

_NUMBER_TYPES = ("f4", "f8", "i4", "i8")


class _Type:
    """Stands in for `numpy.dtype`."""

    def __init__(self, code: str, *_: object) -> None:
        self.code = code

    def __setstate__(self, state: object) -> None:
        pass


class _Array:
    """Stands in for `numpy.array`, and for the calls with which NumPy pickles an array."""

    def __init__(self, items: Any, *_: object) -> None:
        self.items = items

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _version, _shape, dtype, _is_fortran, contents = state
        is_packed = dtype.code in _NUMBER_TYPES
        self.items = np.frombuffer(contents, f"<{dtype.code}").tolist() if is_packed else contents


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] != "numpy":
            raise pickle.UnpicklingError
        # Each pickle gets classes of its own, since it can assign to their attributes.
        stand_in = {"array": _Array, "ndarray": _Array, "_reconstruct": _Array, "dtype": _Type}
        return type(name, (stand_in[name],), {})


def read_quantizations(npy: bytes) -> list[Quantization | None]:
    """Return one entry for each dictionary in a .npy file of objects."""
    pickled = npy[npy.find(b"\n", 10) + 1 :]  # The header ends with the first line.
    try:
        # The unpickler would set memory aside for a size or a memo index before checking it.
        for opcode, argument, _ in pickletools.genops(pickled):
            if opcode.name.endswith(("PUT", "FRAME")) and (argument or 0) > len(pickled):
                raise pickle.UnpicklingError
        return list(map(_quantization, _Unpickler(io.BytesIO(pickled)).load().items))
    except Exception:  # A damaged pickle can raise anything.
        raise damaged("its scales and zero points cannot be read") from None


def _quantization(entry: dict[str, _Array]) -> Quantization | None:
    scales = tuple(map(float, entry["scale"].items))
    zero_points = tuple(map(int, entry["zero_point"].items))
    if len(scales) != 1 or len(zero_points) != 1:
        return None
    if abs(zero_points[0]) > 2**16:
        raise pickle.UnpicklingError
    return Quantization(scales, zero_points)
