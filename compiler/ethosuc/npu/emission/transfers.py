"""From transfers to their registers, and to the bytes that they touch."""

from collections.abc import Mapping, Sequence

from ethosuc.npu.arrays import columns
from ethosuc.npu.commands import CONSTANTS_REGION, Command, Map, Transfer
from ethosuc.npu.emission.maps import REGION_SHIFT
from ethosuc.npu.emission.tables import TABLES_REGION
from ethosuc.npu.emission.waits import Footprints, Spans
from ethosuc.npu.hardware import Hardware
from ethosuc.npu.matrix import Matrix
from ethosuc.npu.primitives import View
from ethosuc.npu.registers import DMA_TO_TABLES, Action
from ethosuc.npu.registers import CommonRegister as Register


def encode_transfers(hardware: Hardware, transfers: Sequence[Command]) -> tuple[Matrix, Footprints]:
    settings, spans = [], []
    for transfer in transfers:
        if isinstance(transfer, Transfer):
            settings.append(_copy_registers(hardware, transfer))
            source = transfer.source_region << REGION_SHIFT | transfer.source_address
            target = transfer.target_region << REGION_SHIFT | transfer.target_address
            size_bytes = transfer.size_bytes
            spans.append((source, source + size_bytes, 0, 0, target, target + size_bytes))
        else:
            settings.append(hardware.indexed_registers(transfer))
            primitive = transfer.primitive
            values, indices = map(_span, primitive.reads, transfer.reads)
            spans.append((*values, *indices, *_span(primitive.ofm, transfer.writes)))
    matrix = Matrix.of(hardware.transfer_rows, [Action.DMA_START] * len(settings), settings)
    ends = columns(spans, 6)
    return matrix, Footprints(Spans(ends[0:4:2], ends[1:4:2]), Spans(ends[4:5], ends[5:6]))


def _copy_registers(hardware: Hardware, transfer: Transfer) -> Mapping[int, int]:
    source_region, source, target_region, target, size_bytes, _ = transfer
    assert size_bytes > 0 and target_region != CONSTANTS_REGION, transfer
    assert (source | target | size_bytes) % hardware.transfer_alignment_bytes == 0, transfer
    if target_region == TABLES_REGION:
        target_region, target = DMA_TO_TABLES, hardware.tables_address + target
    return {
        Register.DMA0_SRC_REGION: source_region,
        Register.DMA0_SRC: source,
        Register.DMA0_DST_REGION: target_region,
        Register.DMA0_DST: target,
        Register.DMA0_LEN: size_bytes,
        **hardware.copy_registers(),
    }


def _span(view: View, where: Map) -> tuple[int, int]:
    """Return the locations around an NHWC map that lies in one piece."""
    height, width, depth = where.shape
    assert not where.stride_brick_bytes and where.wrap_row >= height, "DMA needs a plain map"
    start = where.region << REGION_SHIFT | where.address
    last_pixel = (height - 1) * where.stride_y_bytes + (width - 1) * where.stride_x_bytes
    return start, start + last_pixel + depth * view.dtype.size_bytes
