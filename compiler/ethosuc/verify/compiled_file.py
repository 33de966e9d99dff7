"""The parts of a compiled .tflite, whichever compiler made it."""

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.frontends.precompiled import (
    NPU_OPERATOR,
    PLAN_METADATA,
    PROVENANCE_METADATA,
    UNPLANNED,
    is_compiled,
    is_npu_operator,
    offline_plan,
    scratch_operands,
)
from ethosuc.frontends.read import read_model
from ethosuc.graph.attributes import Custom
from ethosuc.graph.model import Model, Operator
from ethosuc.placement.types import Verdict

PAYLOAD, CONSTANTS, SCRATCH, FAST, FIRST_TENSOR = range(5)  # An ethos-u operator's inputs.
NPU_OPTIONS = b"\x01\x04\x01"  # The FlexBuffer integer 1.

Key = tuple[int, int]  # A graph, and one of its tensors or operators.


class PlanError(EthosucError):
    """A compiled model's memory plan would give wrong results."""


OnHazard = Callable[[str], None]  # Is told of a fault after which the model can still be run.


def report_hazard(on_hazard: OnHazard | None, fault: str) -> None:
    """Refuse a fault of the file, unless there is someone to tell."""
    if on_hazard is None:
        raise PlanError(fault)
    on_hazard(fault)


def read_compiled(data: bytes, name: str) -> Model:
    model = read_model(data)
    check_compiled(model, data, name)
    return model


def check_compiled(model: Model, data: bytes, name: str, on_hazard: OnHazard | None = None) -> None:
    if (
        not is_compiled(model)
        and not {PLAN_METADATA, PROVENANCE_METADATA} & dict(model.metadata).keys()
    ):
        raise EthosucError(
            f"{name} is not compiled: it has no ethos-u operator. Give the .tflite or .npz that "
            "`ethosuc compile` writes, or a .pte."
        )
    for fault in _operator_faults(model, data):
        report_hazard(on_hazard, fault)


def npu_operators(model: Model) -> dict[Key, Operator]:
    return {
        (g, index): operator
        for g, graph in enumerate(model.graphs)
        for index, operator in enumerate(graph.operators)
        if is_npu_operator(operator)
    }


def payloads_of(model: Model) -> list[bytes]:
    """Return one for each of `npu_operators`."""
    payloads = []
    for (g, index), operator in npu_operators(model).items():
        scratch_operands(model.graphs[g], index)  # Refuses an operator that lacks an operand.
        data = model.graphs[g].tensors[operator.inputs[PAYLOAD]].data
        assert data is not None
        payloads.append(data.tobytes())
    return payloads


def _operator_faults(model: Model, file: bytes) -> Iterator[str]:
    """Yield what TFLite Micro or the driver would refuse. They use buffers where they lie."""
    start = np.frombuffer(file, np.uint8).ctypes.data
    for (g, _), operator in npu_operators(model).items():
        if operator.attributes != Custom(NPU_OPERATOR, NPU_OPTIONS):
            yield (
                "TFLite Micro would refuse the model: an ethos-u operator's options are not the "
                "FlexBuffer integer 1. Compile the source model again."
            )
        for index in operator.inputs[:SCRATCH]:
            tensor = model.graphs[g].tensors[index]
            offset = -1 if tensor.data is None else tensor.data.ctypes.data - start
            if 0 <= offset < len(file) and offset % 16:
                yield (
                    f"the driver would refuse the model: '{tensor.name}' lies at byte {offset} of "
                    "the file, which is no multiple of 16. Compile the source model again."
                )


def fast_tensors(model: Model) -> set[Key]:
    """Without fast memory, an operator names its scratch tensor twice."""
    return {
        (graph, operator.inputs[FAST])
        for (graph, _), operator in npu_operators(model).items()
        if operator.inputs[FAST] != operator.inputs[SCRATCH]
    }


def planned_offsets(model: Model) -> dict[Key, int]:
    """Return the arena offset of each tensor that has one."""
    if not is_compiled(model) and PLAN_METADATA not in dict(model.metadata):
        return {}
    return {
        (g, t): offset
        for g, offsets in enumerate(offline_plan(model))
        for t, offset in enumerate(offsets)
        if offset != UNPLANNED and model.graphs[g].tensors[t].data is None
    }


def provenance_of(model: Model) -> dict[str, Any]:
    """Return what our compiler recorded in the file; nothing, for another compiler's."""
    data = dict(model.metadata).get(PROVENANCE_METADATA)
    if data is None:
        return {}
    with contextlib.suppress(ValueError):
        match json.loads(data):
            case {"target": {**target}, "inexact_operators": [*verdicts]} as record if all(
                isinstance(verdict, dict) and verdict.keys() >= {*Verdict._fields}
                for verdict in verdicts
            ) and all(isinstance(value, str | int | float) for value in target.values()):
                return dict(record)
    raise EthosucError(
        f"the model's '{PROVENANCE_METADATA}' metadata is damaged. Compile the source model again."
    )
