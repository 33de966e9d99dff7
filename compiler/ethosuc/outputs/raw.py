"""The `.npz` file that ExecuTorch's Arm back end, and other users of Vela's raw format, load.

It is written by hand because what `numpy.savez` writes depends on the time and on NumPy's version.
"""

import io
import json
import math
import struct
import zipfile
from collections.abc import Mapping, Sequence

import numpy as np

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.errors import EthosucError
from ethosuc.frontends.shipped.job import INPUTS_REGION, OUTPUTS_REGION
from ethosuc.graph.model import Tensor
from ethosuc.graph.state import reset_value
from ethosuc.npu.commands import ARENA_REGION, CONSTANTS_REGION, FAST_REGION
from ethosuc.npu.payload import as_cop2
from ethosuc.outputs.linking import Linked, link
from ethosuc.outputs.provenance import provenance
from ethosuc.outputs.regions import edge_places

_AXES = 6  # Of every shape in the file.
_MOST_COMMENT_BYTES = 2**16 - 1


def render_raw(
    compiled: CompiledModel, source_sha256: str, *, is_cop2: bool = False, is_local: bool = False
) -> bytes:
    """`is_local` says that the model has been through `with_local_edges`."""
    job = _only_job(compiled)
    graph, plan = compiled.model.graphs[0], compiled.graphs[0]
    payload = (
        as_cop2(job.payload, compiled.fast_bytes, is_local=is_local) if is_cop2 else job.payload
    )
    weights = job.constants or b"\0"
    arrays = {
        "cmd_data": _npy(f"|S{len(payload)}", (), payload),
        "weight_data": _npy(f"|S{len(weights)}", (), weights),
        "weight_region": _integers(CONSTANTS_REGION),
    }
    for key, region, size_bytes in (
        ("scratch", ARENA_REGION, compiled.arena_bytes),
        ("scratch_fast", FAST_REGION if compiled.fast_bytes else 0, compiled.fast_bytes),
    ):
        arrays[f"{key}_shape"] = _integers([size_bytes])
        arrays[f"{key}_region"] = _integers(region)
        arrays[f"{key}_size"] = _integers(size_bytes)
    states = [index for index in sorted(plan.offsets) if graph.tensors[index].state is not None]
    groups = {"input": graph.inputs, "output": graph.outputs, "variable": states}
    packed = {"input": INPUTS_REGION, "output": OUTPUTS_REGION} if is_local else {}
    for key, indices in groups.items():
        places = (
            edge_places(graph, indices, packed[key])
            if key in packed
            else list(map(plan.place, indices))
        )
        arrays[f"{key}_shape"] = _integers([_six_axes(graph.tensors[i].shape) for i in indices])
        arrays[f"{key}_elem_size"] = _integers([graph.tensors[i].dtype.size_bytes for i in indices])
        arrays[f"{key}_region"] = _integers([region for region, _ in places])
        arrays[f"{key}_offset"] = _integers([offset for _, offset in places])
    for key, indices in groups.items():
        arrays[f"{key}_quantization"] = _quantizations([graph.tensors[i] for i in indices])
    arrays.update(_initial_data([graph.tensors[i] for i in states], job.initial_states))

    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for key, contents in arrays.items():
            entry = zipfile.ZipInfo(f"{key}.npy")  # Dated 1980.
            entry.create_system = 3  # Unix, on any host.
            archive.writestr(entry, contents)
        archive.comment = _record(compiled, source_sha256)
    return file.getvalue()


def _initial_data(states: Sequence[Tensor], stored: Mapping[int | None, bytes]) -> dict[str, bytes]:
    """Return the arrays of the states' first contents, unless those are all zeros."""
    contents = [stored.get(each.state) or reset_value(each).tobytes() for each in states]
    if not any(each.strip(b"\0") for each in contents):
        return {}
    array = np.array(contents)
    return {
        "variable_data": _npy(array.dtype.str, array.shape, array.tobytes()),
        "variable_data_size": _integers(list(map(len, contents))),
    }


def _record(compiled: CompiledModel, source_sha256: str) -> bytes:
    """Return what the format has no key for. In the archive's comment, no script trips over it."""
    model, record = compiled.model, provenance(compiled, source_sha256)
    inexact = {verdict.operator: verdict._asdict() for verdict in compiled.inexact_operators}
    record["inexact_operators"] = list(inexact.values())
    if model.signatures:
        record["signature"] = model.signatures[0].key
    for side in ("inputs", "outputs"):
        tensors = [model.graphs[0].tensors[index] for index in getattr(model.graphs[0], side)]
        record[side] = [(tensor.dtype.value, tensor.shape) for tensor in tensors]
    text = json.dumps(record, separators=(",", ":")).encode()
    return text if len(text) <= _MOST_COMMENT_BYTES else b""


def _only_job(compiled: CompiledModel) -> Linked:
    steps = [step for graph in compiled.graphs for step in graph.steps]
    if len(steps) == len(compiled.graphs) == 1 and isinstance(job := steps[0], NpuJob):
        return Linked(job.payload, compiled.constants[job.constants.start : job.constants.stop], {})
    if linked := link(compiled):
        return linked
    if len({signature.graph for signature in compiled.model.signatures}) > 1:
        keys = ", ".join(repr(signature.key) for signature in compiled.model.signatures)
        raise EthosucError(
            f"the raw format holds one NPU job, but this model has the signatures {keys}. "
            "Choose one with --signature."
        )
    kinds = dict.fromkeys(repr(verdict.operator)[1:-1] for verdict in compiled.cpu_operators)
    cause = f"leaves {', '.join(kinds)} on the CPU" if kinds else f"has {len(steps)} jobs"
    is_edges = kinds and kinds.keys() <= {"QUANTIZE", "DEQUANTIZE"}
    fix = "Try --integer-io, or emit" if is_edges else "Emit"
    raise EthosucError(
        f"the raw format holds one NPU job and nothing else, but this model {cause}. "
        f"{fix} tflite or c instead."
    )


def _six_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    inner = ((1,) * _AXES + shape)[1 - _AXES :]
    return (math.prod(shape[: 1 - _AXES]), *inner)


def _npy(dtype: str, shape: tuple[int, ...], data: bytes) -> bytes:
    header = f"{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}, }}"
    header += " " * (-(len(header) + 11) % 64) + "\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data


def _integers(values: object) -> bytes:
    array = np.array(values, "<i8")
    return _npy("<i8", array.shape, array.tobytes())


def _quantizations(tensors: Sequence[Tensor]) -> bytes:
    """Return an array of dictionaries: a pickle, in text form, of calls to `numpy.array`."""

    def array(items: Sequence[str], dtype: str) -> str:
        return f"cnumpy\narray\n(({''.join(items)}lV{dtype}\ntR"

    def entry(tensor: Tensor) -> str:
        scales, zero_points, _ = tensor.quantization or ((), (), 0)
        kind = ("none", "per_tensor", "per_channel")[min(len(scales), 2)]
        floats = array([f"F{scale!r}\n" for scale in scales], "float32")
        integers = array([f"I{zero_point}\n" for zero_point in zero_points], "int32")
        return f"(Vquant_type\nV{kind}\nVscale\n{floats}Vzero_point\n{integers}d"

    if not tensors:
        return _integers([])
    pickled = array(list(map(entry, tensors)), "object") + "."
    return _npy("|O", (len(tensors),), pickled.encode())
