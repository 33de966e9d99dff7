"""Compares a compiled model, run in the simulator, with its source in a reference interpreter."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.frontends.precompiled import is_compiled
from ethosuc.frontends.read import read_model, source_hash
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Model, Tensor
from ethosuc.simulator.job import Progress
from ethosuc.simulator.layout import Array
from ethosuc.simulator.meaning import Meaning
from ethosuc.verify.as_compiled import source_as_compiled
from ethosuc.verify.compiled_file import check_compiled, provenance_of
from ethosuc.verify.interpreter import Engine, InterpreterError
from ethosuc.verify.reference import Call, start_reference
from ethosuc.verify.run import Runner, part_of
from ethosuc.verify.stimuli import make_inputs

STATELESS_INFERENCES = 4
STATEFUL_INFERENCES = 16


class OutputResult(NamedTuple):
    """One output over all inferences. Differences are in the compiled model's own units."""

    name: str
    values: int
    differing: int
    largest_difference: float
    first_difference: str  # Empty if there is none.
    varies: bool  # If the reference always gave the same, the comparison shows little.


class Verification(NamedTuple):
    reference: str
    accelerator: str  # Empty if nothing runs on an NPU.
    jobs: int
    inferences: int
    outputs: tuple[OutputResult, ...]
    assumptions: tuple[str, ...]  # Uses of the NPU that no stream known to work confirms.
    stated_bounds: tuple[str, ...]  # The operators that our compiler says are not exact.
    other_source: bool  # The compiled model records the hash of another source.

    @property
    def exact(self) -> bool:
        return not any(output.differing for output in self.outputs)


class _Entry(NamedTuple):
    """A graph that a caller can run, by its index in each model."""

    source: int
    compiled: int


def verify(
    source: bytes,
    compiled: bytes,
    *,
    inferences: int | None = None,
    seed: int = 0,
    inputs: Sequence[Sequence[Array]] | None = None,
    reference: Engine | None = None,
    meanings: Sequence[Meaning | None] = (),
    progress: Progress | None = None,
) -> Verification:
    """Raise for a hazard, or for models that do not belong together; report differences.

    `inputs` replaces the made-up ones: for each inference, arrays for the compiled model.
    """
    is_same_file, digest = source == compiled, source_hash(source)
    with _naming("COMPILED"):
        compiled_model = read_model(compiled)
    with _naming("SOURCE"):
        source = source_as_compiled(source, compiled_model)
        models = read_model(source), compiled_model
    if is_same_file or (is_compiled(models[0]) and not is_compiled(models[1])):
        raise EthosucError(
            "SOURCE and COMPILED are the same file, or in the wrong order. Give the model that was "
            "compiled, then the .tflite that was made from it."
        )
    check_compiled(models[1], compiled, "COMPILED")
    entries = _entries(*models)
    if inferences is None:
        inferences = STATEFUL_INFERENCES if _has_state(models[0]) else STATELESS_INFERENCES

    def attempt(positive: bool) -> Verification:
        calls = [(entries[0], each) for each in inputs or ()] or [
            (entry, _made_up(models, entry, inference, seed, positive))
            for inference in range(inferences)
            for entry in entries
        ]
        runner = Runner(models[1], meanings, reference)
        return _compare(source, digest, models, calls, runner, reference, progress)

    try:
        return attempt(positive=False)
    except InterpreterError as refusal:
        if inputs:
            raise
        try:
            return attempt(positive=True)
        except InterpreterError:
            raise refusal from None


@contextmanager
def _naming(role: str) -> Iterator[None]:
    try:
        yield
    except EthosucError as error:
        raise EthosucError(f"{role}: {error}") from None


def _compare(
    source: bytes,
    digest: str,
    models: tuple[Model, Model],
    calls: Sequence[tuple[_Entry, Sequence[Array]]],
    runner: Runner,
    engine: Engine | None,
    progress: Progress | None,
) -> Verification:
    source_calls = []
    for entry, inputs in calls:
        pairs = _edges(models, entry, "inputs")
        values = [_as_source(value, *pair) for value, pair in zip(inputs, pairs, strict=True)]
        source_calls.append(Call(entry.source, values))
    wait = start_reference(source, models[0], source_calls, engine)
    actual = [
        runner.invoke(inputs, entry.compiled, part_of(progress, number, len(calls)))
        for number, (entry, inputs) in enumerate(calls)
    ]
    reference, expected = wait()
    outputs = []
    entries = dict.fromkeys(entry for entry, _ in calls)
    for entry in entries:
        numbers = [number for number, call in enumerate(calls) if call[0] == entry]
        for index, pair in enumerate(_edges(models, entry, "outputs")):
            wanted = [_as_compiled(expected[number][index], *pair) for number in numbers]
            outputs.append(_result(pair[0].name, wanted, [actual[n][index] for n in numbers]))
    jobs = runner.jobs
    assumptions = {what: where for job in jobs[::-1] for what, where in job.assumptions.items()}
    record = provenance_of(models[1])
    return Verification(
        reference,
        jobs[0].accelerator.name if jobs else "",
        len(jobs),
        len(calls) // len(entries),
        tuple(outputs),
        tuple(f"{what} ({where})" for what, where in sorted(assumptions.items())),
        tuple(
            "{operator} '{name}': {constraint} ({detail})".format_map(verdict)
            for verdict in record.get("inexact_operators", ())
        ),
        record.get("source_sha256", digest) != digest,
    )


