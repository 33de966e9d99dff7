"""Reads what ExecuTorch's Ethos-U back end stores for a delegate: a raw job, as named blocks."""

import struct
from collections.abc import Mapping

from ethosuc.errors import EthosucError
from ethosuc.frontends.flatbuffer import damaged
from ethosuc.frontends.shipped.job import (
    PERSISTENT_REGION,
    RawJob,
    RawTensor,
    checked,
    untyped_tensor,
)
from ethosuc.graph.dtype import DType

_FIRST_BLOCK, _LAST_BLOCK = "vela_bin_stream", "vela_end_stream"
_HEADER = struct.Struct("<16sIB11x")  # The name, the size, and whether the contents are a key.
_TENSOR = struct.Struct("<9i")  # Six axes, the size of an element, the offset and the region.
_TARGET_FLAGS = {"--system-config": "system_config", "--memory-mode": "memory_mode"}


def is_ethos_u_delegate(data: memoryview) -> bool:
    return data[: len(_FIRST_BLOCK)] == _FIRST_BLOCK.encode()


def read_delegate(data: memoryview, flags: str, named: Mapping[str, memoryview]) -> RawJob:
    """`flags` are those that the compiler was given, and `named` is the program's shared data."""
    blocks = _blocks(data, named)
    if "scratch_data" in blocks:
        raise EthosucError(
            "the program is from an ExecuTorch before 1.0, whose delegates are not read\n"
            "Export it again with a later release."
        )
    for name in ("cmd_data", "weight_data", "scratch_size", "inputs", "outputs"):
        if name not in blocks:
            raise damaged(f"an Ethos-U delegate has no {name}")
    settings = dict(word.partition("=")[::2] for word in flags.split())
    target = {key: settings[flag] for flag, key in _TARGET_FLAGS.items() if flag in settings}
    job = RawJob(
        bytes(blocks["cmd_data"]),
        bytes(blocks["weight_data"]),
        int.from_bytes(blocks["scratch_size"][:4], "little"),
        None,
        _tensors(blocks["inputs"]),
        _tensors(blocks["outputs"]),
        _state(blocks),
        {"target": target, "inexact_operators": []},
    )
    return checked(job)


def _blocks(data: memoryview, named: Mapping[str, memoryview]) -> dict[str, memoryview]:
    blocks: dict[str, memoryview] = {}
    position = 0
    while _LAST_BLOCK not in blocks:
        if position + _HEADER.size > len(data):
            raise damaged("an Ethos-U delegate is cut short, or holds a wrong size")
        name, size_bytes, is_key = _HEADER.unpack_from(data, position)
        position += _HEADER.size
        contents = data[position : position + size_bytes]
        position += size_bytes + -size_bytes % 16
        key = name.partition(b"\0")[0].decode("latin-1")
        blocks[key] = _shared(contents, named) if is_key else contents
    return blocks


def _shared(key: memoryview, named: Mapping[str, memoryview]) -> memoryview:
    contents = named.get(bytes(key).decode("latin-1"))
    if contents is None:
        raise EthosucError(
            "an Ethos-U delegate keeps its commands or weights in a .ptd file, which is not read\n"
            "To examine the program, export it without external_block_placements."
        )
    return contents


def _tensors(block: memoryview) -> tuple[RawTensor, ...]:
    if len(block) != 4 + int.from_bytes(block[:4], "little") * _TENSOR.size:
        raise damaged("an Ethos-U delegate's list of tensors has the wrong size")
    return tuple(
        untyped_tensor(axes, element_bytes, region, offset)
        for *axes, element_bytes, offset, region in _TENSOR.iter_unpack(block[4:])
    )


def _state(blocks: Mapping[str, memoryview]) -> tuple[RawTensor, ...]:
    """Return the persistent region as one variable. The runtime clears it, or copies an image."""
    if "persistent_size" not in blocks:
        return ()
    size_bytes = int.from_bytes(blocks["persistent_size"][:4], "little")
    image = bytes(blocks.get("persistent_init", b""))
    if len(image) not in (0, size_bytes):
        raise damaged("an Ethos-U delegate's first state does not fill its region")
    return (RawTensor(DType.INT8, (size_bytes,), PERSISTENT_REGION, 0, first_value=image),)
