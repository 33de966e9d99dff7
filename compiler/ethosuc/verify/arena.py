"""A model's tensors, where its offline memory plan puts them."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from ethosuc.frontends.precompiled import is_npu_operator
from ethosuc.graph.model import Model, Tensor
from ethosuc.graph.state import reset_value
from ethosuc.simulator.memory import Store
from ethosuc.verify.compiled_file import FIRST_TENSOR, Key, OnHazard, PlanError, report_hazard

_MAX_ARENA_BYTES = 2**31


def _variables(model: Model, offsets: dict[Key, int]) -> set[Key]:
    """Vela does not mark a U85's variables: they are jobs' inputs that nothing else produces."""
    variables: set[Key] = set()
    for g, graph in enumerate(model.graphs):
        jobs = [operator for operator in graph.operators if is_npu_operator(operator)]
        unmarked = {index for job in jobs for index in job.inputs[FIRST_TENSOR:]}
        unmarked.difference_update(graph.inputs, *(each.outputs for each in graph.operators))
        variables.update(
            (g, t)
            for t, tensor in enumerate(graph.tensors)
            if tensor.data is None
            and (tensor.state is not None or (t in unmarked and (g, t) in offsets))
        )
    return variables


class Arena:
    """Keeps each tensor's value on the side too, to notice when something else overwrites it.

    A tensor with no offset, or whose value is not of its declared size, lives only on the side.
    """

    def __init__(self, model: Model, offsets: dict[Key, int], on_hazard: OnHazard | None) -> None:
        self._model = model
        self._on_hazard = on_hazard
        self._places = {
            key: slice(offset, offset + self.tensor(key).size_bytes)
            for key, offset in offsets.items()
        }
        size_bytes = max((place.stop for place in self._places.values()), default=0)
        if size_bytes > _MAX_ARENA_BYTES:
            raise PlanError(f"the memory plan needs {size_bytes:,} bytes; it must be damaged")
        self._store = Store.poisoned(size_bytes)
        self._values: dict[Key, Any] = {}
        self._variables = _variables(model, offsets)
        for key in self._variables:
            if self.tensor(key).state is not None:
                self.write(key, reset_value(self.tensor(key)))

    def tensor(self, key: Key) -> Tensor:
        return self._model.graphs[key[0]].tensors[key[1]]

    def place(self, key: Key) -> slice | None:
        return self._places.get(key)

    def forget(self) -> None:
        """Between two inferences nothing survives but variables."""
        self._values = {key: self._values[key] for key in self._variables & self._values.keys()}
        start = 0
        places = [self._places[key] for key in self._variables & self._places.keys()]
        for place in sorted(places, key=lambda place: place.start):
            self._store.poison(slice(start, place.start))
            start = max(start, place.stop)
        self._store.poison(slice(start, None))

    def write(self, key: Key, value: Any) -> None:
        tensor = self.tensor(key)
        if isinstance(value, np.ndarray) and value.size == tensor.elements:
            value = value.reshape(tensor.shape)
        self._values[key] = value
        if place := self._place_of(key, value):
            self._store.data[place] = np.frombuffer(value.tobytes(), np.uint8)
            self._store.written[place] = True

    def read(self, key: Key, reader: str) -> Any:
        tensor = self.tensor(key)
        if tensor.data is not None:
            return tensor.data
        if key in self._variables and key in self._places:
            self.adopt(key, f"before {reader} reads it, the model")
        if key not in self._values and not tensor.elements:
            return np.zeros(tensor.shape, tensor.dtype.value)
        if key not in self._values:
            raise PlanError(f"{reader} reads tensor '{tensor.name}', which nothing has written")
        value = self._values[key]
        place = self._place_of(key, value)
        if place and (
            self._store.data[place].tobytes() != value.tobytes()
            or not self._store.written[place].all()
        ):
            report_hazard(
                self._on_hazard,
                f"tensor '{tensor.name}', at bytes {place.start} to {place.stop - 1} of the arena, "
                f"is overwritten before {reader} reads it",
            )
            return self._store.data[place].copy().view(value.dtype).reshape(value.shape)
        return value

    def adopt(self, key: Key, user: str) -> None:
        """Take a tensor's value from the arena, where the NPU has put it."""
        tensor, place = self.tensor(key), self._places[key]
        if not self._store.written[place].all():
            raise PlanError(f"{user} leaves part of tensor '{tensor.name}' unwritten")
        value = self._store.data[place].copy().view(tensor.dtype.value)
        self._values[key] = value.reshape(tensor.shape)

    def store_for_job(self, inputs: Iterable[Key], *, is_copy: bool) -> Store:
        """Return the arena itself, or another that has nothing but copies of a job's inputs."""
        if not is_copy:
            return self._store
        store = Store.poisoned(self._store.data.size)
        self._copy(inputs, self._store, store)
        return store

    def take_outputs(self, outputs: Iterable[Key], store: Store) -> None:
        """Copy a job's outputs back, if it ran in another arena."""
        if store is not self._store:
            self._copy(outputs, store, self._store)

    def _copy(self, keys: Iterable[Key], source: Store, target: Store) -> None:
        for place in filter(None, map(self._places.get, keys)):
            target.data[place], target.written[place] = source.data[place], source.written[place]

    def check_apart(
        self, inputs: list[Key], outputs: list[Key], operator: str, in_order: bool
    ) -> None:
        """An operator that works `in_order` may write over the elements that it has read."""
        for read, written in itertools.product(inputs, outputs):
            first, second = self.place(read), self.place(written)
            if not first or not second or (operator == "RESHAPE" and first == second):
                continue
            if in_order and second.start <= first.start and second.stop <= first.stop:
                continue
            if max(first.start, second.start) < min(first.stop, second.stop):
                report_hazard(
                    self._on_hazard,
                    f"the output '{self.tensor(written).name}' of the CPU operator {operator} "
                    f"overlaps its input '{self.tensor(read).name}'",
                )

    def _place_of(self, key: Key, value: Any) -> slice | None:
        place = self._places.get(key)
        fits = place and isinstance(value, np.ndarray) and value.nbytes == place.stop - place.start
        return place if fits else None
