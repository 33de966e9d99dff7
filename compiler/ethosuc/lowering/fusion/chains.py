"""Hands results straight to the elementwise primitives that follow, where the NPU can."""

from ethosuc.lowering.fusion.uses import Uses
from ethosuc.lowering.view import covers
from ethosuc.npu.primitives import CHAINED, TRANSFER_OPS, Op, Primitive, View

_UNCHAINABLE = frozenset(
    (Op.PASS, *TRANSFER_OPS, Op.ARG_MAX, Op.RESIZE_BILINEAR, Op.RESIZE_NEAREST)
)
_MAX_READS = 3
_TABLE_MEMORY_BYTES = 2048


def form_chains(uses: Uses, max_links: int) -> None:
    for position in uses.positions():
        link = uses.steps[position]
        if isinstance(link, Primitive) and link.op.is_elementwise and not link.chain:
            # The latest producer is tried first, since joining it moves the least work.
            views = [view for view in link.reads if len(uses.writers[view.buffer]) == 1]
            for view in sorted(views, key=lambda view: -min(uses.writers[view.buffer])):
                if _join(uses, position, link, view, max_links):
                    break


def _join(uses: Uses, position: int, link: Primitive, view: View, max_links: int) -> bool:
    buffer = view.buffer
    if uses.readers[buffer] != {position}:
        return False
    (at,) = uses.writers[buffer]
    head = uses.steps[at]
    if not isinstance(head, Primitive) or head.op in _UNCHAINABLE or len(head.chain) >= max_links:
        return False
    result, reads = head.writes, uses.inputs[at]
    others = [each for each in link.reads if each.buffer != buffer]
    if not (
        len(reads) + len(others) <= _MAX_READS
        and all(_may_follow(head, link, other) for other in others)
        and len(link.reads) == len(others) + 1  # No known link takes both operands from the chain.
        and uses.is_private(buffer)
        and covers(result, uses.buffers[buffer])
        and result.shape == link.ofm.shape
        and result.dtype.size_bytes <= 4
        and head.reorder == link.reorder == "HWC"
        and view.geometry == result.geometry
        and _tables_fit([head, *head.chain, link])
    ):
        return False
    # The head moves to the link's place, so what it reads must stay as it is until then.
    for read in reads:
        if read == link.ofm.buffer:
            return False
        for writer in uses.writers[read]:
            if at < writer < position:
                return False
    a, b = (
        x._replace(buffer=CHAINED) if isinstance(x, View) and x.buffer == buffer else x
        for x in (link.ifm, link.ifm2)
    )
    assert a is not None
    link, handed = link._replace(ifm=a, ifm2=b), result._replace(buffer=CHAINED)
    if head.chain:
        *links, last = head.chain
        chain = head._replace(chain=(*links, last._replace(ofm=handed), link))
    else:
        chain = head._replace(ofm=handed, chain=(link,))
    uses.remove(at)
    uses.replace(position, chain)
    return True


def _may_follow(head: Primitive, link: Primitive, operand: View) -> bool:
    """Tell whether a later link of a chain may read this operand from memory."""
    # A repeated channel limits the whole chain to blocks that would starve the MACs.
    repeats_channel = operand.shape.depth < link.ofm.shape.depth and operand.shape != (1, 1, 1)
    return operand.buffer != link.ofm.buffer and (head.op.is_elementwise or not repeats_channel)


def _tables_fit(links: list[Primitive]) -> bool:
    """Tell whether a chain's tables fit at once. Each lies at a multiple of the largest's size."""
    sizes = [len(link.table.entries) or _TABLE_MEMORY_BYTES for link in links if link.table]
    return len(sizes) * max(sizes, default=0) <= _TABLE_MEMORY_BYTES
