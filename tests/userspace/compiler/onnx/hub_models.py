# SPDX-License-Identifier: MIT
"""Two models from Hugging Face, against ONNX Runtime. `make test-hub` runs these."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from models import Graph, compare
from PIL import Image
from safetensors.numpy import load_file

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "npu" / "hub"
PAGE = Path(__file__).parents[4] / "docs" / "quantizing.md"
CATS = range(281, 286)  # ImageNet's classes, from tabby to Egyptian cat


def resnet18():
    """The graph is written here from timm's weights, which spares the download of PyTorch."""
    weights = load_file(
        hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors", cache_dir=CACHE)
    )
    graph = Graph(opset=17)

    def layer(x, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"]
        x = graph.Conv(x, kernel, strides=[stride] * 2, pads=[kernel.shape[-1] // 2] * 4)
        parts = ["weight", "bias", "running_mean", "running_var"]
        return graph.BatchNormalization(x, *[weights[f"{norm}.{part}"] for part in parts])

    x = graph.Relu(layer("image", "conv1", "bn1", 2))
    x = graph.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in [f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)]:
        shrinks = f"{block}.downsample.0.weight" in weights
        y = graph.Relu(layer(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1))
        y = layer(y, f"{block}.conv2", f"{block}.bn2")
        if shrinks:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = graph.Relu(graph.Add(y, x))
    x = graph.Flatten(graph.GlobalAveragePool(x))
    scores = graph.Gemm(x, weights["fc.weight"], weights["fc.bias"], transB=1)

    model = graph.model([])
    declare, real = onnx.helper.make_tensor_value_info, onnx.TensorProto.FLOAT
    model.graph.input.append(declare("image", real, ["batch", 3, 224, 224]))
    model.graph.output.append(declare(scores, real, ["batch", 1000]))
    return model


def sentence_encoder(name):
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx", cache_dir=CACHE))


@pytest.fixture(scope="module")
def followed_page(npu, corpus, tmp_path_factory):
    """The folder in which the page's steps ran, and what each `npu run` printed."""
    folder = tmp_path_factory.mktemp("page")
    onnx.save(resnet18(), folder / "model.onnx")
    (folder / "photos").mkdir()
    shutil.copy(corpus / "_samples" / "chelsea.png", folder / "photos" / "cat.png")
    for name in ["astronaut.png", "grace_hopper.png", "rocket.jpg", "squat.png", "traffic1.png"]:
        shutil.copy(corpus / "_samples" / name, folder / "photos")
    printed = []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        if language == "python":
            subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)
            continue
        for _, *arguments in map(str.split, code.splitlines()):
            output = npu(*arguments, cwd=folder).stdout
            printed += [output] if arguments[0] == "run" else []
    return folder, printed


def test_page_finds_the_cat_in_float_and_in_int8(followed_page):
    assert len(followed_page[1]) == 2
    for output in followed_page[1]:
        assert any(re.search(rf"\b{cat}\b", output) for cat in CATS), output


def test_int8_model_converts_only_at_its_ends(npu, followed_page):
    operators = npu.json("info", followed_page[0] / "int8.npu")["operators"]
    assert [operator["type"] for operator in operators].count("Convert") == 2


@pytest.mark.parametrize(("name", "tolerance"), [("model.onnx", 1e-4), ("int8.onnx", 0.03)])
def test_resnet18_agrees_on_an_unseen_picture(followed_page, corpus, name, tolerance):
    picture = Image.open(corpus / "_samples" / "coffee.png").convert("RGB").resize((224, 224))
    image = np.ascontiguousarray(np.asarray(picture).transpose(2, 0, 1)[None] / 58 - 2, np.float32)
    compare((followed_page[0] / name).read_bytes(), [image], tolerance)


@pytest.mark.parametrize(("name", "tolerance"), [("model", 1e-4), ("model_quantized", 0.03)])
def test_sentence_encoder_agrees_at_a_fixed_length(name, tolerance):
    tokens = np.random.default_rng(0).integers(1000, 30000, [2, 32])
    mask = (np.arange(32) < [[32], [19]]).astype(np.int64)
    feeds = [tokens, mask, np.zeros_like(tokens)]
    compare(sentence_encoder(name).read_bytes(), feeds, tolerance, batch=2, sequence_length=32)
