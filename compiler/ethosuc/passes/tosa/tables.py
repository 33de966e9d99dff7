"""Any calculation on the elements of one 8-bit tensor is a table of 256 entries."""

from collections.abc import Container, Sequence

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Operator
from ethosuc.graph.tosa import Operand, Tosa
from ethosuc.numerics.lookup import Lookup, identity
from ethosuc.passes.lookups import lookup_of
from ethosuc.passes.tosa.draft import Draft, settings_of
from ethosuc.passes.tosa.evaluate import ELEMENTWISE, evaluate


def make_tables(draft: Draft) -> None:
    operators = draft.live()
    narrow = {index for index, tensor in enumerate(draft.tensors) if tensor.dtype is DType.INT8}
    # A tensor that must exist in any case starts chains of its own, and spares its root.
    longest = chains_of(draft, operators, narrow, ())
    kept = {index for each in operators if each.outputs[0] not in longest for index in each.inputs}
    kept = narrow & {*kept, *draft.outputs}
    chains = chains_of(draft, operators, narrow, kept)

    looked_up: set[int] = set()  # The chains that hold a TABLE.
    for operator in operators:
        links = [index for index in operator.inputs if index not in kept]
        if operator.kind == "tosa.TABLE" or not looked_up.isdisjoint(links):
            looked_up.update(chains.keys() & operator.outputs)

    needed, tables = set(draft.outputs), {}
    for operator in reversed(operators):
        tensor = operator.outputs[0]
        if tensor not in needed:
            continue
        chain, dtype = chains.get(tensor), draft.tensors[tensor].dtype
        # A table of int32 takes 1 KiB, which a few rescales do not repay.
        pays = dtype.size_bytes == 1 or (dtype is DType.INT32 and tensor in looked_up)
        if chain and chain.steps > 1 and pays and operator.kind != "RESHAPE":
            tables[tensor] = chain
            needed.add(chain.root)
        else:
            needed.update(operator.inputs)
    for tensor, chain in tables.items():
        out = draft.tensors[tensor]
        x = draft.reshaped(tensor, chain.root, out.shape)
        entries = draft.constant(tensor, chain.values, out.dtype)
        draft.write(tensor, "tosa.TABLE", x, entries, settings=Tosa((Operand(), Operand())))


def chains_of(
    draft: Draft,
    operators: Sequence[Operator],
    roots: Container[int],
    fresh: Container[int],
    limits: tuple[int, int] = (-128, 127),
) -> dict[int, Lookup[int]]:
    """Return, by tensor, the results that are functions of one of the `roots`.

    The roots' values lie within `limits`. No chain goes on through a tensor in `fresh`.
    """
    chains: dict[int, Lookup[int]] = {}

    def known(index: int) -> Lookup[int] | None:
        if index in chains and index not in fresh:
            return chains[index]
        return identity(index, *limits) if index in roots else None

    for operator in operators:
        if operator.kind == "RESHAPE":
            chain = known(operator.inputs[0])
        elif operator.kind in ELEMENTWISE and len(settings_of(operator).result.scales) == 1:
            chain = lookup_of(operator, draft.tensors, known, evaluate)
        else:
            continue
        if chain:
            chains[operator.outputs[0]] = chain
    return chains
