"""A model that takes its input by rows, as an interpreter must run it: with that input whole.

The jobs and their plan stay as they are. Each band is sliced from the input, which lies wherever
the interpreter puts it, so the file is right but saves no memory.
"""

import math

import numpy as np

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.graph.attributes import Rows
from ethosuc.graph.model import Operator, RowFeed, Tensor
from ethosuc.passes.editor import Editor


def with_whole_input(compiled: CompiledModel, feed: RowFeed) -> CompiledModel:
    """Return the model with a SLICE for each READ_ROWS."""
    model, plan = compiled.model, compiled.graphs[0]
    editor = Editor(model.graphs[0])
    band = next(
        s.outputs[0] for s in plan.steps if isinstance(s, Operator) and s.kind == "READ_ROWS"
    )
    rows = _as_rows(editor, feed, editor.tensors[band])
    steps = (*editor.operators, *(_sliced(editor, rows, step) for step in plan.steps))
    return compiled._replace(
        model=model._replace(graphs=(editor.finish(), *model.graphs[1:]), row_feed=None),
        graphs=(plan._replace(steps=steps), *compiled.graphs[1:]),
    )


def _as_rows(editor: Editor, feed: RowFeed, band: Tensor) -> int:
    """Return the input as a matrix that has a band's type, and a row for each of its rows."""
    index, source = feed.source, editor.tensors[feed.source]
    outer, rows = math.prod(source.shape[: feed.axis]), source.shape[feed.axis]
    inner = source.elements // (outer * rows)
    if source.dtype is not band.dtype:
        index = editor.emit("QUANTIZE", (index,), editor.derive(index, band))
    if outer > 1:
        stacked = editor.derive(index, band, shape=(outer, rows, inner))
        order = editor.constant("order", np.array([1, 0, 2], np.int32))
        turned = editor.derive(index, band, shape=(rows, outer, inner))
        index = editor.emit("TRANSPOSE", (editor.emit("RESHAPE", (index,), stacked), order), turned)
    return editor.emit("RESHAPE", (index,), editor.derive(index, band, shape=(rows, outer * inner)))


def _sliced(editor: Editor, rows: int, step: NpuJob | Operator) -> NpuJob | Operator:
    if isinstance(step, NpuJob) or not isinstance(step.attributes, Rows):
        return step
    own, band = step.attributes.rows, step.outputs[0]
    if len(own) == editor.tensors[rows].shape[0]:
        return Operator("RESHAPE", (rows,), (band,))
    begin = editor.constant("begin", np.array([own.start, 0], np.int32))
    size = editor.constant("size", np.array(editor.tensors[band].shape, np.int32))
    return Operator("SLICE", (rows, begin, size), (band,))
