"""Rules that span several of the Ethos-U85's operations: chains, and kept accumulators."""

from collections.abc import Callable, Iterator

from ethosuc.npu.primitives import Op, Shape
from ethosuc.npu.registers import IFM, IFM2, code_names
from ethosuc.npu.u85.registers import Register as R
from ethosuc.simulator.decode.common import require
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.steps import Operation

_MAX_LINKS = 4
_MAX_CHAIN_READS = 3


class Sequences:
    def __init__(self, assume: Callable[[str], None]) -> None:
        self._assume = assume
        self._links: list[Operation] = []  # Of a chain that has not ended.
        self._microblock: Shape | None = None  # That chain's.
        self._after_chain = False
        self._kept: object = None  # What an operation must match to use the kept accumulators.

    @property
    def in_chain(self) -> bool:
        return bool(self._links)

    def follow(self, operation: Operation, microblock: Shape, fresh: set[int]) -> Operation:
        """Number the next operation. `fresh` has the registers written since the one before."""
        chains_on = operation.ofm.chain_buffer is not None
        if chains_on or self._links or self._after_chain:
            for code in _rewritten_registers(operation):
                if code not in fresh:
                    name = code_names(R)[code]
                    raise StreamError(
                        f"{name} must be written again for each link, and after a chain"
                    )
        if not operation.op.is_elementwise and not operation.sampling:
            self._check_kept(operation, microblock)
        if self._links:
            require(R.IFM_DEPTH_M1 not in fresh, "IFM_DEPTH_M1 cannot be written within a chain")
            self._check_link(operation, microblock)
            operation = operation._replace(link=len(self._links))
        else:
            require(not _chained_inputs(operation), "it reads a chain buffer outside a chain")
            require(not chains_on or operation.op is not Op.PASS, "POOL NONE cannot start a chain")
            self._microblock = microblock
        self._after_chain = bool(self._links)
        self._links = [*self._links, operation] if chains_on else []
        return operation

    def _check_link(self, operation: Operation, microblock: Shape) -> None:
        first, links = self._links[0], [*self._links, operation]
        require(operation.op.is_elementwise, "only ELEMENTWISE can continue a chain")
        require(
            len(links) + (operation.ofm.chain_buffer is not None) <= _MAX_LINKS,
            "a chain has at most four links",
        )
        require(
            (operation.shape, operation.blocks.shape, operation.blocks.dependency, microblock)
            == (first.shape, first.blocks.shape, first.blocks.dependency, self._microblock),
            "the OFM's size, the block, the microblock and BLOCKDEP must be the first link's",
        )
        require(
            sum(len(link.inputs) for link in links) <= _MAX_CHAIN_READS,
            "a chain reads at most three feature maps from memory",
        )
        written = {link.ofm.chain_buffer: link.ofm.dtype.size_bytes for link in self._links}
        chained = _chained_inputs(operation)
        require(chained, "a later link must read a chain buffer")
        require(
            all(written.get(number) == size_bytes for number, size_bytes in chained),
            "it reads a chain buffer that no earlier link wrote with that size",
        )
        if len(chained) > len(set(chained)):
            self._assume("a link that takes both operands from one chain buffer")
        if operation.axes != (0, 1, 2):
            self._assume("transposing the last link of a chain")

    def _check_kept(self, operation: Operation, microblock: Shape) -> None:
        bits, start, keep = operation.accumulators
        form = (operation.shape, operation.blocks.shape, microblock, bits)
        if start == "kept":
            require(self._kept, "the operation before has kept no accumulators")
            require(
                self._kept == form,
                "the OFM's size, the block, the microblock and the accumulators' width must be "
                "those of the operation that kept its accumulators",
            )
        if keep:
            sizes = zip(operation.shape, operation.blocks.shape, strict=True)
            require(all(size <= most for size, most in sizes), "a kept OFM must be one block")
        self._kept = form if keep else None


def _chained_inputs(operation: Operation) -> list[tuple[int, int]]:
    return [
        (operand.chain_buffer, operand.dtype.size_bytes)
        for operand in (operation.ifm, operation.ifm2)
        if operand and operand.chain_buffer is not None
    ]


def _rewritten_registers(operation: Operation) -> Iterator[int]:
    """Yield the registers that an operation uses, of those that a chain does not preserve."""
    yield R.OFM_PRECISION
    for which, operand in ((IFM, operation.ifm), (IFM2, operation.ifm2)):
        if operand is None:
            continue
        yield from (which.precision, which.zero_point)
        if operand.scalar is None:
            yield which.region
        if operand.stored:
            yield from (which.stride_x, which.stride_y, which.stride_c)
            yield from (which.width0_m1, which.height0_m1, which.height1_m1)
            for top, left, _ in operand.stored.tiles:
                yield which.base0 + bool(left) + 2 * bool(top)