def _result(name: str, expected: Sequence[Array], actual: Sequence[Array]) -> OutputResult:
    differing, largest, first = 0, 0.0, ""
    for inference, (wanted, got) in enumerate(zip(expected, actual, strict=True)):
        if wanted.size != got.size:
            raise EthosucError(f"output '{name}' has {got.size} values, not {wanted.size}")
        wanted = wanted.reshape(got.shape)
        wrong = np.atleast_1d((wanted != got) & ((wanted == wanted) | (got == got)))  # NaN is NaN.
        if wrong.any():
            wanted, got = np.atleast_1d(wanted, got)
            differing += int(wrong.sum())
            gaps = np.abs(wanted[wrong].astype(np.float64) - got[wrong])
            largest = max(largest, float(np.nan_to_num(gaps, nan=np.inf).max()))
            at = tuple(np.argwhere(wrong)[0].tolist())
            first = (
                first or f"inference {inference} gives {got[at]} at {list(at)}, not {wanted[at]}"
            )
    varies = len(expected) == 1 or len({value.tobytes() for value in expected}) > 1
    return OutputResult(name, sum(each.size for each in actual), differing, largest, first, varies)


def _entries(source: Model, compiled: Model) -> list[_Entry]:
    graphs = {signature.key: signature.graph for signature in compiled.signatures}
    entries = {0: _Entry(0, 0)}
    for key, graph, _, _ in source.signatures:
        if graph not in entries:
            if key not in graphs:
                raise _mismatch(f"COMPILED has no signature '{key}'")
            entries[graph] = _Entry(graph, graphs[key])
    for entry in entries.values():
        for side in ("inputs", "outputs"):
            for wanted, got in _edges((source, compiled), entry, side):
                _check_edge(wanted, got, side[:-1])
    return list(entries.values())


def _edges(models: tuple[Model, Model], entry: _Entry, side: str) -> list[tuple[Tensor, Tensor]]:
    """Pair each of the source's inputs, or outputs, with the compiled model's."""
    graphs = [model.graphs[index] for model, index in zip(models, entry, strict=True)]
    wanted, got = ([graph.tensors[index] for index in getattr(graph, side)] for graph in graphs)
    if len(wanted) != len(got):
        raise _mismatch(f"SOURCE has {len(wanted)} {side} and COMPILED has {len(got)}")
    return list(zip(wanted, got, strict=True))


def _check_edge(source: Tensor, compiled: Tensor, side: str) -> None:
    same_type = source.dtype is compiled.dtype or _dropped_float(source, compiled)
    if not same_type or source.elements != compiled.elements:
        raise _mismatch(
            f"the {side} '{source.name}' is {source.dtype.value}{list(source.shape)} in SOURCE and "
            f"{compiled.dtype.value}{list(compiled.shape)} in COMPILED"
        )
    scales = [(each.scale, each.zero_point) for each in (source, compiled) if each.quantization]
    if len(set(scales)) > 1 and not _dropped_float(source, compiled):
        raise _mismatch(f"the {side} '{source.name}' is quantised differently in each")


def _mismatch(cause: str) -> EthosucError:
    return EthosucError(f"COMPILED was not made from SOURCE: {cause}. Check the two file names.")


def _dropped_float(source: Tensor, compiled: Tensor) -> bool:
    """Return whether `--integer-io` took a QUANTIZE or a DEQUANTIZE off this edge."""
    integer = compiled.dtype in (DType.INT8, DType.UINT8, DType.INT16)
    return source.dtype is DType.FLOAT32 and integer and compiled.quantization is not None


def _made_up(
    models: tuple[Model, Model], entry: _Entry, inference: int, seed: int, positive: bool
) -> list[Array]:
    # Only the source shows what an input is used for.
    values = make_inputs(models[0].graphs[entry.source], inference, seed, positive=positive)
    pairs = _edges(models, entry, "inputs")
    return [_as_compiled(value, *pair) for value, pair in zip(values, pairs, strict=True)]


def _as_source(value: Array, source: Tensor, compiled: Tensor) -> Array:
    if _dropped_float(source, compiled):
        value = np.array((value.astype(np.float64) - compiled.zero_point) * compiled.scale, "f4")
    return value.reshape(source.shape)


def _as_compiled(value: Array, source: Tensor, compiled: Tensor) -> Array:
    if not _dropped_float(source, compiled):
        return value
    steps = np.rint(value.astype(np.float64) / compiled.scale) + compiled.zero_point
    dtype = compiled.dtype
    return np.array(np.clip(steps, dtype.minimum, dtype.maximum), dtype.value)


def _has_state(model: Model) -> bool:
    return any(
        tensor.state is not None or tensor.dtype is DType.RESOURCE
        for graph in model.graphs
        for tensor in graph.tensors
    )
