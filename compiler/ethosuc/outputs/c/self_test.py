"""`--self-test`: a known-answer test of the NPU, its memories and its caches, as C."""

import zlib
from collections.abc import Sequence

from ethosuc.compiled.model import CompiledModel
from ethosuc.outputs.c.header import whole_lines
from ethosuc.outputs.c.text import braces, indented
from ethosuc.outputs.c.trials import Part, job_tests, stand_in_places


def self_test_program(compiled: CompiledModel) -> list[str]:
    """Return the body of a function like those of `Program`."""
    tests = job_tests(compiled)
    if not tests:
        return ["(void)run;", "return ETHOSUC_OK;"]
    trials, parts = [], list[Sequence[Part]]()  # The parts are by the jobs' numbers.
    for test in tests:
        for pattern, crc in test.answers.items():
            # A job that another continues has no results, and the CRC of nothing is 0.
            crcs = [*[0] * (len(test.parts) - 1), crc]
            trials += [
                f"{{&jobs[{n}], parts{n}, {len(own)}, {braces(pattern)}, {answer:#010x}}},"
                for n, (own, answer) in enumerate(zip(test.parts, crcs, strict=True), len(parts))
            ]
        parts += test.parts
    users = {job.constants: number for number, job in enumerate(compiled.jobs)}
    return [
        *(line for number, own in enumerate(parts) for line in _parts(number, own)),
        "static const ethosuc_trial trials[] = {",
        *indented(trials),
        "};",
        *(
            f"if (run->step == 0) ethosuc_add_region(run, run->arena + {each.start}, "
            f"{whole_lines(len(each))});"
            for each in stand_in_places(compiled)
        ),
        f"ETHOSUC_TRY(ethosuc_run_trials(run, trials, {len(trials)}));",
        *(
            f"ETHOSUC_TRY(ethosuc_check_weights(&jobs[{number}], "
            f"{zlib.crc32(compiled.constants[part.start : part.stop]):#010x}));"
            for part, number in users.items()
        ),
        "return ETHOSUC_OK;",
    ]


def _parts(number: int, parts: Sequence[Part]) -> list[str]:
    rows = (f"{{{part.offset}, {part.size_bytes}, ETHOSUC_{part.role.upper()}}}," for part in parts)
    return [f"static const ethosuc_part parts{number}[] = {{", *indented(rows), "};"]
