"""A user's export script, run by a Python that has ExecuTorch: `export.py FOLDER`.

Each export leaves NAME.pte, and its TOSA files in NAME/. A refused one leaves NAME.txt instead.
"""

import importlib.util
import sys
from pathlib import Path

import torch
from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
from executorch.backends.arm.quantizer import EthosUQuantizer, arm_quantizer
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

FOLDER = Path(sys.argv[1])
WIDTH, CONTEXT = 16, 8


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.project = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.mix = nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        return self.attend(x, *self.project(self.norm(x)).chunk(3, -1))

    def attend(self, x, queries, keys, values):
        return x + self.mix((queries @ keys.transpose(1, 2) / WIDTH**0.5).softmax(-1) @ values)


class DecoderStep(Attention):
    def __init__(self):
        super().__init__()
        for name in ("keys", "values"):
            self.register_buffer(name, torch.randn(1, CONTEXT, WIDTH))

    def forward(self, x, position):
        query, key, value = self.project(x).chunk(3, -1)
        keys = self.keys.index_put((torch.zeros_like(position), position), key[0])
        values = self.values.index_put((torch.zeros_like(position), position), value[0])
        self.keys.copy_(keys)
        self.values.copy_(values)
        return self.attend(x, query, keys, values)


class RunningSum(nn.Module):
    """Only a buffer of integers can belong to a delegate."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.arange(-6, 6, dtype=torch.int32))

    def forward(self, x):
        change = x - self.total
        self.total.copy_(self.total + x)
        return change


def cnn(depth):
    layers = nn.Conv2d(3, depth, 3, 2, 1), nn.ReLU(), nn.Conv2d(depth, depth, 3, groups=depth)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(depth, 10)
    return nn.Sequential(*layers, *head), (torch.randn(1, 3, 24, 24),)


def export(name, model, inputs, spec, scheme=arm_quantizer.get_symmetric_quantization_config):
    spec.dump_intermediate_artifacts_to(str(FOLDER / name))
    graph = torch.export.export(model.eval(), inputs).module(check_guards=False)
    graph = prepare_pt2e(graph, EthosUQuantizer(spec).set_global(scheme()))
    graph(*inputs)
    edge = to_edge_transform_and_lower(
        torch.export.export(convert_pt2e(graph), inputs),
        partitioner=[EthosUPartitioner(spec)],
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
    )
    (FOLDER / f"{name}.pte").write_bytes(edge.to_executorch().buffer)


assert importlib.util.find_spec("ethosu") is None, "Vela is installed"
torch.manual_seed(0)
torch.set_num_threads(1)
torch.set_grad_enabled(False)

export("cnn", *cnn(8), EthosUCompileSpec("ethos-u55-128", extra_flags=["--optimise Size"]))
wide = arm_quantizer.get_symmetric_a16w8_quantization_config
tokens = (torch.randn(1, CONTEXT, WIDTH),)
export("attention", Attention(), tokens, EthosUCompileSpec("ethos-u85-256"), wide)
step = torch.randn(1, 1, WIDTH), torch.tensor([3], dtype=torch.int32)
export("decoder", DecoderStep(), step, EthosUCompileSpec("ethos-u85-256"))
if hasattr(EthosUCompileSpec, "set_delegate_mutable_buffers"):
    spec = EthosUCompileSpec("ethos-u85-256").set_delegate_mutable_buffers()
    export("stateful", RunningSum(), (torch.ones(12, dtype=torch.int32),), spec)

# The second of two exports through one folder is refused.
export("twice", *cnn(4), EthosUCompileSpec("ethos-u65-256"))
(FOLDER / "twice.pte").unlink()
try:
    export("twice", *cnn(16), EthosUCompileSpec("ethos-u55-128", extra_flags=["--max-sram=1K"]))
except Exception as error:
    (FOLDER / "twice.txt").write_text(f"{type(error).__name__}: {error}")
