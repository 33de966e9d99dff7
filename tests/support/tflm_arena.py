"""Tries an arena size for a compiled model in the tflite-micro package."""

import re

from ethosuc.frontends.precompiled import is_npu_operator
from ethosuc.frontends.read import read_model
from ethosuc.graph.model import Operator
from ethosuc.outputs.tflite import write_model
from ethosuc.verify.interpreter import InterpreterError, Session


def header_number(files, macro):
    return int(re.search(rf"#define MODEL_{macro} (\d+)", files["model.h"].decode())[1])


def arena_is_enough(tflite, arena_bytes):
    """The package has no ethos-u kernel, so NEG, which checks and allocates nothing, stands in.

    The real kernel's allocations are set aside: its settings, and two arrays with an entry for each
    operand.
    """
    model = read_model(tflite)
    jobs = [op for graph in model.graphs for op in graph.operators if is_npu_operator(op)]
    graphs = tuple(
        graph._replace(
            operators=tuple(
                Operator("NEG", op.inputs, op.outputs) if is_npu_operator(op) else op
                for op in graph.operators
            )
        )
        for graph in model.graphs
    )
    arrays_bytes = max((16 * len(job.inputs + job.outputs) for job in jobs), default=0)
    left_bytes = arena_bytes - 32 * len(jobs) - arrays_bytes
    try:
        Session("tflm", write_model(model._replace(graphs=graphs)), 0, left_bytes).start([])()
    except InterpreterError:
        return False
    return True
