"""The C for a bundle: one memory that serves several models, which take turns in it."""

from collections.abc import Mapping

from ethosuc.compiled.model import CompiledModel
from ethosuc.outputs.c import header, placement
from ethosuc.outputs.c.text import banner, file_of


def render_bundle(name: str, members: Mapping[str, CompiledModel]) -> dict[str, bytes]:
    """Return NAME.h and NAME.c. Each member has its own two files, from `render_c`."""
    models = members.values()
    target = next(iter(models)).target
    arena_bytes = header.whole_lines(max(model.arena_bytes for model in models))
    fast_bytes = max(map(header.fast_bytes, models))
    top = banner(f"The bundle {name}", f"Target: {target.accelerator.name}")
    init = f"ethosuc_status {name}_init(const ethosuc_memory *memory)"
    declarations = [
        *header.defines(
            name,
            ARENA_BYTES=arena_bytes,
            FAST_BYTES=fast_bytes,
            STATE_BYTES=sum(len(model.state) for model in models),
        ),
        "",
        *placement.define_memory(name, target, arena_bytes, fast_bytes),
        "",
        "/* Initialises every member. Each keeps its own state, but running one overwrites the",
        " * inputs and outputs of the others. */",
        f"{init};",
    ]
    source = [
        f'#include "{name}.h"',
        "",
        f"{init} {{",
        *(f"  ETHOSUC_TRY({member}_init(memory));" for member in members),
        "  return ETHOSUC_OK;",
        "}",
    ]
    return {
        f"{name}.h": file_of([*top, *header.guarded(name, list(members), declarations)]),
        f"{name}.c": file_of([*top, *source]),
    }
