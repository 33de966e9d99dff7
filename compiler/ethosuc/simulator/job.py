"""Runs a driver payload as the NPU would."""

from collections.abc import Callable, Iterator, Sequence

from ethosuc.npu.payload import (
    CONFIGURATION_WORDS,
    Payload,
    build_payload,
    parse_payload,
    target_words,
)
from ethosuc.simulator.decode.common import ACTION_NAMES, Decoder, require
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.execute.core import Core, Observer
from ethosuc.simulator.execute.parameters import Parameters
from ethosuc.simulator.meaning import Meaning, MeaningCheck
from ethosuc.simulator.memory import Memory, Region
from ethosuc.simulator.ordering import OrderingCheck
from ethosuc.simulator.steps import Branch, Operation, Step, Transfer
from ethosuc.target.types import Accelerator

_MAX_BRANCHES = 1_000_000
_MOST_STRETCHES = 4096

Progress = Callable[[float], None]  # Is told what share of some work is done.
_Placed = tuple[tuple[int, int], Step]  # A step, after its command's byte offset and code.


class Job:
    """One payload. Checks that cannot depend on the data are made only on its first run."""

    def __init__(
        self,
        payload: bytes,
        meaning: Meaning | None = None,
        npu: Accelerator | None = None,
        on_hazard: Callable[[str], None] | None = None,
        only_known_uses: bool = False,
    ) -> None:
        """`npu` is the one that runs it; by default, the one that it asks for.

        A hazard is a fault of ordering. It is refused, unless there is an `on_hazard` to tell:
        then the job goes on as if each step ended before the next began. With `only_known_uses`,
        any use of the hardware that no stream known to work confirms is a hazard too.
        """
        self._payload = parse_payload(payload)
        _check_header(payload, self._payload, npu or self._payload.accelerator)
        self.accelerator = self._payload.accelerator
        self._meaning = meaning
        self._on_hazard, self._only_known_uses = on_hazard, only_known_uses
        self._parameters = Parameters(self.accelerator)
        # The checked steps, in stretches that end at a branch. Each is known by the way into it:
        # the regions' layout, or the stretch before and whether its branch was taken.
        self._stretches: list[list[_Placed]] = []
        self._known: dict[tuple[object, bool], int] = {}
        self._decoder: Decoder | None = None  # While a run is being checked.
        self._position = (0, 0)  # The byte offset and the code of the command at work.
        # What the results rest on that no stream known to work confirms, and where it first came.
        self.assumptions: dict[str, str] = {}
        self.met_doubtful_values = False  # Whether the last run's data brought any of those about.

    def run(
        self,
        regions: Sequence[Region],
        progress: Progress | None = None,
        observer: Observer | None = None,
    ) -> None:
        self.met_doubtful_values = False
        memory = Memory(regions)
        core = Core(memory, self._parameters, self._assume_of_values, observer)
        stores = [region.store for region in regions]
        layout = tuple((stores.index(store), start, size) for store, start, size in regions)
        self._decoder = None
        try:
            for position, step in self._steps(memory, core, layout):
                self._position = position
                if isinstance(step, Operation):
                    core.operate(step, position[0])
                elif isinstance(step, Transfer):
                    core.transfer(step)
                if progress:
                    progress(position[0] / len(self._payload.commands))
        except StreamError as error:
            raise type(error)(f"{self._where()}: {error}") from None

    def check(self, regions: Sequence[Region]) -> None:
        """Make the checks that need no data, as far as the first branch, and compute nothing."""
        try:
            decoder, ordering = self._start_checking(Memory(regions))
            for step in decoder.steps():
                ordering.issue(step, decoder.position[0])
                if isinstance(step, Branch):
                    return
        except StreamError as error:
            raise StreamError(f"{self._where()}: {error}") from None

    def _start_checking(self, memory: Memory) -> tuple[Decoder, OrderingCheck]:
        decoder, transfers_in_flight = decoder_for(self._payload, self._assume)
        self._decoder = decoder
        return decoder, OrderingCheck(memory, transfers_in_flight, self._assume, self._hazard)

    def _steps(self, memory: Memory, core: Core, layout: object) -> Iterator[_Placed]:
        """Yield a run's steps: those of earlier runs, for as long as it branches as they did."""
        path: list[bool] = []  # Whether each branch was taken.
        number: int | None = self._known.get((layout, True))
        while number is not None:
            yield from self._stretches[number]
            last = self._stretches[number][-1][1] if self._stretches[number] else None
            if not isinstance(last, Branch):
                return
            path.append(not last.conditional or core.flag)
            number = self._known.get((number, path[-1]))
        yield from self._check(memory, core, layout, path)

    def _check(
        self, memory: Memory, core: Core, layout: object, path: Sequence[bool]
    ) -> Iterator[_Placed]:
        """Decode and check each step just before it is carried out, once past the known path."""
        decoder, ordering = self._start_checking(memory)
        meaning = MeaningCheck(self._meaning, memory) if self._meaning else None
        stretch: list[_Placed] = []
        way_in, branches = (layout, True), 0
        for step in decoder.steps():
            ordering.issue(step, decoder.position[0])
            if meaning and isinstance(step, Operation):
                meaning.operation(step)
            elif meaning and isinstance(step, Transfer):
                meaning.transfer(step)
            stretch.append((decoder.position, step))
            if branches >= len(path):
                yield stretch[-1]
            if isinstance(step, Branch):
                require(branches < _MAX_BRANCHES, "the stream loops without end")
                taken = (
                    path[branches] if branches < len(path) else not step.conditional or core.flag
                )
                if taken:
                    decoder.jump(step.offset_bytes)
                way_in, stretch, branches = (self._keep(way_in, stretch), taken), [], branches + 1
        if meaning:
            meaning.finish()
        self._keep(way_in, stretch)

    def _keep(self, way_in: tuple[object, bool], stretch: list[_Placed]) -> int | None:
        """Keep a checked stretch if there is room, and return its number if it has one."""
        if way_in not in self._known and len(self._stretches) < _MOST_STRETCHES:
            self._known[way_in] = len(self._stretches)
            self._stretches.append(stretch)
        return self._known.get(way_in)

    def _hazard(self, what: str) -> None:
        if self._on_hazard is None:
            raise StreamError(what)
        self._on_hazard(f"{self._where()}: {what}")

    def _assume_of_values(self, what: str) -> None:
        self.met_doubtful_values = True
        self.assumptions.setdefault(what, self._where())

    def _assume(self, what: str) -> None:
        if self._only_known_uses:
            self._hazard(f"no stream known to work confirms {what}")
        elif what not in self.assumptions:
            self.assumptions[what] = self._where()

    def _where(self) -> str:
        offset_bytes, code = self._decoder.position if self._decoder else self._position
        names = ACTION_NAMES | (dict(self._decoder.registers.names) if self._decoder else {})
        return f"{names.get(code, f'command {code:#x}')} at byte {offset_bytes:#x}"


