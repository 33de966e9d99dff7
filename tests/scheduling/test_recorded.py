"""The SRAM, cycles and flash of a dozen networks. `make generate` records them anew."""

from pathlib import Path

from ethosuc import Options, compile_model
from tests.support.networks import NETWORKS

RECORD = Path(__file__).with_name("recorded.txt")
SETTINGS = (
    ("ethos-u55-128", "Performance", None),
    ("ethos-u55-128", "Size", None),
    ("ethos-u65-256", "Performance", 64 * 1024),
    ("ethos-u85-256", "Size", None),
)


def figures():
    lines = [f"{'network':20}{'NPU':15}{'mode':12}{'SRAM':>9}{'cycles':>10}{'flash':>9}"]
    for network in NETWORKS:
        model = network()
        for npu, mode, fast_bytes in SETTINGS:
            options = Options(optimise=mode, arena_cache_size=fast_bytes, emit=())
            result = compile_model(model, npu, options).compiled
            sizes = f"{result.sram_bytes:9}{result.cycles:10}{result.flash_bytes:9}"
            lines.append(f"{network.__name__:20}{npu:15}{mode:12}{sizes}")
    return "\n".join(lines) + "\n"


def test_the_figures_are_as_recorded():
    assert figures() == RECORD.read_text(), "if the change is meant, run `make generate`"


if __name__ == "__main__":
    RECORD.write_text(figures(), newline="\n")
