"""Print a hash of all that each model compiles to: `digests.py [--all-targets] MODEL...`.

Two runs whose lines are equal gave the same bytes. That shows that the output does not depend on
the Python, NumPy or machine, and that a refactoring changed nothing.
"""

import hashlib
import locale
import sys
from pathlib import Path

from ethosuc import EthosucError, Options, compile_model, resolve_target

SETTINGS = [
    (accelerator, Options(optimise=optimise, arena_cache_size=cache_bytes, cpu_ops="all"))
    for optimise in ("Performance", "Size")
    for accelerator, cache_bytes in (
        ("ethos-u55-128", None),
        ("ethos-u65-512", 384 * 1024),
        ("ethos-u85-256", None),
    )
]


def digest(model_bytes: bytes, accelerator: str, options: Options) -> str:
    target = resolve_target(accelerator)
    # Not every CPU operator has a C kernel, but TFLite Micro's C can always be written.
    for runtime in ("direct", "tflm"):
        chosen = options._replace(runtime=runtime, emit=("tflite", "c", "json", "html"))
        try:
            result = compile_model(model_bytes, target, chosen)
        except EthosucError as error:
            refusal = f"refused: {error!s:.80}"
        else:
            hashes = [hashlib.sha256(data).hexdigest()[:16] for data in result.files.values()]
            return " ".join(
                [*hashes, hashlib.sha256(ascii(result.warnings).encode()).hexdigest()[:8]]
            )
    return ascii(refusal)


def main(words: list[str]) -> None:
    locale.setlocale(locale.LC_ALL, "")
    paths = [Path(word) for word in words if word != "--all-targets"]
    for index, path in enumerate(paths):
        # Without the flag, the models take the settings in turn.
        chosen = SETTINGS if "--all-targets" in words else [SETTINGS[index % len(SETTINGS)]]
        for accelerator, options in chosen:
            print(
                path.name,
                accelerator,
                options.optimise,
                digest(path.read_bytes(), accelerator, options),
            )


if __name__ == "__main__":
    main(sys.argv[1:])
