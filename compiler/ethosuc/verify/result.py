"""What a comparison of a compiled model with its source has found."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.simulator.layout import Array
from ethosuc.verify.layers import LayerResult


class OutputResult(NamedTuple):
    """One output over all inferences. Differences are in the compiled model's own units."""

    name: str
    values: int
    differing: int
    largest_difference: float
    first_difference: str  # Empty if there is none.
    varies: bool  # If the reference always gave the same, the comparison shows little.


class Verification(NamedTuple):
    reference: str
    accelerator: str  # Empty if nothing runs on an NPU.
    jobs: int
    inferences: int
    outputs: tuple[OutputResult, ...]
    layers: tuple[LayerResult, ...]
    # How the results change under a runtime that copies each job's operands; empty if they do not.
    copying_fault: str
    may_be_copied: bool  # Whether there is such a runtime that could be given this file.
    assumptions: tuple[str, ...]  # Uses of the NPU that no stream known to work confirms.
    stated_bounds: tuple[str, ...]  # The operators that our compiler says are not exact.
    stand_ins: tuple[str, ...]  # Third parties' operators, which were not run.
    other_source: bool  # The compiled model records the hash of another source.
    has_inputs: bool

    @property
    def wrong_layer(self) -> LayerResult | None:
        """The first layer that differs. Later ones inherit its fault."""
        return next((layer for layer in self.layers if layer.difference), None)

    @property
    def largest_difference(self) -> float:
        """The largest in any output, or in the first layer that differs."""
        inner = self.wrong_layer.difference if self.wrong_layer else 0
        return max([inner, *(output.largest_difference for output in self.outputs)])

    @property
    def exact(self) -> bool:
        """Whether nothing differs. That means little unless the run is `conclusive` too."""
        differs = self.wrong_layer or any(output.differing for output in self.outputs)
        return not differs and not (self.copying_fault and self.may_be_copied)

    @property
    def conclusive(self) -> bool:
        """Whether the inputs moved an output, or else a layer with the last one compared too.

        A model with no inputs, as ExecuTorch makes of a constant mask, has only one result.
        """
        if not self.has_inputs:
            return True
        return any(output.varies for output in self.outputs) or (
            any(layer.varies for layer in self.layers) and self.layers[-1].values > 0
        )


def compare_output(name: str, expected: Sequence[Array], actual: Sequence[Array]) -> OutputResult:
    """Compare one output, given its value in each inference."""
    differing, largest, first = 0, 0.0, ""
    for inference, (wanted, got) in enumerate(zip(expected, actual, strict=True)):
        if wanted.size != got.size:
            raise EthosucError(f"output '{name}' has {got.size} values, not {wanted.size}")
        wanted = wanted.reshape(got.shape)
        wrong = np.atleast_1d((wanted != got) & ((wanted == wanted) | (got == got)))  # NaN is NaN.
        if wrong.any():
            wanted, got = np.atleast_1d(wanted, got)
            differing += int(wrong.sum())
            gaps = np.abs(wanted[wrong].astype(np.float64) - got[wrong])
            largest = max(largest, float(np.nan_to_num(gaps, nan=np.inf).max()))
            at = tuple(np.argwhere(wrong)[0].tolist())
            first = (
                first or f"inference {inference} gives {got[at]} at {list(at)}, not {wanted[at]}"
            )
    values = sum(each.size for each in actual)
    return OutputResult(name, values, differing, largest, first, _varies(expected))


def _varies(values: Sequence[Array]) -> bool:
    """Tell whether inferences gave different values; for only one, whether any is unsaturated."""
    if len(values) > 1:
        return len({value.tobytes() for value in values}) > 1
    (value,) = values
    if value.dtype.kind not in "iu":
        return True
    limits = np.iinfo(value.dtype)
    return bool(((value > limits.min) & (value < limits.max)).any())
