"""The passes, in the order they run. One that few models need is loaded only for those."""

from collections.abc import Callable

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.model import Graph, Model
from ethosuc.graph.semantics.errata import erratum_for
from ethosuc.options import VARIABLE_KINDS, Options, forced_kinds
from ethosuc.passes.dead_channels import drop_dead_channels
from ethosuc.passes.dead_code import remove_dead_operators
from ethosuc.passes.duplicates import merge_duplicates
from ethosuc.passes.fold import fold_constants, widen_int4_weights
from ethosuc.passes.integer_io import drop_float_edges


def simplify(model: Model, options: Options, can_scatter: bool = False) -> Model:
    """`can_scatter` says that the NPU writes rows at indices that it has computed."""
    if model.is_tosa:
        from ethosuc.passes.tosa.fuse import fuse_tosa

        model = fuse_tosa(model, can_scatter)
    if len(model.graphs) > 1 and _has_kind(model, "STABLEHLO_COMPOSITE"):
        from ethosuc.passes.composites import inline_composites

        model = inline_composites(model)
    if any(tensor.state is not None for graph in model.graphs for tensor in graph.tensors):
        from ethosuc.passes.state_access import isolate_state

        model = _each(model, isolate_state)
    model = _each(model, widen_int4_weights)
    if len(model.graphs) > 1 or any(
        each.kind == "VAR_HANDLE" for each in model.graphs[0].operators
    ):
        from ethosuc.passes.crossings import check_crossings

        check_crossings(model)
    if any(map(_needs_restating, model.graphs)):
        from ethosuc.passes.restate import restate

        model = _each(model, restate)
    if forced := forced_kinds(options):
        model = _rewrite_all_but(forced, model, options)
    else:
        model = _rewrite(model)
    if options.integer_io:
        model = _each(drop_float_edges(model), remove_dead_operators)
    return model


def _rewrite_all_but(forced: frozenset[str], model: Model, options: Options) -> Model:
    from ethosuc.passes.forced import hide_operators, reveal_operators
    from ethosuc.passes.variables import back_variables_with_state

    model = reveal_operators(_rewrite(hide_operators(model, forced)), forced)
    # An interpreter finds memory for variables itself, but the generated C has only the arena.
    if forced >= VARIABLE_KINDS and options.runtime == "direct":
        model = back_variables_with_state(model)
    return model


def _rewrite(model: Model) -> Model:
    kinds = {operator.kind for graph in model.graphs for operator in graph.operators}
    model = _each(model, fold_constants)
    if "VAR_HANDLE" in kinds:
        from ethosuc.passes.variables import variables_to_state

        model = variables_to_state(model)
    if "BATCH_TO_SPACE_ND" in kinds:
        from ethosuc.passes.dilation import restore_dilations

        model = _each(model, restore_dilations)
    if kinds & {"IF", "WHILE"}:
        from ethosuc.passes.control_flow import narrow_boundaries

        model = _each(narrow_boundaries(model), fold_constants)
    if any(map(_has_detour, model.graphs)):
        from ethosuc.passes.tables import tabulate

        model = _each(model, tabulate)
    if "QUANTIZE" in kinds and kinds & {"CAST", "EMBEDDING_LOOKUP", "GATHER", "GATHER_ND"}:
        from ethosuc.passes.float_lookups import quantise_lookups

        model = _each(model, quantise_lookups)
    model = _each(_each(model, remove_dead_operators), merge_duplicates)
    return _each(model, drop_dead_channels)


def _each(model: Model, rewrite: Callable[[Graph], Graph]) -> Model:
    return model._replace(graphs=tuple(map(rewrite, model.graphs)))


def _has_kind(model: Model, kind: str) -> bool:
    return any(operator.kind == kind for graph in model.graphs for operator in graph.operators)


def _needs_restating(graph: Graph) -> bool:
    nodes = (BoundOperator(graph, operator) for operator in graph.operators)
    return any(erratum_for(node, only_restating=True) for node in nodes)


def _has_detour(graph: Graph) -> bool:
    widened = {each.outputs[0] for each in graph.operators if each.kind in ("CAST", "DEQUANTIZE")}
    return any(not widened.isdisjoint(each.inputs) for each in graph.operators)
