"""Whether linked firmware has each model and buffer where its NPU can use it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from ethosuc.errors import EthosucError
from ethosuc.target.reach import ANY_PORT_NOTE, Need, Role, read_notes
from ethosuc.target.types import Board, BoardMemory
from ethosuc.verify.elf import Symbol

_NPU_ALIGNMENT = 16
_LINE_BYTES = 32
_MOST_PADDING_BYTES = 1024
_MODEL_ARRAYS = ("command_stream", "weights", "model")
_WORDS = {"model": "model", "arena": "arena", "fast": "fast memory"}


class Finding(NamedTuple):
    verdict: Literal["ok", "unchecked", "wrong"]
    text: str


def check_firmware(
    symbols: Sequence[Symbol], board: Board | None, own: Mapping[Role, Sequence[str]]
) -> list[Finding]:
    """Judge everything that the NPU uses.

    `board` replaces those that the models were compiled for. `own` names the symbols of buffers
    that the firmware defines without the generated macros.
    """
    needs = _linked(read_notes(symbol.name for symbol in symbols), symbols)
    # Firmware that loads images has no model to tell its needs, and Shared_Sram is the usual mode.
    needs += [
        Need("the firmware", role, int(role == "model"), int(role == "model"), 0, {}, ())
        for role in own
        if own[role] and all(need.role != role for need in needs)
    ]
    if not needs:
        raise EthosucError(
            "the firmware has no model from ethosuc. Link one, with its local symbols kept, or "
            "name the buffers with --arena and give --board."
        )
    any_port = any(symbol.name == ANY_PORT_NOTE for symbol in symbols)
    findings = [
        _judge(need, symbol, alignment, board, any_port)
        for need in needs
        for symbol, alignment in _symbols_of(need, symbols, own.get(need.role, ()))
    ]
    if not own.get("arena") and not any(need.buffers for need in needs if need.role == "arena"):
        advice = "no arena comes from a NAME_DEFINE_MEMORY. Name your own with --arena SYMBOL."
        findings.append(Finding("unchecked", advice))
    return list(dict.fromkeys(findings))


def _linked(needs: Sequence[Need], symbols: Sequence[Symbol]) -> list[Need]:
    """Leave out the models whose header was included, but of which nothing is in use."""
    owners = {need.owner for need in needs if any(_symbols_of(need, symbols, ()))}
    return [need for need in needs if need.owner in owners]


def _symbols_of(
    need: Need, symbols: Sequence[Symbol], own: Sequence[str]
) -> Iterator[tuple[Symbol, int]]:
    """Yield what serves a need, with the alignment that it must have."""
    for array in _MODEL_ARRAYS if need.role == "model" else ():
        yield from ((each, _NPU_ALIGNMENT) for each in _named(symbols, f"{need.owner}_{array}"))
    for name, alignment in need.buffers.items():
        for each in _named(symbols, name):
            # Two files may each have a static buffer of this name, for different models.
            if 0 <= each.size_bytes - need.size_bytes < _MOST_PADDING_BYTES:
                yield each, alignment
    for name in own:
        if not (found := _named(symbols, name)):
            raise EthosucError(f"the firmware has no symbol called {name!r}. Check its spelling.")
        yield from (
            (each, _NPU_ALIGNMENT if need.role == "model" else _LINE_BYTES) for each in found
        )


def _named(symbols: Sequence[Symbol], name: str) -> list[Symbol]:
    """Find a variable under the names that C, C++ and link-time optimisers give to a static one."""
    word = re.escape(name)
    pattern = re.compile(rf"(\w+\.)?{word}(\.[\w.]+)?|_Z\w*{len(name)}{word}E?(_\d+)?(\.[\w.]+)?")
    return [each for each in symbols if name in each.name and pattern.fullmatch(each.name)]


def _judge(
    need: Need, symbol: Symbol, alignment: int, board: Board | None, any_port: bool
) -> Finding:
    what = f"{symbol.name!a} ({need.owner}'s {_WORDS[need.role]}) at {symbol.address:#010x}"
    if symbol.address % alignment:
        return Finding("wrong", f"{what} is not aligned to {alignment} bytes. Use ETHOSUC_ALIGNED.")
    memories = board.memories if board else need.memories
    if not memories:
        return Finding("unchecked", f"{what} is aligned. To check its memory too, give --board.")
    ports = (0, 1) if any_port else board.buses[need.bus].ports if board else (need.port,)
    usable = [
        memory
        for memory in memories
        if set(memory.ports) & set(ports) and (memory.is_writable or need.role == "model")
    ]
    extent = range(symbol.address, symbol.address + max(symbol.size_bytes, 1))
    home = next((m.name for m in memories if any(extent.start in a for a in m.addresses)), None)
    if _covered(extent, usable):
        return Finding("ok", f"{what} is in {home}")
    unknown = [memory.name for memory in usable if not memory.addresses]
    if unknown and home is None:
        text = f"{what} must be in {' or '.join(unknown)}, whose addresses the board does not give."
        return Finding("unchecked", text)
    if any(memory.name == home for memory in usable):
        fault = f"runs past the end of {home}"
    else:
        access = "read" if need.role == "model" else "write"
        port = " or ".join(map(str, ports))
        where = f"in {home}, where" if home else "where"
        fault = f"is {where} the NPU cannot {access} it through port {port}"
    places = ", ".join(map(_described, usable))
    macro = f"ETHOSUC_{need.role.upper()}_SECTION"
    return Finding("wrong", f"{what} {fault}. Move it, with {macro}, to one of: {places}.")


def _covered(extent: range, memories: Sequence[BoardMemory]) -> bool:
    """A buffer may run on from one memory into the next."""
    reached = extent.start
    for part in sorted((a for memory in memories for a in memory.addresses), key=lambda a: a.start):
        reached = part.stop if reached in part else reached
    return reached >= extent.stop


def _described(memory: BoardMemory) -> str:
    starts = " or ".join(f"{part.start:#010x}" for part in memory.addresses)
    return f"{memory.name} at {starts}" if starts else memory.name
