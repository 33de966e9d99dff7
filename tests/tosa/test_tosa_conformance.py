"""Cases from Arm's generator: each is exact, or is refused for a documented reason."""

import pytest

from tests.support.tosa_cases import generate, refusal

pytest.importorskip("tosa_tools")

ON_A_U55 = (
    *("tosa.BITWISE_AND", "tosa.BITWISE_OR", "tosa.BITWISE_XOR", "tosa.INTDIV"),
    *("tosa.LOGICAL_RIGHT_SHIFT", "An int48 result must", "The operands must be int8"),
    *("The indices must be constant", "A bilinear resize of int16"),
)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    return generate(folder, "--tensor-dim-range", "1,9", "--maximum-tests", 3)


@pytest.mark.parametrize(
    ("accelerator", "first", "reasons", "least_share"),
    [("ethos-u55-64", 0, ON_A_U55, 0.8), ("ethos-u85-512", 1, (), 1)],
    ids=["u55", "u85"],
)
def test_valid_cases_are_exact_or_refused(cases, accelerator, first, reasons, least_share):
    cases = cases[first::3]  # Neighbours differ little, and all would take too long.
    refusals = [text for case in cases if (text := refusal(case, accelerator))]
    assert not [text for text in refusals if not any(reason in text for reason in reasons)]
    exact = len(cases) - len(refusals)
    print(f"{accelerator}: {exact} of {len(cases)} cases are exact")
    assert exact >= least_share * len(cases) > 100
