"""`--self-test`: a known-answer test of the NPU, its memories and its caches, as C."""

from __future__ import annotations

import zlib

from ethosuc.compiled.model import CompiledModel
from ethosuc.outputs.c.text import braces, indented
from ethosuc.outputs.c.trials import JobTest, job_tests


def self_test_program(compiled: CompiledModel) -> list[str]:
    """Return the body of a function like those of `Program`."""
    tests = job_tests(compiled)
    if not tests:
        return ["(void)run;", "return ETHOSUC_OK;"]
    trials = [
        f"{{&jobs[{number}], parts{number}, {len(test.parts)}, {braces(pattern)}, {crc:#010x}}},"
        for number, test in enumerate(tests)
        for pattern, crc in test.answers.items()
    ]
    users = {job.constants: number for number, job in enumerate(compiled.jobs)}
    return [
        *(line for number, test in enumerate(tests) for line in _parts(number, test)),
        "static const ethosuc_trial trials[] = {",
        *indented(trials),
        "};",
        f"ETHOSUC_TRY(ethosuc_run_trials(run, trials, {len(trials)}));",
        *(
            f"ETHOSUC_TRY(ethosuc_check_weights(&jobs[{number}], "
            f"{zlib.crc32(compiled.constants[part.start : part.stop]):#010x}));"
            for part, number in users.items()
        ),
        "return ETHOSUC_OK;",
    ]


def _parts(number: int, test: JobTest) -> list[str]:
    rows = (
        f"{{{part.offset}, {part.size_bytes}, ETHOSUC_{part.role.upper()}}}," for part in test.parts
    )
    return [f"static const ethosuc_part parts{number}[] = {{", *indented(rows), "};"]
