"""The back end for the Ethos-U55 and U65."""

from collections.abc import Sequence

from ethosuc.npu.backend import Backend
from ethosuc.npu.commands import EncodedWeights
from ethosuc.npu.generation import WeightRequest
from ethosuc.npu.primitives import Primitive
from ethosuc.npu.u55 import weights
from ethosuc.npu.u55.hardware import U55Hardware
from ethosuc.target.types import Target


class U55(Backend):
    def __init__(self, target: Target, cautious: bool) -> None:
        super().__init__(U55Hardware(target), cautious)
        self._accelerator = target.accelerator

    def estimate_weights_bytes(self, primitives: Sequence[Primitive]) -> list[int]:
        return weights.estimate_weights_bytes(self._accelerator, primitives)

    def encode_weights(self, requests: Sequence[WeightRequest]) -> list[EncodedWeights]:
        return weights.encode_weights(self._accelerator, requests)