def decoder_for(payload: Payload, assume: Callable[[str], None]) -> tuple[Decoder, int]:
    """Also returns how many transfers may be in flight. Only the generation in use is loaded."""
    accelerator, commands, _ = payload
    if accelerator.family == "u85":
        from ethosuc.npu.u85.variants import TRANSFERS_IN_FLIGHT
        from ethosuc.simulator.decode.u85 import U85Decoder

        return U85Decoder(accelerator, commands, assume), TRANSFERS_IN_FLIGHT
    from ethosuc.npu.u55.variants import VARIANTS
    from ethosuc.simulator.decode.u55 import U55Decoder

    return U55Decoder(accelerator, commands, assume), VARIANTS[accelerator].transfers_in_flight


def _check_header(data: bytes, payload: Payload, npu: Accelerator) -> None:
    """Make the checks of Arm's driver."""
    require(len(data) % 4 == 0, "the payload's size is no multiple of 4")
    require(payload.commands_offset_bytes % 16 == 0, "the commands do not start on 16 bytes")
    if payload.accelerator != npu:
        raise StreamError(f"the payload is for {payload.accelerator.name}, not for {npu.name}")
    configuration, version = target_words(data)
    ports_and_dma = 1 << 27 | (0x700 if npu.family == "u85" else 0)
    if (configuration ^ CONFIGURATION_WORDS[npu]) & ports_and_dma:
        raise StreamError(f"the configuration word {configuration:#x} does not suit {npu.name}")
    _, own_version = target_words(build_payload(npu, b""))
    if version >> 28 != own_version >> 28 or version >> 20 > own_version >> 20:
        raise StreamError(f"the architecture version {version:#x} does not suit {npu.name}")
