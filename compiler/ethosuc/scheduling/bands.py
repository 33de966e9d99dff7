"""A job that reads its input by rows, as the steps of a compiled graph.

Each band of rows becomes a READ_ROWS operator, whose result is a tensor of its own at the band's
place in the arena. The command streams between the bands are jobs, and they pass everything else
to each other through the arena.
"""

from collections.abc import Sequence

from ethosuc.compiled.model import NpuJob
from ethosuc.graph.attributes import Rows
from ethosuc.graph.model import Model, Operator, Tensor
from ethosuc.scheduling.commands.build import EmittedJob
from ethosuc.scheduling.commands.issue import Band


class BandWriter:
    """Adds the tensors and operators for the bands of a model's first graph."""

    def __init__(self, model: Model) -> None:
        assert model.row_feed
        self.offsets: dict[int, int] = {}  # In the arena, of the tensors that it adds.
        self._model, self._graph, self._feed = model, model.graphs[0], model.row_feed
        self._tensors = list(self._graph.tensors)
        self._staging: tuple[int, ...] = ()

    def steps(self, emitted: Sequence[EmittedJob], whole: NpuJob | None) -> list[NpuJob | Operator]:
        """Return the steps for some streams and their bands. `whole` is the job that they form."""
        steps: list[NpuJob | Operator] = []
        streams = [each for each in emitted if each.commands]
        for each in emitted:
            skipped, kept = self._skipped_and_kept(each.bands)
            steps += [self._operator(band, whole is None) for band in skipped]
            operators = [self._operator(band, whole is None) for band in kept]
            steps += operators
            if whole and each.commands:
                own, ends = each._replace(bands=kept), (each is streams[0], each is streams[-1])
                steps.append(self._part(whole, own, operators, *ends))
        return steps

    def _skipped_and_kept(self, bands: Sequence[Band]) -> tuple[tuple[Band, ...], tuple[Band, ...]]:
        """Part the rows that later ones replace in the ring, before a job can run, from the rest.

        A model that crops its input has such rows. They are asked for, but are no job's input.
        """
        stored = self._tensors[self._graph.inputs[0]]
        row_bytes = stored.size_bytes // stored.shape[1]
        latest = {
            band.address + place * row_bytes: row
            for band in bands
            for place, row in enumerate(band.rows)
        }
        first_kept = min(latest.values(), default=0)
        skipped, kept = [], []
        for band in bands:
            count = max(first_kept - band.rows.start, 0)
            skipped.append(band._replace(rows=band.rows[:count]))
            address = band.address + count * row_bytes
            kept.append(band._replace(rows=band.rows[count:], address=address))
        return tuple(b for b in skipped if b.rows), tuple(b for b in kept if b.rows)

    def _part(
        self,
        whole: NpuJob,
        own: EmittedJob,
        bands: Sequence[Operator],
        is_first: bool,
        is_last: bool,
    ) -> NpuJob:
        """The first part takes the job's other inputs, and the last gives its outputs."""
        inputs = dict(zip(whole.inputs, whole.input_views, strict=True))
        buffer, _ = inputs.pop(self._graph.inputs[0])
        inputs = inputs if is_first else {}
        for band, operator in zip(own.bands, bands, strict=True):
            row_bytes = self._tensors[operator.outputs[0]].size_bytes // len(band.rows)
            inputs[operator.outputs[0]] = buffer, band.rows.start * row_bytes
        return whole._replace(
            payload=own.stream.payload,
            inputs=tuple(inputs),
            outputs=whole.outputs if is_last else (),
            cycles=own.stream.cycles,
            commands=own.commands,
            input_views=tuple(inputs.values()),
            continues=not is_first,
        )

    def _operator(self, band: Band, is_whole: bool) -> Operator:
        source, stored = self._tensors[self._feed.source], self._tensors[self._graph.inputs[0]]
        row_elements = source.elements // source.shape[self._feed.axis]
        if band.staging_address is not None and not self._staging:
            row = Tensor(f"{source.name} (one row)", source.dtype, (row_elements,))
            self._staging = (self._add(row, band.staging_address),)
        result = self._graph.inputs[0]
        if not is_whole:
            name = f"{source.name} (from row {band.rows.start})"
            tensor = Tensor(name, stored.dtype, (len(band.rows), row_elements), stored.quantization)
            result = self._add(tensor, band.address)
        settings = Rows(self._feed.axis, band.rows)
        return Operator("READ_ROWS", (self._feed.source,), (result, *self._staging), settings)

    def finish(self) -> Model:
        """Return the model with its real input, which has no place in the arena."""
        inputs = self._feed.source, *self._graph.inputs[1:]
        graph = self._graph._replace(tensors=tuple(self._tensors), inputs=inputs)
        return self._model._replace(graphs=(graph, *self._model.graphs[1:]))

    def _add(self, tensor: Tensor, address: int) -> int:
        self.offsets[len(self._tensors)] = address
        self._tensors.append(tensor)
        return len(self._tensors) - 1
