"""Exports networks through ExecuTorch and ethosuc, and keeps each delegate's TOSA file.

    python benchmarks/export_models.py FOLDER [NAME...]

It needs ExecuTorch and transformers. Pretrained weights come from huggingface.co, and the other
networks have seeded random ones. All are calibrated on noise, so their accuracy means nothing.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
from executorch.backends.arm.quantizer import EthosUQuantizer, arm_quantizer
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import ethosuc.executorch

NPUS = {"u55": "ethos-u55-128", "u85": "ethos-u85-256"}
SCHEMES = {
    "int8": arm_quantizer.get_symmetric_quantization_config,
    "16x8": arm_quantizer.get_symmetric_a16w8_quantization_config,
}


class Function(nn.Module):
    """A function of some modules, which it takes first, and of the inputs."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs):
        return self.function(*self.parts, *inputs)


class Residual(nn.Module):
    """ResNet's basic block, with the names that the pretrained weights have."""

    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
        shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(*shortcut if stride > 1 else ())

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def resnet18():
    net = nn.Sequential()
    net.conv1, net.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
    net.act, net.pool = nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    for number, depth in enumerate((64, 128, 256, 512), 1):
        blocks = Residual(max(depth // 2, 64), depth), Residual(depth, depth)
        net.add_module(f"layer{number}", nn.Sequential(*blocks))
    net.mean, net.flatten, net.fc = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    net.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return net, (torch.randn(1, 3, 224, 224),)


def whisper_encoder():
    model = transformers.WhisperModel.from_pretrained(
        "openai/whisper-tiny", attn_implementation="eager"
    )
    return Function(first_output, model.encoder), (torch.randn(1, 80, 3000),)


def gpt2_step(context=128):
    """One token in, with the keys and values of those before it; the logits and its own out."""
    model = transformers.AutoModelForCausalLM.from_pretrained(
        "distilbert/distilgpt2", attn_implementation="eager"
    )
    for parent in list(model.modules()):  # ExecuTorch's quantizer fails on GPT-2's own layers.
        for name, layer in parent.named_children():
            if isinstance(layer, transformers.Conv1D):
                linear = nn.Linear(*layer.weight.shape)
                linear.load_state_dict({"weight": layer.weight.T, "bias": layer.bias})
                setattr(parent, name, linear)
    config = model.config
    shape = config.n_layer, 1, config.n_head, context - 1, config.n_embd // config.n_head

    def step(model, token, keys, values):
        cache = transformers.DynamicCache()
        for layer in range(len(keys)):
            cache.update(keys[layer], values[layer], layer)
        mask = torch.zeros(1, 1, 1, context)
        logits = model(token, attention_mask=mask, past_key_values=cache).logits
        newest = [each[:, :, -1] for layer in cache.layers for each in (layer.keys, layer.values)]
        return logits, *newest

    token = torch.tensor([[42]], dtype=torch.int32)
    return Function(step, model), (token, torch.randn(shape), torch.randn(shape))


def first_output(model, x):
    return model(x)[0]


def from_transformers(name, shape, **settings):
    config = transformers.AutoConfig.for_model(name, attn_implementation="eager", **settings)
    model = transformers.AutoModel.from_config(config)
    for module in model.modules():  # Their own start is so faint that activations would vanish.
        if isinstance(module, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
    return Function(first_output, model), (torch.randn(shape),)


def minilm():
    model = transformers.AutoModel.from_pretrained(
        "sentence-transformers/all-MiniLM-L6-v2", attn_implementation="eager"
    )
    return Function(first_output, model.encoder), (torch.randn(1, 32, 384),)


def in_sequence(shape, *layers):
    return nn.Sequential(*layers), (torch.randn(shape),)


def wavenet():
    def gated(convolution, mix, x):
        padded = functional.pad(x, (2 * convolution.dilation[0], 0))
        signal, gate = convolution(padded).chunk(2, 1)
        return x + mix(signal.tanh() * gate.sigmoid())

    parts = ((nn.Conv1d(24, 48, 3, dilation=2**n), nn.Conv1d(24, 24, 1)) for n in range(5))
    return in_sequence((1, 24, 200), *(Function(gated, *each) for each in parts))


def autoencoder():
    down = (nn.Conv2d(depth, 4 * depth, 4, 2, 1) for depth in (2, 8))
    up = (nn.ConvTranspose2d(4 * depth, depth, 4, 2, 1) for depth in (8, 2))
    layers = (each for layer in (*down, *up) for each in (layer, nn.LeakyReLU(0.2)))
    return in_sequence((1, 2, 64, 64), *layers)


def pyramid():
    def merge(fine, coarse, head, x):
        near = fine(x).relu()
        far = functional.interpolate(coarse(near).relu(), scale_factor=2, mode="bilinear")
        return head(torch.cat((near, far), 1)).softmax(1)

    parts = nn.Conv2d(3, 16, 3, 2, 1), nn.Conv2d(16, 32, 3, 2, 1), nn.Conv2d(48, 5, 3, 1, 1)
    return Function(merge, *parts), (torch.randn(1, 3, 96, 96),)


def gestures():
    layers = nn.Conv3d(3, 12, (3, 5, 5), (1, 2, 2), (1, 2, 2)), nn.ReLU(), nn.Conv3d(12, 24, 3, 2)
    return in_sequence((1, 3, 8, 48, 48), *layers, nn.ReLU(), nn.Flatten(), nn.Linear(8712, 10))


def lstm():
    return Function(first_output, nn.LSTM(20, 48, 2, batch_first=True)), (torch.randn(1, 4, 20),)


def encoder_layer():
    layer = nn.TransformerEncoderLayer(64, 4, 128, 0.0, "gelu", batch_first=True, norm_first=True)
    return layer, (torch.randn(1, 49, 64),)


def mixer():
    def block(norm, across, along, x):
        x = x + across(norm(x).transpose(1, 2)).transpose(1, 2)
        return x + functional.silu(along(x))

    parts = ((nn.LayerNorm(80), nn.Linear(36, 36), nn.Linear(80, 80)) for _ in range(3))
    return in_sequence((1, 36, 80), *(Function(block, *each) for each in parts))


def text_classifier():
    def classify(words, convolution, head, tokens):
        return head(convolution(words(tokens).transpose(1, 2)).relu().amax(2))

    parts = nn.Embedding(2000, 32), nn.Conv1d(32, 64, 5), nn.Linear(64, 4)
    return Function(classify, *parts), (torch.randint(2000, (1, 40), dtype=torch.int32),)


IMAGE = 1, 3, 96, 96
SMALL = {"hidden_size": 96, "num_hidden_layers": 2, "num_attention_heads": 3}
STAGES = {"depths": [1, 1, 2, 1], "hidden_sizes": [24, 48, 96, 192]}
NETWORKS = {
    "resnet18_int8_u85": resnet18,
    "wavenet_int8_u55": wavenet,
    "wavenet_16x8_u85": wavenet,
    "autoencoder_16x8_u55": autoencoder,
    "pyramid_int8_u85": pyramid,
    "pyramid_16x8_u85": pyramid,
    "gestures_int8_u85": gestures,
    "lstm_int8_u55": lstm,
    "encoder_16x8_u85": encoder_layer,
    "encoder_int8_u55": encoder_layer,
    "mixer_int8_u55": mixer,
    "text_int8_u85": text_classifier,
    "mobilenetv1_int8_u55": lambda: from_transformers("mobilenet_v1", IMAGE, depth_multiplier=0.25),
    "convnext_int8_u55": lambda: from_transformers("convnext", IMAGE, **STAGES),
    "regnet_int8_u55": lambda: from_transformers("regnet", IMAGE, groups_width=8, **STAGES),
    "poolformer_int8_u85": lambda: from_transformers("poolformer", IMAGE, **STAGES),
    "segformer_int8_u85": lambda: from_transformers(
        "segformer", IMAGE, num_attention_heads=[1, 2, 3, 4], **STAGES
    ),
    "vit_16x8_u85": lambda: from_transformers(
        "vit", IMAGE, image_size=96, intermediate_size=192, **SMALL
    ),
    "minilm_int8_u85": minilm,
    "whisper_int8_u85": whisper_encoder,
    "distilgpt2_int8_u85": gpt2_step,
}


def export(name, folder):
    _, scheme, npu = name.split("_")
    torch.manual_seed(0)
    model, inputs = NETWORKS[name]()
    with tempfile.TemporaryDirectory() as work, torch.no_grad():
        spec = EthosUCompileSpec(NPUS[npu], memory_mode="Shared_Sram")
        spec.dump_intermediate_artifacts_to(work)
        quantizer = EthosUQuantizer(spec).set_global(SCHEMES[scheme]())
        graph = torch.export.export(model.eval(), inputs).module(check_guards=False)
        graph = prepare_pt2e(graph, quantizer)
        graph(*inputs)
        program = torch.export.export(convert_pt2e(graph), inputs)
        config = EdgeCompileConfig(_check_ir_validity=False)
        try:
            to_edge_transform_and_lower(
                program, partitioner=[EthosUPartitioner(spec)], compile_config=config
            )
        finally:
            parts = sorted(Path(work).glob("output_*.tosa"))
            for number, part in enumerate(parts):
                shutil.copy(part, folder / f"{name}{f'_p{number}' * (len(parts) > 1)}.tosa")


if __name__ == "__main__":
    ethosuc.executorch.install()
    destination = Path(sys.argv[1])
    destination.mkdir(parents=True, exist_ok=True)
    for each in sys.argv[2:] or NETWORKS:
        print(each, flush=True)
        export(each, destination)
