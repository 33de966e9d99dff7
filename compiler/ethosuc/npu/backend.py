"""The part of `Generation` that is the same for every generation."""

from collections.abc import Sequence

from ethosuc.npu.arrays import Number, distinct, truncated
from ethosuc.npu.blocks.candidates import CandidateMaker
from ethosuc.npu.blocks.search import choose_blocks
from ethosuc.npu.commands import Block, Command
from ethosuc.npu.cycles.work import Ports
from ethosuc.npu.emission.jobs import emit
from ethosuc.npu.generation import BlockChoices, BlockRequests, Stream
from ethosuc.npu.hardware import Hardware
from ethosuc.npu.primitives import Primitive
from ethosuc.npu.setups import Setups


class Backend:
    def __init__(self, hardware: Hardware, cautious: bool) -> None:
        hardware.cautious = cautious
        self._hardware = hardware
        self._setups = Setups(hardware)
        self._candidate_maker = CandidateMaker(hardware, self._setups)
        self._ports = Ports(hardware)
        constants = hardware.target.constants
        self._transfer_bytes_per_cycle = hardware.channel_bytes_per_cycle("streamed", constants)
        self._transfer_latency_cycles = constants.read_latency_cycles

    def kinds(self, primitives: Sequence[Primitive]) -> list[int]:
        timings = map(self._setups.first_alike, primitives)
        kinds: list[int] = distinct(
            zip(timings, map(self._hardware.styles, primitives), strict=True)
        )[1].tolist()
        return kinds

    def choose_blocks(
        self, requests: BlockRequests, weights_regions: Sequence[int], models: Sequence[Block] = ()
    ) -> BlockChoices:
        candidates = self._candidate_maker.candidates(requests)
        return choose_blocks(
            self._hardware, self._ports, candidates, weights_regions, models, requests.end_jobs
        )

    def tables(self, primitive: Primitive) -> tuple[bytes, ...]:
        return tuple(filter(None, self._hardware.link_tables(primitive)))

    def transfer_cycles(self, size_bytes: Number) -> Number:
        return truncated(size_bytes, self._transfer_bytes_per_cycle) + self._transfer_latency_cycles

    def emit_jobs(self, jobs: Sequence[Sequence[Command]]) -> list[Stream]:
        return emit(self._hardware, self._setups, self._ports, jobs)
