"""How compile time and memory grow with ten times the operators, weights, pixels or scores.

python benchmarks/scaling.py
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from processes import SCRIPTS, side_by_side


def residual_blocks(builder, blocks, size):
    x = builder.conv2d(builder.input((1, size, size, 3)), 16, kernel=3, stride=2)
    for _ in range(blocks):
        y = builder.depthwise_conv2d(builder.conv2d(x, 48, kernel=1, activation="RELU6"), kernel=3)
        x = builder.add(x, builder.conv2d(y, 16, kernel=1))
    return x


def dense_layers(builder, layers):
    x = builder.input((1, 1000))
    for _ in range(layers):
        x = builder.fully_connected(x, 1000)
    return x


def attention(builder, tokens):
    x = builder.input((1, 2, tokens, 32))
    query, key, value = (builder.fully_connected(x, 32, keep_dims=True) for _ in range(3))
    scores = builder.batch_matmul(query, key, adjoint_y=True)
    return builder.batch_matmul(builder.softmax(scores), value)


MODES = "Performance", "Size", "Size --stream-input"
CASES = {
    "500 and 5,000 operators": (residual_blocks, (125, 32), (1250, 32)),
    "4 and 40 MB of weights": (dense_layers, (4,), (40,)),
    "224² and 708² pixels": (residual_blocks, (8, 224), (8, 708)),
    "600² and 1,900² scores": (attention, (600,), (1900,)),
}


def write_model(path, make, sizes):
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.support.builder import ModelBuilder

    builder = ModelBuilder(seed=0)
    path.write_bytes(builder.build(make(builder, *sizes)))


def main():
    print("| Models | Mode | Seconds | Growth | Peak MiB | Growth |\n|---|---|--:|--:|--:|--:|")
    for title, (make, *both_sizes) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{name}.tflite") for name in ("usual", "tenfold")]
            # In another process, so that the measured ones have a small parent.
            with ProcessPoolExecutor(1) as pool:
                list(pool.map(write_model, paths, [make] * 2, both_sizes))
            for mode in MODES:
                flags = "--accelerator-config", "ethos-u55-128", "--optimise", *mode.split()
                flags += "--no-cache", "--output-dir", Path(folder, "output")
                commands = [[SCRIPTS / "ethosuc", "compile", path, *flags] for path in paths]
                usual, tenfold = side_by_side(commands, repeats=3)
                print(
                    f"| {title} | {mode} | {usual.seconds:.2f}, {tenfold.seconds:.2f} "
                    f"| {tenfold.seconds / usual.seconds:.1f}x "
                    f"| {usual.peak_mib:.0f}, {tenfold.peak_mib:.0f} "
                    f"| {tenfold.peak_mib / usual.peak_mib:.1f}x |"
                )


if __name__ == "__main__":
    main()
