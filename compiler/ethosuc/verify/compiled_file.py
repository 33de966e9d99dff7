"""The parts of a compiled .tflite, whichever compiler made it."""

import json
from typing import Any

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.frontends.precompiled import (
    PLAN_METADATA,
    PROVENANCE_METADATA,
    is_compiled,
    is_npu_operator,
)
from ethosuc.frontends.read import read_model
from ethosuc.graph.model import Model, Operator

PAYLOAD, CONSTANTS, SCRATCH, FAST, FIRST_TENSOR = range(5)  # An ethos-u operator's inputs.

Key = tuple[int, int]  # A graph, and one of its tensors or operators.


class PlanError(EthosucError):
    """A compiled model's memory plan would give wrong results."""


def read_compiled(data: bytes, name: str) -> Model:
    model = read_model(data)
    if (
        not is_compiled(model)
        and not {PLAN_METADATA, PROVENANCE_METADATA} & dict(model.metadata).keys()
    ):
        raise EthosucError(
            f"{name} is not compiled: it has no ethos-u operator. Give the .tflite that "
            "`ethosuc compile` writes."
        )
    return model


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
    for (graph, _), (_, inputs, *_) in npu_operators(model).items():
        data = model.graphs[graph].tensors[inputs[PAYLOAD]].data if inputs[SCRATCH:] else None
        if data is None:
            raise EthosucError(
                "an ethos-u operator lacks its command stream, constants or scratch tensor. "
                "Compile the source model again."
            )
        payloads.append(data.tobytes())
    return payloads


def fast_tensors(model: Model) -> set[Key]:
    """Without fast memory, an operator names its scratch tensor twice."""
    return {
        (graph, operator.inputs[FAST])
        for (graph, _), operator in npu_operators(model).items()
        if operator.inputs[FAST:] and operator.inputs[FAST] != operator.inputs[SCRATCH]
    }


def planned_offsets(model: Model) -> dict[Key, int]:
    """Return the arena offset of each tensor that has one."""
    plan = dict(model.metadata).get(PLAN_METADATA)
    if plan is None:
        return {}
    keys = [(g, t) for g, graph in enumerate(model.graphs) for t in range(len(graph.tensors))]
    words = np.frombuffer(plan, "<i4", len(plan) // 4).tolist()
    if words[2:3] != [len(keys)] or len(words) < 3 + len(keys):
        raise PlanError(
            f"the {PLAN_METADATA} metadata does not hold one offset for each of the {len(keys)} "
            "tensors, so TFLite Micro would reject the model. Compile the source model again."
        )
    return {
        (g, t): offset
        for (g, t), offset in zip(keys, words[3:], strict=False)
        if offset >= 0 and model.graphs[g].tensors[t].data is None
    }


def provenance_of(model: Model) -> dict[str, Any]:
    """Return what our compiler recorded in the file; nothing, for another compiler's."""
    try:
        record = json.loads(dict(model.metadata).get(PROVENANCE_METADATA, b"{}"))
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}
