"""Coverage-guided fuzzing, with atheris. From the repository's root:

    python -m tests.fuzz model FOLDER -max_total_time=600
    python -m tests.fuzz ini FOLDER -max_total_time=600

FOLDER holds the inputs found so far; add your own. Further arguments go to libFuzzer. An input
that raises, takes over 20 s or needs over 2 GiB is saved beside FOLDER.
"""

import importlib
import pkgutil
import random
import sys
from pathlib import Path

import atheris


def main(kind, folder, *flags):
    with atheris.instrument_imports(include=["ethosuc"]):
        import ethosuc

        for module in pkgutil.walk_packages(ethosuc.__path__, "ethosuc."):
            if module.name.split(".")[1] not in ("__main__", "cli", "simulator", "verify"):
                importlib.import_module(module.name)
    from tests.fuzz import targets

    def mutate(data, most_bytes, seed):
        dice = random.Random(seed)
        if kind == "model" and dice.random() < 0.8:
            return targets.damage(data, dice)
        return atheris.Mutate(data, most_bytes)

    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(targets.model_seeds(300) if kind == "model" else [targets.INI]):
        Path(folder, f"seed{number}").write_bytes(seed)
    limits = "-timeout=20", "-rss_limit_mb=2048", f"-artifact_prefix={Path(folder)}-"
    feed = {"model": targets.feed_model, "ini": targets.feed_ini}[kind]
    atheris.Setup([sys.argv[0], folder, *limits, *flags], feed, custom_mutator=mutate)
    atheris.Fuzz()


main(*sys.argv[1:])
