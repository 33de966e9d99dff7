"""The files that people really bring, through the command line."""

import io
import json
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from ethosuc.errors import EthosucError
from ethosuc.frontends.read import read_model
from ethosuc.graph.attributes import Custom
from tests.support import rich_models
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.cli import ethosuc
from tests.support.schema import edited, schema
from tests.support.tools import require

MODEL = rich_models.classifier()


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(data, *words, file="m.tflite"):
    Path(file).write_bytes(data)
    return ethosuc("compile", file, "--accelerator-config", "ethos-u55-128", "--no-cache", *words)


def refusal(data, *words):
    status, _, message = run(data, *words)
    assert status == 1
    assert not Path("output").exists()
    return message


def outputs(data, *words, **keywords):
    status, _, message = run(data, "--name", "m", *words, **keywords)
    assert status == 0, message
    return {path.name: path.read_bytes() for path in Path("output").iterdir()}


def zipped(name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, "cat\ndog\n")
    return file.getvalue()


@pytest.mark.parametrize("writer", ["ours", "flatbuffers"])
def test_a_file_cut_at_any_byte_is_refused(writer):
    data = MODEL if writer == "ours" else edited(MODEL, lambda model: None)
    for size in range(len(data)):
        with pytest.raises(EthosucError):
            read_model(data[:size])
    assert "cut short" in refusal(data[: len(data) // 2])


def _tensor(model, index):
    return model.subgraphs[0].tensors[index]


def _first(model):
    return model.subgraphs[0].operators[0]


def _shorten_weights(model):
    buffer = model.buffers[_tensor(model, _first(model).inputs[1]).buffer]
    buffer.data = buffer.data[:-1]


def _close_a_cycle(model):
    _first(model).inputs = [model.subgraphs[0].outputs[0], *_first(model).inputs[1:]]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda m: setattr(_first(m), "inputs", [0, 99, 2]), "an input of CONV_2D is tensor 99"),
        (lambda m: setattr(_first(m), "outputs", [-1]), "an output of CONV_2D is tensor -1"),
        (lambda m: setattr(_first(m), "opcodeIndex", 40), "code number 40"),
        (lambda m: setattr(_tensor(m, 1), "buffer", 77), "refers to buffer 77"),
        (lambda m: setattr(m.subgraphs[0], "outputs", [500]), "output is tensor 500"),
        (lambda m: setattr(m, "subgraphs", []), "no graph"),
        (lambda m: setattr(_tensor(m, 1).quantization, "scale", [1.0, 2.0]), "2 scales"),
        (lambda m: setattr(_first(m).builtinOptions, "padding", 5), "padding 5"),
        (lambda m: setattr(_first(m).builtinOptions, "strideH", 0), "must be positive"),
        (lambda m: setattr(m.operatorCodes[0], "builtinCode", 999), "unknown builtin operator"),
        (lambda m: setattr(_tensor(m, 1), "externalBuffer", 1), "in another file"),
        (lambda m: setattr(_tensor(m, 0), "shape", [-1, 6, 6, 3]), "fixed input shapes"),
        (lambda m: vars(m.buffers[1]).update(data=None, offset=64, size=2**40), "cut short"),
        (_shorten_weights, "needs 108 bytes for its shape, but its buffer has 107"),
        (_close_a_cycle, "as in a cycle"),
    ],
)
def test_wrong_indices_and_lengths_are_refused(damage, words):
    assert words in refusal(edited(MODEL, damage))


def test_a_wrong_offset_is_refused():
    assert "wrong offset" in refusal(struct.pack("<I", 2**31) + MODEL[4:])


