"""Compiles for the flags that change a job's payload format, and which regions it uses."""

import argparse

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.errors import EthosucError
from ethosuc.frontends.read import source_hash
from ethosuc.options import Options
from ethosuc.pipeline import Compilation, compile_model
from ethosuc.target.types import Target

_NOT_FOR_TFLITE_MICRO = (
    "TFLite Micro cannot run this model. Under --separate-io-regions it needs a runtime that packs "
    "each job's inputs into one buffer and its outputs into another, as Arm's for Linux does. For "
    "TFLite Micro, leave the flag out."
)


def compile_for(
    given: argparse.Namespace, model_bytes: bytes, target: Target, options: Options
) -> Compilation:
    """`options.emit` has the output format that `given` names, and may have reports too."""
    if given.cop_format == "COP1" and not given.separate_persistent_region:
        return compile_model(model_bytes, target, options)
    reports = tuple(kind for kind in options.emit if kind != given.output_format)
    if given.separate_io_regions:
        # The runtime packs the two regions, so no alignment of ours would hold.
        options = options._replace(separate_io=True, runtime="direct", tensor_alignment=None)
    files, warnings, compiled = compile_model(model_bytes, target, options._replace(emit=reports))
    if compiled.adopted:
        raise EthosucError(
            "the model is already compiled, so its payload format and regions cannot change. "
            "Give its source model."
        )
    if given.output_format == "raw":
        name, data = "npz", _raw(given, compiled, options, source_hash(model_bytes))
    else:
        name, data = "tflite", _tflite(given, compiled, options, source_hash(model_bytes))
        if given.separate_io_regions and not _suits_tflite_micro(compiled):
            warnings += (_NOT_FOR_TFLITE_MICRO,)
    return Compilation({**files, f"{options.name}.{name}": data}, warnings, compiled)


def _suits_tflite_micro(compiled: CompiledModel) -> bool:
    """It gives a job's first two tensors as regions 3 and 4, where they lie in its arena."""
    return all(
        len(job.inputs) == len(job.outputs) == 1
        and plan.regions.keys() >= {*job.inputs, *job.outputs}
        for plan in compiled.graphs
        for job in plan.steps
        if isinstance(job, NpuJob)
    )


def _raw(
    given: argparse.Namespace, compiled: CompiledModel, options: Options, source_sha256: str
) -> bytes:
    from ethosuc.npu.generation import generation_for
    from ethosuc.outputs.raw import render_raw
    from ethosuc.outputs.regions import with_local_edges, with_persistent_region

    generation = generation_for(compiled.target, options.cautious)
    if given.separate_io_regions:
        compiled = with_local_edges(compiled, generation)
    if given.separate_persistent_region:
        compiled = with_persistent_region(compiled, generation)
    return render_raw(
        compiled,
        source_sha256,
        is_cop2=given.cop_format == "COP2",
        is_local=given.separate_io_regions,
    )


def _tflite(
    given: argparse.Namespace, compiled: CompiledModel, options: Options, source_sha256: str
) -> bytes:
    from ethosuc.npu.generation import generation_for
    from ethosuc.npu.payload import as_cop2
    from ethosuc.outputs.regions import with_local_jobs
    from ethosuc.outputs.tflite import write_model
    from ethosuc.outputs.tflite.deployable import deployable_model

    def wrapped(job: NpuJob) -> NpuJob:
        payload = as_cop2(job.payload, compiled.fast_bytes, is_local=given.separate_io_regions)
        return job._replace(payload=payload)

    if given.separate_io_regions:
        compiled = with_local_jobs(compiled, generation_for(compiled.target, options.cautious))
    graphs = tuple(
        plan._replace(steps=tuple(wrapped(s) if isinstance(s, NpuJob) else s for s in plan.steps))
        for plan in compiled.graphs
    )
    model = deployable_model(compiled._replace(graphs=graphs), source_sha256, options.runtime)
    return write_model(model)
