"""The names under which firmware runs a model: its own, and one for each of its signatures."""

from typing import NamedTuple

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.graph.model import Model, Signature
from ethosuc.graph.uses import called_graphs
from ethosuc.names import c_identifier
from ethosuc.options import Options


class EntryPoint(NamedTuple):
    prefix: str  # Of its C functions and macros.
    graph: int
    signature: Signature | None = None  # None for the plain names, which run the first graph.


def entry_points(model: Model, options: Options) -> list[EntryPoint]:
    """Return the plain entry point, then each signature's if there are several to tell apart.

    One that `--signature` leaves alone keeps its names too, so that its firmware still compiles.
    """
    entries = [EntryPoint(options.name, 0)]
    if options.runtime == "direct" and (options.signature or len(model.signatures) > 1):
        taken = {options.name.upper()}
        for signature in model.signatures:
            prefix = stem = options.name + c_identifier(f"x_{signature.key}").removeprefix("x")
            number = 1
            while prefix.upper() in taken:  # Macros are in upper case.
                number += 1
                prefix = f"{stem}_{number}"
            taken.add(prefix.upper())
            entries.append(EntryPoint(prefix, signature.graph, signature))
    return entries


def jobs_of(compiled: CompiledModel, graph: int) -> list[NpuJob]:
    """Return the NPU jobs of a graph and of all that it may call."""
    graphs = sorted({graph, *called_graphs(compiled.model, [graph])})
    return [step for g in graphs for step in compiled.graphs[g].steps if isinstance(step, NpuJob)]
