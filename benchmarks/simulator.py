"""How long `ethosuc verify` takes, and what it makes of Vela's output.

python -m benchmarks.simulator speed MODEL...
python -m benchmarks.simulator vela ACCELERATOR Performance|Size MODEL...
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ethosuc.errors import EthosucError
from ethosuc.verify.compare import verify
from tests.support.vela import vela

RUNS = 3


def ethosuc_seconds(*words: object) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "ethosuc", *map(str, words)]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def speed(*models: str) -> None:
    """Print the best wall time of the whole process, for each way to optimise."""
    for model in models:
        for optimise in ("Performance", "Size"):
            with tempfile.TemporaryDirectory() as folder:
                options = ("--optimise", optimise, "--name", "model", "--output-dir", folder)
                ethosuc_seconds(
                    "compile",
                    model,
                    "--accelerator-config",
                    "ethos-u55-128",
                    "--no-cache",
                    *options,
                )
                compiled = Path(folder, "model.tflite")
                best = min(ethosuc_seconds("verify", model, compiled) for _ in range(RUNS))
            print(f"{Path(model).stem:28}{optimise:13}{best:.2f} s")


def against_vela(accelerator: str, optimise: str, *models: str) -> None:
    """Print each model whose result is not exact, and why."""
    exact = 0
    for model in map(Path, models):
        source = model.read_bytes()
        try:
            result = verify(source, vela(source, accelerator, optimise), inferences=2)
        except subprocess.CalledProcessError:
            print(f"{model.stem}: Vela fails")
        except EthosucError as error:
            print(f"{model.stem}: {error}")
        else:
            exact += result.exact
            if not result.exact:
                outputs = max(output.largest_difference for output in result.outputs)
                inner = result.wrong_layer.difference if result.wrong_layer else 0
                print(f"{model.stem}: outputs differ by {outputs:g}, the first layer by {inner}")
    print(f"{exact} of {len(models)} are exact")


if __name__ == "__main__":
    {"speed": speed, "vela": against_vela}[sys.argv[1]](*sys.argv[2:])