@pytest.mark.parametrize(
    ("data", "what"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
        (b"\n\n<!DOCTYPE html>\n<html></html>", "an HTML page"),
        (b"\xef\xbb\xbf<HTML></HTML>", "an HTML page"),
        (b"\x08\x07\x12\x07pytorch\x1a\x032.1:\x00", "an ONNX model"),
        (b"\x89HDF\r\n\x1a\n" + bytes(64), "a Keras model"),
        (zipped("model.weights.h5"), "a Keras model"),
        (zipped("model.tflite"), "a zip archive"),
        (bytes(range(200)), "of an unknown kind"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(data, what):
    assert what in refusal(data)


@pytest.mark.parametrize("file", ["M.TFLITE", "my model.v1.2.tflite", "3 é.tflite"])
def test_a_files_name_changes_nothing(file):
    assert outputs(MODEL, file=file) == outputs(MODEL)


def test_an_appended_zip_changes_nothing():
    assert outputs(MODEL + zipped("labels.txt")) == outputs(MODEL)


@pytest.mark.parametrize("weights", ["float32", "int8"])
def test_float_and_dynamic_range_models_are_told_how_to_quantise(weights):
    b = ModelBuilder()
    stored = b.constant(np.ones((4, 8)), weights, scale=0.1 * (weights == "int8"))
    model = b.build(b.fully_connected(b.input((1, 8), "float32"), 4, weights=stored, bias=False))
    assert "representative_dataset" in refusal(model)


def test_an_open_batch_compiles_and_placeholder_shapes_are_worked_out():
    def open_up(model):
        for tensor in model.subgraphs[0].tensors:
            if not tensor.buffer:
                tensor.shapeSignature = [-1, *tensor.shape[1:]]
        pooled = _tensor(model, model.subgraphs[0].operators[1].outputs[0])
        pooled.shape, pooled.shapeSignature = [1, 1, 1, 4], [-1, -1, -1, 4]

    plain, opened = (assert_exact(MODEL).compiled, read_model(edited(MODEL, open_up)))
    assert [t.shape for t in opened.graphs[0].tensors] == [
        t.shape for t in read_model(MODEL).graphs[0].tensors
    ]
    compiled = read_model(outputs(edited(MODEL, open_up))["m.tflite"]).graphs[0]
    assert compiled.tensors[compiled.inputs[0]].shape_signature == (-1, 6, 6, 3)
    assert compiled.tensors[compiled.operators[0].inputs[0]].data.tobytes() == plain.jobs[0].payload


def test_weights_may_follow_the_flatbuffer():
    start, tail = 4096, bytearray()

    def move_out(model):
        for buffer in model.buffers[1:]:
            buffer.offset, buffer.size = start + len(tail), len(buffer.data)
            tail.extend(bytes(buffer.data))
            buffer.data = None

    moved = edited(MODEL, move_out).ljust(start, b"\0") + tail
    assert assert_exact(MODEL).compiled.constants in outputs(moved)["m.tflite"]


def test_signatures_and_metadata_are_kept_and_an_old_plan_is_replaced():
    def add(model):
        model.subgraphs.append(model.subgraphs[0])
        model.signatureDefs = [schema.SignatureDefT(), schema.SignatureDefT()]
        for number, signature in enumerate(model.signatureDefs):
            signature.signatureKey, signature.subgraphIndex = f"key{number}", number
            signature.inputs, signature.outputs = [schema.TensorMapT()], [schema.TensorMapT()]
            vars(signature.inputs[0]).update(name="x", tensorIndex=model.subgraphs[0].inputs[0])
            vars(signature.outputs[0]).update(name="y", tensorIndex=model.subgraphs[0].outputs[0])
        model.metadata = [schema.MetadataT(), schema.MetadataT()]
        for entry, name in zip(model.metadata, ("author", "OfflineMemoryAllocation"), strict=True):
            entry.name, entry.buffer = name, len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = list(b"some bytes..")

    result = schema.ModelT.InitFromPackedBuf(outputs(edited(MODEL, add))["m.tflite"])
    for number, (signature, graph) in enumerate(
        zip(result.signatureDefs, result.subgraphs, strict=True)
    ):
        assert (signature.signatureKey, signature.subgraphIndex) == (b"key%d" % number, number)
        assert [(e.name, e.tensorIndex) for e in signature.inputs] == [(b"x", graph.inputs[0])]
        assert [(e.name, e.tensorIndex) for e in signature.outputs] == [(b"y", graph.outputs[0])]
    names = [entry.name for entry in result.metadata]
    author, plan, _ = (bytes(result.buffers[entry.buffer].data) for entry in result.metadata)
    assert names == [b"author", b"OfflineMemoryAllocation", b"ethosuc"]
    assert author == b"some bytes.."
    assert struct.unpack_from("<3i", plan) == (0, 2, 2 * len(result.subgraphs[0].tensors))


def test_a_hostile_name_stays_text():
    name = '*/ #error "no"\n\\ ??/ </script><script>alert(1)</script> \' /*'
    files = outputs(rich_models.classifier(name), "--emit", "c,json,html")
    assert json.loads(files["m.json"])["inputs"][0]["name"] == name
    assert b"<script" not in files["m.html"]
    assert b"&lt;script&gt;alert(1)" in files["m.html"]
    include = Path(ethosuc("runtime-dir").stdout.strip(), "include")
    flags = "-std=c99", "-Wall", "-Werror", "-fsyntax-only"
    subprocess.run([require("gcc"), *flags, "-I", include, "output/m.c"], check=True)


def test_what_is_too_large_is_refused_before_allocating():
    huge = edited(MODEL, lambda model: setattr(_tensor(model, 0), "shape", [1, 2**20, 2**20, 3]))
    assert "address range" in refusal(huge)
    with pytest.raises(EthosucError, match="1 GiB"):
        read_model(bytes(2**30 + 1))  # Untouched zero pages cost nothing.


def test_a_small_file_cannot_unfold_into_a_huge_model():
    from ethosuc.outputs.tflite.writer import _Builder

    out = _Builder(0)
    graph = out.table("r", [out.references([out.table("", [])] * 3000)])
    out.Finish(out.table("I-r", [3, None, out.references([graph] * 3000)]), b"TFL3")
    assert "over and over" in refusal(bytes(out.Output()))


@pytest.mark.parametrize("name", ["_split_1_scratch", "_split_1_scratch_fast"])
@pytest.mark.parametrize("custom", [False, True])
def test_names_never_decide_a_tensors_role(name, custom):
    def compiled_twice(input_name):
        b = ModelBuilder()
        x = b.input((64,), "uint8", name=input_name)
        y = b.add(x, x)
        files = outputs(b.build(b.add(b.custom("Other", y, x), y) if custom else y))
        again = outputs(files["m.tflite"])
        assert again["m.tflite"] == files["m.tflite"]
        reports = [json.loads(each["m.json"]) for each in (files, again)]
        assert [report["inputs"][0].pop("name") for report in reports] == [input_name] * 2
        return [[r[key] for key in ("arena_bytes", "fast_bytes", "inputs")] for r in reports]

    first, second = compiled_twice(name)
    assert [first, second] == compiled_twice("plain")
    assert first == second


def test_custom_operators_keep_code_version_options_and_tensors_in_order():
    b = ModelBuilder()
    x = b.input((1, 8))
    for code, options in (("One", b"\1\2"), ("Two", b""), ("One", b"\3")):
        x = b.custom(code, b.add(x, x), b.constant([len(options)]), options=options)

    def set_versions(model):
        for number, code in enumerate(model.operatorCodes):
            code.version = number + 2 if code.customCode else 1

    def customs(data):
        graph = read_model(data).graphs[0]
        return [
            (op.attributes, op.encoding.version,
             [graph.tensors[i][:4] for i in op.inputs + op.outputs],
             graph.tensors[op.inputs[1]].data.tolist())
            for op in graph.operators
            if isinstance(op.attributes, Custom) and op.attributes.code != "ethos-u"
        ]  # fmt: skip

    source = edited(b.build(x), set_versions)
    assert [entry[1] for entry in customs(source)] == [3, 4, 3]
    assert customs(outputs(source, "--emit", "tflite")["m.tflite"]) == customs(source)


def test_what_the_npu_lacks_is_lowered_another_way_or_explained():
    b = ModelBuilder()
    x = b.conv2d(b.input((1, 20, 20, 2)), 4, stride=7)
    y = b.match(b.unary("TANH", x), x)
    model = b.build(
        b.select(b.compare("GREATER", x, y), x, y), b.compare("EQUAL", x, y), b.log_softmax(x)
    )
    compilation = assert_exact(model, wholly_on_npu=False)
    kinds = [verdict.operator for verdict in compilation.compiled.cpu_operators]
    assert "CONV_2D" not in kinds
    assert [text.split()[0] for text in compilation.warnings if "on the CPU\n" in text] == kinds


def test_a_tensor_whose_size_depends_on_values_keeps_its_readers_on_the_cpu():
    b = ModelBuilder()
    x = b.input((8,))
    found = b.tensor((1, 1), "int64", shape_signature=(-1, 1))
    b.operator("WHERE", [b.input((8,), "bool")], found)
    picked = b.operator("GATHER_ND", [x, found], b.like(x, (1,), shape_signature=(-1,)))
    doubled = b.add(picked, picked, scale=0.1, shape_signature=(-1,))
    model = b.build(doubled, b.operator("SHAPE", [picked], b.tensor((1,), "int32")), b.add(x, x))
    rows = json.loads(outputs(model, "--emit", "json")["m.json"])["cpu_operators"]
    assert [row["operator"] for row in rows] == ["WHERE", "GATHER_ND", "ADD", "SHAPE"]
    assert "has shape [-1]" in rows[2]["detail"]
