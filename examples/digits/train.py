# SPDX-License-Identifier: MIT
"""Trains the example's classifier, and writes digits.tflite and digits.txt beside this file.

It needs `pip install tensorflow-cpu==2.19.1 scikit-learn`. README.md credits the data.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf  # type: ignore[import-untyped]
from sklearn.datasets import load_digits  # type: ignore[import-not-found]

FOLDER = Path(__file__).parent
HELD_OUT = 297


def train(images: Any, labels: Any) -> Any:
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            layers.Input((8, 8, 1), batch_size=1, name="image"),
            layers.Conv2D(16, 3, padding="same", activation="relu"),
            layers.DepthwiseConv2D(3, padding="same", activation="relu"),
            layers.Conv2D(32, 1, activation="relu"),
            layers.MaxPool2D(),
            layers.Flatten(),
            layers.Dropout(0.3),
            layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(tf.keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    model.fit(images, labels, batch_size=50, epochs=20, verbose=0)
    return model


def quantize(model: Any, images: Any) -> bytes:
    def samples() -> Iterator[list[Any]]:
        return ([image[None]] for image in images[:200])

    with tempfile.TemporaryDirectory() as saved:
        model.export(saved, verbose=False)
        converter = tf.lite.TFLiteConverter.from_saved_model(saved)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = samples
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
        return bytes(converter.convert())


def main() -> None:
    tf.keras.utils.set_random_seed(1)
    digits = load_digits()
    images = (digits.images[..., None] / 16).astype(np.float32)
    model = train(images[:-HELD_OUT], digits.target[:-HELD_OUT])
    (FOLDER / "digits.tflite").write_bytes(quantize(model, images[:-HELD_OUT]))

    labels = digits.target[-HELD_OUT:]
    answers = model.predict(images[-HELD_OUT:], verbose=0).argmax(axis=1)
    print(f"{np.sum(answers == labels)} of {HELD_OUT} held-out digits are right in float32")
    # The first held-out picture of each digit: its label, then 8 x 8 ink levels from 0 to 16.
    first = [digits.data[-HELD_OUT:][labels == digit][0].astype(int) for digit in range(10)]
    np.savetxt(FOLDER / "digits.txt", np.column_stack([range(10), first]), fmt="%2d")


if __name__ == "__main__":
    main()
