"""Trains and quantises the example models, and writes them beside this file with sample inputs.

python examples/model/train.py
"""

from pathlib import Path

import network
import numpy as np
import pictures
from quantise import quantise, quantise_pixels

from ethosuc.outputs.tflite import write_model

# Name, drawing function, classes, (channels, stride) of each convolution, training steps.
MODELS = (
    ("shapes", pictures.draw_shapes, pictures.SHAPES, ((8, 2), (16, 2), (32, 1)), 1500),
    ("stripes", pictures.draw_stripes, pictures.STRIPES, ((8, 2), (16, 2)), 300),
)
SAMPLES_PER_CLASS = 2


def samples_in_c(name, classes, samples, labels):
    lines = [
        f"#define {name.upper()}_SAMPLE_COUNT {len(samples)}",
        f"static const char *const {name}_class_names[] = {{",
        "  " + ", ".join(f'"{label}"' for label in classes) + "};",
        f"static const int {name}_sample_classes[] = {{{', '.join(map(str, labels))}}};",
        f"static const int8_t {name}_samples[][{samples[0].size}] = {{",
    ]
    for sample in quantise_pixels(samples):
        rows = ("  " + "".join(f"{pixel:4}," for pixel in row.ravel()) for row in sample)
        lines += [" {", *rows, " },"]
    return [*lines, "};", ""]


def main():
    folder = Path(__file__).parent
    header = [
        "/* Pictures that training never saw. Written by train.py. */",
        "#include <stdint.h>",
        "",
    ]
    for name, draw, classes, convolutions, steps in MODELS:
        random = np.random.default_rng(0)
        layers = network.create(random, convolutions, len(classes))
        network.train(random, layers, draw, steps)
        unseen, labels = draw(random, 1000)
        accuracy = np.mean(network.forward(layers, unseen)[-1].argmax(1) == labels)
        print(f"{name}: {accuracy:.1%} of unseen pictures right, before quantising")
        (folder / f"{name}.tflite").write_bytes(write_model(quantise(layers, unseen)))
        header += samples_in_c(name, classes, *draw(random, SAMPLES_PER_CLASS * len(classes)))
    (folder / "samples.h").write_text("\n".join(header))


if __name__ == "__main__":
    main()
