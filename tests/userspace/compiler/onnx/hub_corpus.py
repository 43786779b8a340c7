# SPDX-License-Identifier: MIT
"""Prints the folder of a corpus of Hugging Face models, making it first if it is not there."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from hub_models import CACHE, resnet18, sentence_encoder
from models import reference
from onnxruntime import quantization
from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed

TOKENS = 128


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, cases):
        self.feeds = ({"image": image} for (image,) in cases)

    def get_next(self):
        return next(self.feeds, None)


def fixed(model, **extents):
    for name, extent in extents.items():
        make_dim_param_fixed(model.graph, name, extent)
    return model


def quantized(model, cases):
    """As docs/quantizing.md does it."""
    with tempfile.TemporaryDirectory() as folder:
        folded, result = Path(folder, "folded.onnx"), Path(folder, "int8.onnx")
        quantization.quant_pre_process(model, folded)
        quantization.quantize_static(folded, result, Calibration(cases), per_channel=True)
        return onnx.load(result)


def entries():
    random = np.random.default_rng(0)
    pictures = [[random.standard_normal((1, 3, 224, 224), np.float32)] for _ in range(2)]
    classifier = fixed(resnet18(), batch=1)
    yield "resnet18_f32", "float", 1e-4, classifier, pictures
    yield "resnet18_qdq", "quantised", 0.03, quantized(classifier, pictures), pictures

    ones = np.ones((1, TOKENS), np.int64)
    sentences = [[random.integers(1000, 30000, ones.shape), ones, 0 * ones] for _ in range(2)]
    for name, file, kind, tolerance in [
        ("minilm_f32", "model", "float", 1e-4),
        ("minilm_dynamic_int8", "model_quantized", "quantised", 0.03),
    ]:
        model = fixed(onnx.load(sentence_encoder(file)), batch_size=1, sequence_length=TOKENS)
        yield name, kind, tolerance, model, sentences


def make(root):
    rows = ["name\tformat\tkind\tfloat_tolerance\toutputs"]
    for name, kind, tolerance, model, cases in entries():
        file = model.SerializeToString()
        for folder, inputs in zip([root / name, root / name / "case2"], cases, strict=True):
            folder.mkdir(parents=True, exist_ok=True)
            for stem, arrays in [("input", inputs), ("expected", reference(file, inputs))]:
                for index, array in enumerate(arrays):
                    np.save(folder / f"{stem}_{index}.npy", array)
        (root / name / "model.onnx").write_bytes(file)
        rows.append(f"{name}\tonnx\t{kind}\t{tolerance}\t{len(model.graph.output)}")
    (root / "MANIFEST.tsv").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    corpus = CACHE / "corpus"
    if not (corpus / "MANIFEST.tsv").exists():
        make(corpus)
    print(corpus)
